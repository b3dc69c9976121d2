#include "golden/check/damage.h"

#include <cmath>

#include "ir/error.h"
#include "ops/engine/lanes.h"
#include "ops/engine/term.h"
#include "ops/numeric/rounding.h"

namespace assay::checking {

std::vector<double> numbers_of(const Tensor& tensor) {
  const Tensor flat =
      dense(is_float(tensor.dtype()) ? tensor : Term(tensor, Precision::Declared).as(DType::F64).tensor());
  std::vector<double> numbers(flat.count());
  load_lanes(flat.storage(), flat.offset(), 1, flat.count(), Lane::Double, numbers.data());
  return numbers;
}

double relative_error(const std::vector<double>& rounded, const std::vector<double>& exact) {
  double largest = 0;
  for (size_t i = 0; i < exact.size(); ++i) {
    if (std::isfinite(exact[i]) != std::isfinite(rounded[i])) return INFINITY;
    if (std::isfinite(exact[i])) largest = std::max({largest, std::fabs(exact[i]), std::fabs(rounded[i])});
  }
  double error = 0;
  double size = 0;
  for (size_t i = 0; i < exact.size() && largest > 0; ++i) {
    if (!std::isfinite(exact[i])) continue;
    const double difference = (rounded[i] - exact[i]) / largest;
    error += difference * difference;
    size += (exact[i] / largest) * (exact[i] / largest);
  }
  return error == 0 ? 0 : std::sqrt(error / size);
}

void OperandState::add(double value) {
  has_infinity |= std::isinf(value);
  has_nan |= std::isnan(value);
}

std::optional<Problem> problem_of(DType dtype, double rounded, double exact, OperandState operands) {
  if (std::isfinite(rounded)) {
    const bool is_tiny = std::fabs(exact) < std::ldexp(1.0, format_of(dtype).min_exponent);
    return is_tiny && std::fabs(rounded - exact) > kLostFraction * std::fabs(exact) ? std::optional(Problem::Underflow)
                                                                                    : std::nullopt;
  }
  if (std::isfinite(exact)) return Problem::Overflow;
  if (operands.has_nan) return std::nullopt;
  if (std::isnan(rounded)) return Problem::Nan;
  return operands.has_infinity ? std::nullopt : std::optional(Problem::Infinity);
}

bool cast_changes(Scalar value, DType from, DType to) {
  if (to == DType::Bool || (is_float(from) && is_float(to))) return false;
  const Scalar result = cast(value, from, to);
  if (is_float(from)) return as_double(to, result) != std::trunc(value.real);
  return as_double(to, result) != as_double(from, value) || cast(result, to, from).integer != value.integer;
}

std::string account_of(Problem problem, DType dtype, const std::string& before, const std::string& after) {
  if (problem == Problem::Nan) return "makes a NaN";
  if (problem == Problem::Infinity) return fmt::format("makes {} from finite operands", after);
  const char* verb = problem == Problem::Overflow    ? "overflows"
                     : problem == Problem::Underflow ? "underflows"
                                                     : "changes a value in a cast to";
  return fmt::format("{} {}: {} becomes {}", verb, name_of(dtype), before, after);
}

std::string spelled(double value) { return fmt::format("{:.10g}", value); }

std::string spelled(DType dtype, Scalar value) {
  if (is_float(dtype)) return spelled(value.real);
  return dtype == DType::U64 ? std::to_string(static_cast<uint64_t>(value.integer)) : std::to_string(value.integer);
}

std::optional<int64_t> first_lost(const std::vector<double>& rounded, const std::vector<double>& exact, int64_t row) {
  for (int64_t first = 0; first < std::ssize(exact); first += row) {
    double largest = 0;
    for (int64_t i = first; i < first + row; ++i) {
      if (std::isfinite(exact[i])) largest = std::max(largest, std::fabs(exact[i]));
    }
    for (int64_t i = first; i < first + row; ++i) {
      if (std::fabs(rounded[i] - exact[i]) > kLostFraction * largest) return i;
    }
  }
  return std::nullopt;
}

int64_t row_length(const Shape& shape) {
  const auto last = std::find_if(shape.rbegin(), shape.rend(), [](int64_t size) { return size > 1; });
  return last == shape.rend() ? 1 : *last;
}

}  // namespace assay::checking
