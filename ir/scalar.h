// Scalars and the primitive operations on them, which graph ops and loop bodies share.
// ops/numeric/ gives them their meaning.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "ir/dtype.h"

namespace assay {

// One value of a type that is known from elsewhere. Integers are sign- or zero-extended; uint64 keeps its bits.
union Scalar {
  int64_t integer;
  double real;

  static constexpr Scalar of_integer(int64_t value) { return {.integer = value}; }
  static constexpr Scalar of_real(double value) { return {.real = value}; }
};

// X(enumerator, name, operands). A name is that of TVM's intrinsic where there is one.
// clang-format off
#define ASSAY_SCALAR_OPS(X)                                                                                       \
  X(Add, "add", 2) X(Sub, "sub", 2) X(Mul, "mul", 2) X(Div, "div", 2) X(TruncMod, "truncmod", 2)                  \
  X(FloorDiv, "floordiv", 2) X(FloorMod, "floormod", 2) X(Min, "min", 2) X(Max, "max", 2)                         \
  X(MinOrNan, "min_or_nan", 2) X(MaxOrNan, "max_or_nan", 2) X(Neg, "neg", 1) X(Abs, "abs", 1) X(Pow, "pow", 2)    \
  X(BitAnd, "bitwise_and", 2) X(BitOr, "bitwise_or", 2) X(BitXor, "bitwise_xor", 2) X(BitNot, "bitwise_not", 1)   \
  X(Popcount, "popcount", 1) X(Clz, "clz", 1) X(ShiftLeft, "shift_left", 2) X(ShiftRight, "shift_right", 2)       \
  X(Equal, "equal", 2) X(NotEqual, "not_equal", 2) X(Less, "less", 2) X(LessEqual, "less_equal", 2)               \
  X(Floor, "floor", 1) X(Ceil, "ceil", 1) X(Trunc, "trunc", 1) X(RoundEven, "nearbyint", 1)                       \
  X(RoundAway, "round_away", 1)                                                                                   \
  X(Sqrt, "sqrt", 1) X(Rsqrt, "rsqrt", 1) X(Sigmoid, "sigmoid", 1) X(Exp, "exp", 1) X(Exp2, "exp2", 1)            \
  X(Exp10, "exp10", 1) X(Log, "log", 1) X(Log2, "log2", 1) X(Log10, "log10", 1) X(Log1p, "log1p", 1)              \
  X(Sin, "sin", 1) X(Cos, "cos", 1) X(Tan, "tan", 1) X(Asin, "asin", 1) X(Acos, "acos", 1) X(Atan, "atan", 1)     \
  X(Sinh, "sinh", 1) X(Cosh, "cosh", 1) X(Tanh, "tanh", 1) X(Asinh, "asinh", 1) X(Acosh, "acosh", 1)              \
  X(Atanh, "atanh", 1) X(Expm1, "expm1", 1) X(Erf, "erf", 1) X(Atan2, "atan2", 2) X(Hypot, "hypot", 2)         \
  X(CopySign, "copysign", 2) X(Cast, "cast", 1) X(Reinterpret, "reinterpret", 1) X(Select, "select", 3)           \
  X(Fma, "fma", 3)

enum class ScalarOp : uint8_t {
#define ASSAY_ENUMERATOR(op, name, operands) op,
  ASSAY_SCALAR_OPS(ASSAY_ENUMERATOR)
#undef ASSAY_ENUMERATOR
};

struct ScalarOpTraits {
  std::string_view name;
  int operands;
};

inline constexpr ScalarOpTraits kScalarOps[] = {
#define ASSAY_TRAITS(op, name, operands) {name, operands},
  ASSAY_SCALAR_OPS(ASSAY_TRAITS)
#undef ASSAY_TRAITS
};
// clang-format on

constexpr std::string_view name_of(ScalarOp op) { return kScalarOps[static_cast<size_t>(op)].name; }
constexpr int operand_count(ScalarOp op) { return kScalarOps[static_cast<size_t>(op)].operands; }
constexpr bool is_comparison(ScalarOp op) { return op >= ScalarOp::Equal && op <= ScalarOp::LessEqual; }
constexpr bool is_bitwise(ScalarOp op) { return op >= ScalarOp::BitAnd && op <= ScalarOp::ShiftRight; }
constexpr bool is_shift(ScalarOp op) { return op == ScalarOp::ShiftLeft || op == ScalarOp::ShiftRight; }
constexpr bool is_division(ScalarOp op) { return op >= ScalarOp::Div && op <= ScalarOp::FloorMod; }
// A function of one real number, evaluated in float64 and rounded once.
constexpr bool is_elementary(ScalarOp op) { return op >= ScalarOp::Sqrt && op <= ScalarOp::Erf; }

constexpr bool can_fault(ScalarOp op, DType dtype) {
  return !is_float(dtype) && (is_division(op) || is_shift(op) || op == ScalarOp::Pow);
}
constexpr bool is_defined_on(ScalarOp op, DType dtype) {
  return is_float(dtype) ? !is_bitwise(op) : op < ScalarOp::Sqrt || op > ScalarOp::CopySign;
}

constexpr std::optional<ScalarOp> parse_scalar_op(std::string_view name) {
  for (size_t i = 0; i < std::size(kScalarOps); ++i) {
    if (kScalarOps[i].name == name) return static_cast<ScalarOp>(i);
  }
  return std::nullopt;
}

}  // namespace assay
