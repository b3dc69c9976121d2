#include "ops/numeric/arithmetic.h"

#include <sleef.h>

#include "ir/error.h"
#include "ops/numeric/elementary.h"

namespace assay {
namespace {

// The remainder with the divisor's sign.
double floor_mod(double a, double b) {
  const double remainder = std::fmod(a, b);
  if (remainder == 0) return std::copysign(0.0, b);
  return (remainder < 0) != (b < 0) ? remainder + b : remainder;
}

}  // namespace

void throw_division_by_zero() { throw fault("integer division by zero").caused_by_data(); }

void throw_bad_shift(DType dtype, int64_t count) {
  throw fault("cannot shift {} by {} bits", name_of(dtype), count).caused_by_data();
}

int64_t integer_power(int64_t base, int64_t exponent) {
  if (exponent < 0 && base == 0) throw_division_by_zero();
  if (exponent < 0 && base != 1 && base != -1) return 0;
  uint64_t result = 1;
  uint64_t square = base;
  for (uint64_t rest = exponent; rest != 0; rest >>= 1, square *= square) {
    if ((rest & 1) != 0) result *= square;
  }
  return static_cast<int64_t>(result);
}

double fused_multiply_add(DType dtype, double a, double b, double c) {
  if (dtype == DType::F64) return std::fma(a, b, c);
  // The product is exact in float64. An inexact sum is made odd, so that rounding it again is rounding it once.
  const double product = a * b;
  double sum = product + c;
  const double from_c = sum - product;
  const double lost = (product - (sum - from_c)) + (c - from_c);
  if (std::isfinite(sum) && lost != 0 && (std::bit_cast<uint64_t>(sum) & 1) == 0)
    sum = std::nextafter(sum, lost > 0 ? INFINITY : -INFINITY);
  return round_to(dtype, sum);
}

double real_function(ScalarOp op, double a, double b) {
  switch (op) {
    case ScalarOp::Add: return a + b;
    case ScalarOp::Sub: return a - b;
    case ScalarOp::Mul: return a * b;
    case ScalarOp::Div: return a / b;
    case ScalarOp::TruncMod: return std::fmod(a, b);
    case ScalarOp::FloorDiv: return std::floor(a / b);
    case ScalarOp::FloorMod: return floor_mod(a, b);
    case ScalarOp::Min: return a < b ? a : b;
    case ScalarOp::Max: return a > b ? a : b;
    case ScalarOp::MinOrNan: return a < b || std::isnan(a) ? a : b;
    case ScalarOp::MaxOrNan: return a > b || std::isnan(a) ? a : b;
    case ScalarOp::Neg: return -a;
    case ScalarOp::Abs: return std::fabs(a);
    case ScalarOp::Pow: return b == 2 ? a * a : Sleef_cinz_powd1_u10purec(a, b);
    case ScalarOp::Floor: return std::floor(a);
    case ScalarOp::Ceil: return std::ceil(a);
    case ScalarOp::Trunc: return std::trunc(a);
    case ScalarOp::RoundEven: return std::nearbyint(a);
    case ScalarOp::RoundAway: return std::round(a);
    case ScalarOp::Atan2: return Sleef_cinz_atan2d1_u10purec(a, b);
    case ScalarOp::Hypot: return Sleef_cinz_hypotd1_u05purec(a, b);
    case ScalarOp::CopySign: return std::isnan(b) ? std::fabs(a) : std::copysign(a, b);  // all NaNs are one value
    case ScalarOp::Sqrt: return std::sqrt(a);
    case ScalarOp::Rsqrt: return 1 / std::sqrt(a);
    case ScalarOp::Sigmoid: return 1 / (1 + Sleef_cinz_expd1_u10purec(-a));
#define ASSAY_CASE(op, name) \
  case ScalarOp::op: return Sleef_cinz_##name##d1_u10purec(a);
      ASSAY_SLEEF_FUNCTIONS(ASSAY_CASE)
#undef ASSAY_CASE
    default: throw bad_input("{} is not defined on floating-point values", name_of(op));
  }
}

}  // namespace assay
