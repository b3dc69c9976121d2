#include "ops/engine/formula.h"

namespace assay {
namespace {

constexpr int64_t kElementsWorthATable = 8192;

}  // namespace

int64_t Layout::at(const Shape& position) const {
  int64_t value = base;
  for (size_t dim = 0; dim < strides.size(); ++dim) value += strides[dim] * position[dim];
  return value;
}

int Formula::add(Step step) {
  steps_.push_back(std::move(step));
  return static_cast<int>(steps_.size()) - 1;
}

int Formula::constant(DType dtype, Scalar value) {
  return add({.kind = Step::Kind::Constant, .dtype = dtype, .value = value});
}

int Formula::index(DType dtype, Layout layout) {
  return add({.kind = Step::Kind::Index, .dtype = dtype, .layout = std::move(layout)});
}

int Formula::load(DType dtype, int slot, Layout layout, int offset) {
  Step step{.kind = Step::Kind::Load, .dtype = dtype, .layout = std::move(layout), .slot = slot};
  if (offset >= 0) step.args = {offset};
  for (size_t i = 0; i < steps_.size(); ++i) {
    const Step& earlier = steps_[i];
    if (earlier.kind == step.kind && earlier.slot == slot && earlier.dtype == dtype && earlier.args == step.args &&
        earlier.layout == step.layout) {
      return static_cast<int>(i);
    }
  }
  return add(std::move(step));
}

int Formula::checked(int index, int64_t extent) {
  return add({.kind = Step::Kind::Check, .args = {index}, .value = Scalar::of_integer(extent)});
}

int Formula::apply(StripKernel kernel, int arg) {
  const int wide = apply(ScalarOp::Cast, DType::F64, {arg});
  return apply(ScalarOp::Cast, dtype(arg),
               {add({.kind = Step::Kind::Apply, .dtype = DType::F64, .args = {wide}, .op = StripOp(kernel)})});
}

int Formula::apply(ScalarOp op, DType result, std::vector<int> args) {
  const DType from = dtype(args.back());
  if (op == ScalarOp::Cast && from == result) return args[0];
  if (op == ScalarOp::Cast && result == DType::F32 && steps_[args[0]].kind == Step::Kind::Load &&
      lane_of(from) == Lane::Float) {
    const Step narrow = steps_[args[0]];
    return load(result, narrow.slot, narrow.layout, narrow.args.empty() ? -1 : narrow.args[0]);
  }
  if (op == ScalarOp::Pow && is_float(from) && steps_[args[1]].kind == Step::Kind::Constant &&
      steps_[args[1]].value.real == 2) {
    return apply(ScalarOp::Mul, result, {args[0], args[0]});
  }
  const bool by_table = from == DType::F16 && element_count(extents_) >= kElementsWorthATable;
  const bool is_wide =
      (is_elementary(op) && op != ScalarOp::Sqrt && !by_table) || (op == ScalarOp::Pow && is_float(from));
  if (is_wide && from != DType::F64) {
    for (int& arg : args) arg = apply(ScalarOp::Cast, DType::F64, {arg});
    return apply(ScalarOp::Cast, result, {apply(op, DType::F64, std::move(args))});
  }
  return add({.kind = Step::Kind::Apply, .dtype = result, .args = std::move(args), .op = StripOp(op, from, result)});
}

}  // namespace assay
