// Ops that combine the elements along some axes. Floats are combined in float64 and rounded once.
#include <limits>

#include "ops/defs/families.h"

namespace assay {
namespace {

using Formula = std::function<Term(const Term& x, const Axes& axes)>;

Op reduction(const std::string& mil, const std::string& relax, std::string meaning, Formula formula) {
  std::vector<std::string> spellings;
  if (!mil.empty()) spellings.push_back("mil " + mil + "(x, axes?, keep_dims=false)");
  if (!relax.empty()) spellings.push_back("relax " + relax + "(x, axis:axes?, keepdims:keep_dims=false)");
  return {std::move(spellings), std::move(meaning), [formula = std::move(formula)](const Call& call) {
            const Term x = call.term("x");
            const Axes axes = call.axes("axes", x.shape().size());
            Tensor kept = formula(is_float(x.dtype()) ? x.as(DType::F64) : x, axes).as(x.dtype()).tensor();
            return call.flag("keep_dims") ? kept : without_axes(kept, axes);
          }};
}

Formula by(ScalarOp op) {
  return [op](const Term& x, const Axes& axes) { return x.reduce(op, axes); };
}

Term sum(const Term& x, const Axes& axes) { return x.reduce(ScalarOp::Add, axes); }

Term variance(const Term& x, const Axes& axes) {
  const Term centred = x.as(DType::F64) - mean(x, axes);
  return mean(centred * centred, axes);
}

Term log_sum_exp(const Term& integers_or_reals, const Axes& axes) {
  const Term x = integers_or_reals.as(DType::F64);
  const Term peak = x.reduce(ScalarOp::MaxOrNan, axes);
  const Term shift = select(less(abs(peak), std::numeric_limits<double>::infinity()), peak, peak.like(0));
  return log(sum(exp(x - shift), axes)) + shift;
}

}  // namespace

Term mean(const Term& x, const Axes& axes) {
  double count = 1;
  for (const size_t axis : axes) count *= static_cast<double>(x.shape()[axis]);
  return sum(x.as(DType::F64), axes) / count;
}

std::vector<Op> reduction_ops() {
  return {
      reduction("reduce_sum", "sum", "The sum", sum),
      reduction("reduce_mean", "mean", "The mean", mean),
      reduction("", "variance", "The mean square distance from the mean", variance),
      reduction("", "std", "The root of that", [](const Term& x, const Axes& axes) { return sqrt(variance(x, axes)); }),
      reduction("reduce_max", "max", "The largest element", by(ScalarOp::MaxOrNan)),
      reduction("reduce_min", "min", "The smallest element", by(ScalarOp::MinOrNan)),
      reduction("reduce_prod", "prod", "The product", by(ScalarOp::Mul)),
      reduction("reduce_sum_square", "", "The sum of squares",
                [](const Term& x, const Axes& axes) { return sum(x * x, axes); }),
      reduction("reduce_l1_norm", "", "The sum of magnitudes",
                [](const Term& x, const Axes& axes) { return sum(abs(x), axes); }),
      reduction("reduce_log_sum", "", "log(sum(x))",
                [](const Term& x, const Axes& axes) { return log(sum(x.as(DType::F64), axes)); }),
      reduction("reduce_l2_norm", "", "The root of the sum of squares",
                [](const Term& x, const Axes& axes) { return sqrt(sum(x.as(DType::F64) * x.as(DType::F64), axes)); }),
      reduction("reduce_log_sum_exp", "", "log(sum(exp(x))), without overflow", log_sum_exp),
  };
}

}  // namespace assay
