// The files of this folder each define a family of ops.
// Meanings follow coremltools' converters/mil/mil/ops/defs and TVM's relax/transform/legalize_ops.
#pragma once

#include "ir/error.h"
#include "ops/op.h"
#include "ops/placeholder.h"

namespace assay {

std::vector<Op> arithmetic_ops();
std::vector<Op> activation_ops();
std::vector<Op> reduction_ops();
std::vector<Op> normalization_ops();
std::vector<Op> shape_ops();
std::vector<Op> slicing_ops();
std::vector<Op> indexing_ops();
std::vector<Op> product_ops();
std::vector<Op> window_ops();
std::vector<Op> compression_ops();
std::vector<Op> kv_cache_ops();
std::vector<Op> collective_ops();

inline constexpr std::array kOpFamilies = {arithmetic_ops, activation_ops,  reduction_ops, normalization_ops,
                                           shape_ops,      slicing_ops,     indexing_ops,  product_ops,
                                           window_ops,     compression_ops, kv_cache_ops,  collective_ops};

// The ops, each with one more trait.
inline std::vector<Op> with_trait(Op::Trait trait, std::vector<Op> ops) {
  for (Op& op : ops) op.traits |= trait;
  return ops;
}

// In float64. The axes stay, with extent 1.
Term mean(const Term& x, const std::vector<size_t>& axes);

Tensor concatenate(const std::vector<Tensor>& parts, size_t axis, bool interleave, Precision precision);

// The operand `bias`, with one element for each channel, or null.
Tensor bias_of(const Call& call, int64_t channels);

// Operand `name`, which must be of a floating-point type.
inline const Tensor& real_tensor(const Call& call, std::string_view name) {
  const Tensor& tensor = call.tensor(name);
  if (!is_float(tensor.dtype()))
    throw bad_input("{} is not defined on {}", call.node().callee, name_of(tensor.dtype()));
  return tensor;
}

}  // namespace assay
