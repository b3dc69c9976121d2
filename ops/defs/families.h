// The files of this folder each define a family of ops. This header has what several of them use.
// Meanings follow coremltools' converters/mil/mil/ops/defs and TVM's relax/transform/legalize_ops.
#pragma once

#include "ir/error.h"
#include "ops/op.h"
#include "ops/placeholder.h"

namespace assay {

using Axes = std::vector<size_t>;

// The ops, each with one more trait.
inline std::vector<Op> with_trait(Op::Trait trait, std::vector<Op> ops) {
  for (Op& op : ops) op.traits |= trait;
  return ops;
}

// Operand `name`, which must be of a floating-point type.
const Tensor& real_tensor(const Call& call, std::string_view name);
// Likewise, and with at least `least_rank` axes.
const Tensor& real_tensor(const Call& call, std::string_view name, size_t least_rank);
// Operand `name`, which must have this shape.
const Tensor& shaped_tensor(const Call& call, std::string_view name, const Shape& shape);
// A tensor or a literal, as `dtype`.
Term number(const Call& call, std::string_view name, DType dtype = DType::F64);
// The operand `axis`, as a position among `rank` axes.
size_t axis_of(const Call& call, size_t rank, std::string_view name = "axis");
// Which of `choices` the string operand `name` is.
size_t choice_of(const Call& call, std::string_view name, const std::vector<std::string>& choices);
// An operand whose axes are `axes` of a tensor of `shape`, or one number, as a view that broadcasts to that shape.
Tensor spread_along(const Call& call, std::string_view name, const Shape& shape, const Axes& axes);
// The operand `bias`, with one element for each channel, or null.
Tensor bias_of(const Call& call, int64_t channels);

Tensor integer_tensor(TensorType type, const std::vector<int64_t>& values);
// A view that has `sizes` in the place of one axis.
Tensor split_axis(const Tensor& x, size_t axis, const Shape& sizes);
Tensor without_axes(const Tensor& x, const Axes& axes);
Tensor with_axis(const Tensor& x, size_t axis);
Tensor concatenate(const std::vector<Tensor>& parts, size_t axis, bool interleave, Precision precision);
Tensor stack(std::vector<Tensor> parts, size_t axis, Precision precision);

// x with margins[2 * i] elements before, and margins[2 * i + 1] after, on each of its last axes.
Tensor padded(const Tensor& x, const std::vector<int64_t>& margins, const Term& filler);
// result[a..., i, b...] = x[a..., indices[a..., i, b...], b...]. The indices are in range, and broadcast off the axis.
Term take_along(const Tensor& x, size_t axis, const Term& indices);

// In float64. The axes stay, with extent 1.
Term mean(const Term& x, const Axes& axes);
Tensor softmax(const Tensor& x, const Axes& axes, Precision precision);
// Running sums or products along an axis: in float64 for floats, ascending.
Term running(ScalarOp op, const Term& x, size_t axis);
// The product of the last two axes, with NumPy's rules for vectors and batches.
Tensor matrix_product(const Tensor& x, const Tensor& y, DType result, Precision precision);
Tensor transposed_matrices(const Tensor& x);

}  // namespace assay
