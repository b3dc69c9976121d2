// Elementwise ops that are one scalar operation, rounded once.
#include "ops/defs/families.h"
#include "ops/numeric/rounding.h"

namespace assay {
namespace {

void note_operand(ScalarOp op, const Tensor& operand, bool is_second, const Shape& result) {
  const bool broadcasts = operand.count() < element_count(result);
  if ((op == ScalarOp::Add || op == ScalarOp::Sub) && broadcasts) note_use(operand, {Use::Kind::Addend});
  if (op == ScalarOp::Mul && broadcasts) note_use(operand, {Use::Kind::Multiplier});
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
  return {.spellings = {"mil " + mil + "(x, y)", "relax " + relax + "(x1:x, x2:y)"},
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

// MIL adds an epsilon first. Its default is made in the type of x, where it may be zero.
Op with_epsilon(ScalarOp op, std::vector<std::string> spellings, std::string meaning) {
  return {std::move(spellings), std::move(meaning), [op](const Call& call) {
            const Tensor& x = real_tensor(call, "x");
            note_use(x, {Use::Kind::Positive});
            if (!call.has("epsilon")) return Term::apply(op, {call.term("x")}).tensor();
            double epsilon = call.real("epsilon");
            if (!call.value("epsilon").get<Tensor>()) epsilon = round_to(x.dtype(), epsilon);
            return Term::apply(op, {call.term("x").as(DType::F64) + epsilon}).as(x.dtype()).tensor();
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
      unary(Abs, {"mil abs(x)", "relax abs(x)"}, "The magnitude of x"),
      unary(Neg, {"relax negative(x)"}, "-x"),
      unary(Exp, {"mil exp(x)", "relax exp(x)"}, "e to the power x"),
      unary(Sqrt, {"mil sqrt(x)", "relax sqrt(x)"}, "The square root of x"),
      unary(Sin, {"mil sin(x)", "relax sin(x)"}, "The sine of x"),
      unary(Cos, {"mil cos(x)", "relax cos(x)"}, "The cosine of x"),
      unary(Tanh, {"mil tanh(x)", "relax tanh(x)"}, "The hyperbolic tangent of x"),
      unary(Sigmoid, {"mil sigmoid(x)", "relax sigmoid(x)"}, "1 / (1 + exp(-x))"),
      with_epsilon(Rsqrt, {"mil rsqrt(x, epsilon=1e-12)", "relax rsqrt(x)"}, "1 / sqrt(x + epsilon)"),
      with_epsilon(Log, {"mil log(x, epsilon=1e-45)", "relax log(x)"}, "The natural logarithm of x + epsilon"),
      {{"mil cast(x, dtype)", "relax astype(x, dtype)"},
       "x in another type: floats round to nearest even, and truncate and saturate into integers",
       [](const Call& call) { return call.term("x").as(call.dtype("dtype")).tensor(); },
       Op::kCarries},
  };
  return with_trait(Op::kElementwise, std::move(ops));
}

}  // namespace assay
