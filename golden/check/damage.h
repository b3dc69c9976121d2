// What rounding did to a value or a tensor, told from the same one in float64.
#pragma once

#include "golden/check/report.h"
#include "ir/scalar.h"
#include "ir/tensor.h"

namespace assay::checking {

// An error of this part of the largest value around it means that a value is lost, and not merely rounded.
inline constexpr double kLostFraction = 0.25;

// Every element, in row-major order.
std::vector<double> numbers_of(const Tensor& tensor);
// The size of the difference over the size of `exact`, as root mean squares. Infinite if only one of them is finite.
double relative_error(const std::vector<double>& rounded, const std::vector<double>& exact);

// What happened to one float, which is `exact` before rounding. A problem that an operand already had is none.
struct OperandState {
  bool has_infinity = false;
  bool has_nan = false;

  void add(double value);
};
std::optional<Problem> problem_of(DType dtype, double rounded, double exact, OperandState operands);
// Whether a cast to or from an integer type does more than drop a fraction.
bool cast_changes(Scalar value, DType from, DType to);
// "overflows float16: 90000 becomes inf", and the like.
std::string account_of(Problem problem, DType dtype, const std::string& before, const std::string& after);
std::string spelled(DType dtype, Scalar value);
std::string spelled(double value);

// The first element whose error is large beside the largest value in its run of `row` elements.
std::optional<int64_t> first_lost(const std::vector<double>& rounded, const std::vector<double>& exact, int64_t row);
// The extent of the last axis that has more than one element.
int64_t row_length(const Shape& shape);

}  // namespace assay::checking
