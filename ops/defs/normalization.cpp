// Ops that rescale by a statistic of their own operand. They compute in float64 and round once.
#include "ops/defs/families.h"

namespace assay {
namespace {

Value softmax(const Call& call) {
  const Tensor& given = real_tensor(call, "x");
  const Term x = call.term(given).as(DType::F64);
  const std::vector<size_t> axes = call.axes("axis", given.rank());
  const Term odds = call.term(exp(x - x.reduce(ScalarOp::MaxOrNan, axes)).tensor());
  return (odds / odds.reduce(ScalarOp::Add, axes)).as(given.dtype()).tensor();
}

// A gain or bias whose axes are `axes` of `x`.
Term along(const Call& call, std::string_view name, const Tensor& x, const std::vector<size_t>& axes, Use::Kind use) {
  const Tensor& operand = call.tensor(name);
  note_use(operand, {use});
  Shape own;
  Shape spread(x.rank(), 1);
  for (const size_t axis : axes) own.push_back(spread[axis] = x.shape()[axis]);
  if (operand.shape() != own) {
    throw bad_input("`{}` must have the shape {}, not {}", name, to_string(own), to_string(operand.shape()));
  }
  return call.term(reshaped(operand, spread)).as(DType::F64);
}

Value rms_norm(const Call& call) {
  const Tensor& given = real_tensor(call, "x");
  const Term x = call.term(given).as(DType::F64);
  const std::vector<size_t> axes = call.axes("axes", given.rank());
  const Term unit = x / sqrt(mean(x * x, axes) + call.real("epsilon"));
  return (unit * along(call, "weight", given, axes, Use::Kind::Multiplier)).as(given.dtype()).tensor();
}

}  // namespace

std::vector<Op> normalization_ops() {
  return {
      {{"mil softmax(x, axis=-1)", "relax nn.softmax(data:x, axis=-1)"}, "exp(x) / sum(exp(x)) along an axis", softmax},
      {{"relax nn.rms_norm(data:x, weight, axes=-1, epsilon=1e-5)"},
       "x / sqrt(mean(x * x) + epsilon) * weight",
       rms_norm},
  };
}

}  // namespace assay
