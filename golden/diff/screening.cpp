#include "golden/diff/screening.h"

#include <algorithm>
#include <numeric>

#include "ops/engine/term.h"
#include "ops/numeric/rounding.h"
#include "ops/op.h"

namespace assay::diff {
namespace {

// In roundings of the typical result: how far the largest of millions of sums strays when its operands are rounded.
constexpr double kSumOfRoundedOperands = 2.5;

std::vector<size_t> first_axes(size_t count) {
  std::vector<size_t> axes(count);
  std::iota(axes.begin(), axes.end(), 0);
  return axes;
}

Scalar over_all(ScalarOp op, const Term& term) {
  return elements_of(term.reduce(op, first_axes(term.shape().size())).tensor())[0];
}

Term as(const Tensor& tensor, DType dtype) {
  return Term(tensor.declared_as(tensor.storage().dtype()), Precision::Declared).as(dtype);
}

// The distance between neighbouring values is at most relative * |x| + absolute.
struct Spacing {
  explicit Spacing(DType dtype)
      : relative(std::ldexp(1.0, -format_of(dtype).fraction_bits)),
        absolute(std::ldexp(relative, format_of(dtype).min_exponent)) {}

  Term at(const Term& x) const { return abs(x) * relative + absolute; }

  double relative;
  double absolute;
};

// Equal infinities pass, and NaN does not.
bool is_within(const Term& theirs, const Term& ours, const Term& limit) {
  const Term excess = abs(theirs - ours) - limit;
  const double largest = over_all(ScalarOp::MaxOrNan, excess).real;
  if (!std::isnan(largest)) return largest <= 0;
  const Term finite_excess = select(less(limit, HUGE_VAL), excess, excess.like(1));
  return over_all(ScalarOp::MaxOrNan, select(equal(theirs, ours), excess.like(0), finite_excess)).real <= 0;
}

// An elementwise op moves by the sum of what each operand's rounding moves it by.
bool is_within_first_order(const Tensor& theirs, const Tensor& ours, const Step& step) {
  const Application& application = step.application;
  const auto result_with = [&](std::vector<Value> operands) {
    return Term::fusing(*application.repeat(std::move(operands), Precision::F64).get<Tensor>(), Precision::F64)
        .as(DType::F64);
  };
  const Term exact = result_with(application.operands);
  Term limit = Spacing(ours.dtype()).at(exact);
  auto origin = step.operands.begin();
  for (size_t i = 0; i < application.operands.size(); ++i) {
    const auto* operand = application.operands[i].get<Tensor>();
    if (!operand || !(origin++)->dumped || !is_float(operand->dtype())) continue;
    const Term x(*operand, Precision::F64);
    std::vector<Value> moved = application.operands;
    moved[i] = (x + minimum(Spacing(x.dtype()).at(x) * 0.5, format_of(x.dtype()).largest)).tensor();
    limit = limit + abs(result_with(std::move(moved)) - exact);
  }
  return is_within(Term(theirs, Precision::F64).as(DType::F64), exact, minimum(limit, format_of(ours.dtype()).largest));
}

// A sum moves by a part of the typical value in its row and column.
bool is_within_typical(const Tensor& theirs, const Tensor& ours) {
  const Term own = as(ours, DType::F32);
  const Term squares = own * own;
  const Term rows = squares.reduce(ScalarOp::Add, {ours.rank() - 1});
  const double total = over_all(ScalarOp::Add, rows).real;
  if (!(total > 0) || std::isinf(total)) return false;
  const Term by_row = sqrt(rows / total).as(DType::F32);
  const Term by_column = sqrt(squares.reduce(ScalarOp::Add, first_axes(ours.rank() - 1))).as(DType::F32);
  const Spacing spacing(ours.dtype());
  return is_within(as(theirs, DType::F32), own,
                   spacing.at(own) + by_row * by_column * (kSumOfRoundedOperands * spacing.relative));
}

}  // namespace

bool is_within_a_rounding(const Tensor& theirs, const Tensor& ours) {
  if (!is_float(ours.dtype())) {
    const DType common = is_float(theirs.dtype()) ? DType::F64 : DType::I64;
    return over_all(ScalarOp::MinOrNan, equal(as(theirs, common), as(ours, common))).integer != 0;
  }
  const DType wide = bits_of(ours.dtype()) < 32 ? DType::F32 : DType::F64;
  const Term own = as(ours, wide);
  const Spacing spacing(ours.dtype());
  return is_within(as(theirs, wide), own, minimum(spacing.at(own), format_of(ours.dtype()).largest));
}

bool is_explained_by_operands(const Tensor& theirs, const Tensor& ours, const Origin& origin) {
  const Step* step = origin.step.get();
  if (!step || !step->application.node->op || !is_float(ours.dtype()) || ours.rank() == 0) return false;
  const std::vector<Value>& operands = step->application.operands;
  if (std::ranges::any_of(operands, &Value::tuple) ||
      std::ranges::any_of(step->operands, [](const Origin& operand) { return operand.step != nullptr; })) {
    return false;
  }
  const int traits = step->application.node->op->traits;
  if ((traits & Op::kElementwise) != 0) return is_within_first_order(theirs, ours, *step);
  return (traits & Op::kSums) != 0 && bits_of(ours.dtype()) < 32 && is_within_typical(theirs, ours);
}

}  // namespace assay::diff
