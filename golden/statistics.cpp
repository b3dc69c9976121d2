#include "golden/statistics.h"

#include <cmath>
#include <limits>
#include <numeric>

#include "ir/error.h"
#include "ops/engine/term.h"

namespace assay {

std::string summary_of(const Tensor& tensor) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  if (tensor.count() == 0) return "empty";
  std::vector<size_t> axes(tensor.rank());
  std::iota(axes.begin(), axes.end(), 0);
  const auto reduce = [&](ScalarOp op, const Term& term) {
    return elements_of(term.as(DType::F64).reduce(op, axes).tensor())[0].real;
  };
  const Term x = Term(tensor, Precision::F64).as(DType::F64);
  auto count = static_cast<double>(tensor.count());
  const bool all_finite = std::isfinite(reduce(ScalarOp::Add, x));
  const Term finite = less(abs(x), kInfinity);
  const auto finite_or = [&](const Term& value, double otherwise) {
    return all_finite ? value : select(finite, value, x.like(otherwise));
  };

  std::string others;
  if (!all_finite) {
    const double nans = count - reduce(ScalarOp::Add, equal(x, x));
    const double finites = reduce(ScalarOp::Add, finite);
    others = fmt::format("{} NaN, {} infinite", nans, count - nans - finites);
    if (finites == 0) return others;
    count = finites;
  }
  const double mean = reduce(ScalarOp::Add, finite_or(x, 0)) / count;
  const Term gap = x - mean;
  return fmt::format("min {:.4g}  max {:.4g}  mean {:.4g}  std {:.4g}{}{}",
                     reduce(ScalarOp::MinOrNan, finite_or(x, kInfinity)),
                     reduce(ScalarOp::MaxOrNan, finite_or(x, -kInfinity)), mean,
                     std::sqrt(reduce(ScalarOp::Add, finite_or(gap * gap, 0)) / count), all_finite ? "" : "  ", others);
}

}  // namespace assay
