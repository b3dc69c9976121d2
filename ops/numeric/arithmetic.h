// What each scalar operation means. Every faster path must give these bits.
#pragma once

#include "ops/numeric/rounding.h"

namespace assay {

[[noreturn]] void throw_division_by_zero();
[[noreturn]] void throw_bad_shift(DType dtype, int64_t count);
int64_t integer_power(int64_t base, int64_t exponent);
// The result in float64, before it is rounded to its type.
double real_function(ScalarOp op, double a, double b);
// a * b + c, rounded once.
double fused_multiply_add(DType dtype, double a, double b, double c);

template <class T>
bool compare(ScalarOp op, T a, T b) {
  switch (op) {
    case ScalarOp::Equal: return a == b;
    case ScalarOp::NotEqual: return a != b;
    case ScalarOp::Less: return a < b;
    default: return a <= b;
  }
}

inline int64_t integer_division(ScalarOp op, DType dtype, int64_t a, int64_t b) {
  if (b == 0) throw_division_by_zero();
  const bool quotient = op == ScalarOp::Div || op == ScalarOp::FloorDiv;
  const auto bits = static_cast<uint64_t>(a);
  if (dtype == DType::U64) return static_cast<int64_t>(quotient ? bits / b : bits % b);
  if (b == -1) return quotient ? static_cast<int64_t>(0 - bits) : 0;  // the lowest value over -1 wraps
  const bool floors = (op == ScalarOp::FloorDiv || op == ScalarOp::FloorMod) && a % b != 0 && (a < 0) != (b < 0);
  return quotient ? a / b - (floors ? 1 : 0) : a % b + (floors ? b : 0);
}

// The result before it is wrapped to its type. Inlined, so that a loop over one `op` loses the switch.
[[gnu::always_inline]] inline int64_t integer_function(ScalarOp op, DType dtype, int64_t a, int64_t b) {
  const auto x = static_cast<uint64_t>(a);
  const auto y = static_cast<uint64_t>(b);
  const bool is_u64 = dtype == DType::U64;
  if (is_comparison(op)) return is_u64 ? compare(op, x, y) : compare(op, a, b);
  if (is_division(op)) return integer_division(op, dtype, a, b);
  if (is_shift(op) && y >= static_cast<uint64_t>(bits_of(dtype))) throw_bad_shift(dtype, b);
  switch (op) {
    case ScalarOp::Add: return static_cast<int64_t>(x + y);
    case ScalarOp::Sub: return static_cast<int64_t>(x - y);
    case ScalarOp::Mul: return static_cast<int64_t>(x * y);
    case ScalarOp::Min:
    case ScalarOp::MinOrNan: return (is_u64 ? x < y : a < b) ? a : b;
    case ScalarOp::Max:
    case ScalarOp::MaxOrNan: return (is_u64 ? x > y : a > b) ? a : b;
    case ScalarOp::Neg: return static_cast<int64_t>(0 - x);
    case ScalarOp::Abs: return a < 0 && !is_u64 ? static_cast<int64_t>(0 - x) : a;
    case ScalarOp::Pow: return integer_power(a, b);
    case ScalarOp::BitAnd: return a & b;
    case ScalarOp::BitOr: return a | b;
    case ScalarOp::BitXor: return a ^ b;
    case ScalarOp::BitNot: return ~a;
    case ScalarOp::Popcount: return std::popcount(x << (64 - bits_of(dtype)));
    case ScalarOp::Clz: return std::min(std::countl_zero(x << (64 - bits_of(dtype))), bits_of(dtype));
    case ScalarOp::ShiftLeft: return static_cast<int64_t>(x << y);
    case ScalarOp::ShiftRight: return is_u64 ? static_cast<int64_t>(x >> y) : a >> y;
    default: return a;  // floor and its kin
  }
}

// Any operation but Select and Fma, on operands of type `from`. Throws a fault where the result is undefined.
[[gnu::always_inline]] inline Scalar apply(ScalarOp op, DType from, DType to, Scalar a, Scalar b) {
  if (op == ScalarOp::Cast) return cast(a, from, to);
  if (op == ScalarOp::Reinterpret) return decode(to, encode(from, a));
  if (!is_float(from)) return Scalar::of_integer(wrap_to(to, integer_function(op, from, a.integer, b.integer)));
  if (is_comparison(op)) return Scalar::of_integer(compare(op, a.real, b.real));
  return Scalar::of_real(round_to(to, real_function(op, a.real, b.real)));
}

}  // namespace assay
