// The files of this folder define the Relax ops that MIL lacks, or whose operands need more than renaming. Those of the
// second kind hand their work to the definition that both dialects share.
#pragma once

#include "ops/defs/families.h"

namespace assay {

// Applies the op that MIL calls `name`. The operands go by their canonical names, and absent ones take their defaults.
Value delegate(const Call& call, std::string_view name, const std::vector<std::pair<std::string, Value>>& operands);
inline Tensor delegated(const Call& call, std::string_view name,
                        const std::vector<std::pair<std::string, Value>>& operands) {
  return *delegate(call, name, operands).get<Tensor>();
}

// A layout names each axis by a letter: NHWC. In NCHW4c, the last axis holds runs of 4 channels.
Tensor relaid(const Tensor& x, const std::string& from, const std::string& to);
// "NCHW" for "NC" and 2.
std::string with_space(std::string_view letters, size_t spatial_axes);

// x itself, or all its elements along one axis if the operand `axis` is absent. And that axis.
std::pair<Tensor, size_t> along_axis_or_flat(const Call& call);
std::vector<double> reals_of(const Call& call, std::string_view name, size_t count);
// The type that the text gives a scalar operand.
DType scalar_dtype(const Call& call, std::string_view name);

// T.round, whose ties go by release. If that is not known, a tie that it would decide is an error.
Term rounded_as_tvm(const Term& x, const Context& context);

}  // namespace assay
