// Elementwise ops that are one scalar operation, rounded once.
#include "ops/defs/families.h"
#include "ops/numeric/rounding.h"

namespace assay {
namespace {

void note_operand(ScalarOp op, const Tensor& operand, bool is_second, const Shape& result) {
  const bool broadcasts = operand.count() < element_count(result);
  if ((op == ScalarOp::Add || op == ScalarOp::Sub) && broadcasts) note_use(operand, {Use::Kind::Addend});
  if (op == ScalarOp::Mul && broadcasts) note_use(operand, {Use::Kind::Multiplier});
  if (is_shift(op) && is_second) note_use(operand, {Use::Kind::Index, static_cast<double>(bits_of(operand.dtype()))});
  if (is_division(op) && is_second) note_use(operand, {Use::Kind::Positive});
}

// A constant never enlarges the other operand, so each of its sizes is 1 or the other's.
std::vector<TensorType> broadcasting_types(const Call& call, std::string_view name, const Clue& /*clue*/) {
  const std::string_view other_name = name == "x" ? "y" : "x";
  if (!call.has(other_name)) return {};
  const Tensor& other = call.tensor(other_name);
  std::vector<TensorType> types = {{other.dtype(), Shape(other.rank(), 1)}};
  for (size_t axis = 0; axis < other.rank(); ++axis) {
    for (size_t i = 0, count = types.size(); i < count && other.shape()[axis] > 1; ++i) {
      types.push_back(types[i]);
      types.back().shape[axis] = other.shape()[axis];
    }
  }
  return types;
}

Op binary(ScalarOp op, const std::string& mil, const std::string& relax, std::string meaning) {
  std::vector<std::string> spellings = {"relax " + relax + "(x1:x, x2:y)"};
  if (!mil.empty()) spellings.push_back("mil " + mil + "(x, y)");
  return {.spellings = std::move(spellings),
          .meaning = std::move(meaning),
          .run =
              [op](const Call& call) {
                const Term result = Term::apply(op, {call.term("x"), call.term("y")});
                note_operand(op, call.tensor("x"), false, result.shape());
                note_operand(op, call.tensor("y"), true, result.shape());
                return result.tensor();
              },
          .possible_types = broadcasting_types};
}

Op unary(ScalarOp op, std::vector<std::string> spellings, std::string meaning) {
  return {std::move(spellings), std::move(meaning), [op](const Call& call) {
            if (op == ScalarOp::Sqrt) note_use(call.tensor("x"), {Use::Kind::Positive});
            return Term::apply(op, {call.term("x")}).tensor();
          }};
}

// For one that both dialects spell alike.
Op unary(ScalarOp op, std::string meaning) {
  return unary(op, {fmt::format("mil {}(x)", name_of(op)), fmt::format("relax {}(x)", name_of(op))},
               std::move(meaning));
}

Value power_of_two(const Call& call) {
  const Term x = call.term("x");
  return Term::apply(ScalarOp::Exp2, {is_float(x.dtype()) ? x : x.as(DType::F64)}).as(x.dtype()).tensor();
}

Value sign(const Call& call) {
  const Term x = call.term("x");
  return select(less(0, x), x.like(1), select(less(x, 0), x.like(-1), abs(x))).tensor();
}

// The bounds may be of a wider type. Rounding them first gives the same result as rounding last.
Value clip(const Call& call) {
  const Term x = call.term("x");
  const Term raised = maximum(x, number(call, "alpha", x.dtype()));
  return (call.has("beta") ? minimum(raised, number(call, "beta", x.dtype())) : raised).tensor();
}

// MIL adds an epsilon first. Its default is made in the type of x, where it may be zero.
Op with_epsilon(Term (*function)(const Term&), std::vector<std::string> spellings, std::string meaning) {
  return {std::move(spellings), std::move(meaning), [function](const Call& call) {
            const Tensor& x = real_tensor(call, "x");
            note_use(x, {Use::Kind::Positive});
            if (!call.has("epsilon")) return function(call.term("x")).tensor();
            double epsilon = call.real("epsilon");
            if (!call.value("epsilon").get<Tensor>()) epsilon = round_to(x.dtype(), epsilon);
            return function(call.term("x").as(DType::F64) + epsilon).as(x.dtype()).tensor();
          }};
}

}  // namespace

std::vector<Op> arithmetic_ops() {
  using enum ScalarOp;
  std::vector<Op> ops = {
      binary(Add, "add", "add", "x + y"),
      binary(Sub, "sub", "subtract", "x - y"),
      binary(Mul, "mul", "multiply", "x * y"),
      binary(Div, "real_div", "divide", "x / y; integers truncate"),
      binary(Pow, "pow", "power", "x to the power y"),
      binary(MaxOrNan, "maximum", "maximum", "The larger of x and y, or NaN if either is"),
      binary(MinOrNan, "minimum", "minimum", "The smaller of x and y, or NaN if either is"),
      binary(FloorDiv, "floor_div", "floor_divide", "x / y, rounded down"),
      binary(FloorMod, "mod", "floor_mod", "The remainder of x / y, with the sign of y"),
      binary(TruncMod, "", "mod", "The remainder of x / y, with the sign of x"),
      binary(Atan2, "", "atan2", "The angle of the point (y, x)"),
      binary(BitAnd, "", "bitwise_and", "x & y"),
      binary(BitOr, "", "bitwise_or", "x | y"),
      binary(BitXor, "", "bitwise_xor", "x ^ y"),
      binary(ShiftLeft, "", "left_shift", "x << y"),
      binary(ShiftRight, "", "right_shift", "x >> y, which keeps the sign"),
      unary(BitNot, {"relax bitwise_not(x)"}, "~x"),
      unary(Neg, {"relax negative(x)"}, "-x"),
      unary(Abs, "The magnitude of x"),
      {{"mil sign(x)", "relax sign(x)"}, "-1, 0 or 1", sign},
      {{"mil square(x)", "relax square(x)"},
       "x * x",
       [](const Call& call) {
         const Term x = call.term("x");
         return (x * x).tensor();
       }},
      {{"mil clip(x, alpha, beta)", "relax clip(x, min:alpha, max:beta)"}, "min(max(x, alpha), beta)", clip},
      {{"mil threshold(x, alpha)"}, "max(x, alpha)", clip},
      unary(Floor, "x, rounded down"),
      unary(Ceil, "x, rounded up"),
      unary(Trunc, {"relax trunc(x)"}, "x, rounded toward zero"),
      unary(RoundEven, {"mil round(x)"}, "The nearest integer, or the even one at a tie"),
      unary(Exp, "e to the power x"),
      {{"mil exp2(x)"}, "2 to the power x", power_of_two},
      unary(Sqrt, "The square root of x"),
      unary(Sin, "The sine of x"),
      unary(Cos, "The cosine of x"),
      unary(Tan, "The tangent of x"),
      unary(Asin, "The inverse sine of x"),
      unary(Acos, "The inverse cosine of x"),
      unary(Atan, "The inverse tangent of x"),
      unary(Sinh, "The hyperbolic sine of x"),
      unary(Cosh, "The hyperbolic cosine of x"),
      unary(Tanh, "The hyperbolic tangent of x"),
      unary(Asinh, {"relax asinh(x)"}, "The inverse hyperbolic sine of x"),
      unary(Acosh, {"relax acosh(x)"}, "The inverse hyperbolic cosine of x"),
      unary(Atanh, "The inverse hyperbolic tangent of x"),
      unary(Erf, "The error function of x"),
      unary(Sigmoid, "1 / (1 + exp(-x))"),
      with_epsilon([](const Term& x) { return Term::apply(Rsqrt, {x}); },
                   {"mil rsqrt(x, epsilon=1e-12)", "relax rsqrt(x)"}, "1 / sqrt(x + epsilon)"),
      with_epsilon([](const Term& x) { return 1 / x; }, {"mil inverse(x, epsilon=1e-4)"}, "1 / (x + epsilon)"),
      with_epsilon(log, {"mil log(x, epsilon=1e-45)", "relax log(x)"}, "The natural logarithm of x + epsilon"),
      {{"mil cast(x, dtype)", "mil constexpr_cast(source_val:x, output_dtype:dtype)", "relax astype(x, dtype)",
        "relax wrap_param(data:x, dtype='float32')"},
       "x in another type: floats round to nearest even, and truncate and saturate into integers",
       [](const Call& call) { return call.term("x").as(call.dtype("dtype")).tensor(); },
       Op::kCarries},
  };
  return with_trait(Op::kElementwise, std::move(ops));
}

}  // namespace assay
