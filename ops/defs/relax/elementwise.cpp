// Relax's elementwise ops of several steps. They are evaluated in float64 and rounded once.
#include <cmath>
#include <numbers>

#include "ops/defs/relax/adapters.h"
#include "ops/numeric/rounding.h"

namespace assay {
namespace {

Term wide(const Call& call, std::string_view name) {
  real_tensor(call, name);
  return call.term(name).as(DType::F64);
}

Op formula(std::string spelling, std::string meaning, Term (*compute)(const Term& x, const Call&)) {
  return {{"relax " + std::move(spelling)}, std::move(meaning), [compute](const Call& call) {
            return compute(wide(call, "x"), call).as(call.tensor("x").dtype()).tensor();
          }};
}

Op test(const std::string& name, std::string meaning, Term (*holds)(const Term& x)) {
  return {{"relax " + name + "(x)"}, std::move(meaning), [holds](const Call& call) {
            return holds(call.term("x").as(DType::F64)).tensor();
          }};
}

Term log_add_exp(const Term& x, const Term& y) {
  return select(equal(x, y), x + std::numbers::ln2, maximum(x, y) + log1p(exp(-abs(x - y))));
}

Term selu(const Term& x, const Call& /*call*/) {
  return 1.0507009873554805 * select(less(0, x), x, 1.6732632423543772 * Term::apply(ScalarOp::Expm1, {x}));
}

Term softplus(const Term& x, const Call& call) {
  const Term scaled = x * call.real("beta");
  return select(less(call.real("threshold"), scaled), x, log_add_exp(scaled, x.like(0)) / call.real("beta"));
}

// Where an ordinary cast would give an infinity.
Tensor saturated(const Term& x, DType dtype) {
  if (!is_float(dtype)) return x.as(dtype).tensor();
  const double largest = format_of(dtype).largest;
  return maximum(minimum(x.as(DType::F64), largest), -largest).as(dtype).tensor();
}

Value quantize(const Call& call) {
  const Tensor& x = real_tensor(call, "x");
  const DType dtype = call.dtype("dtype");
  const auto by_axis = [&](std::string_view name) {
    const Tensor& given = call.tensor(name);
    return call.term(given.count() == 1 ? reshaped(given, {})
                                        : spread_along(call, name, x.shape(), {axis_of(call, x.rank())}));
  };
  note_use(call.tensor("scale"), {Use::Kind::Positive});
  // The quotient is rounded to the wider of its operands' types, which decides the ties.
  const DType scale = real_tensor(call, "scale").dtype();
  const DType wider = bits_of(scale) > bits_of(x.dtype()) ? scale : x.dtype();
  const Term quotient = call.term(x).as(wider) / by_axis("scale").as(wider);
  const Term steps = is_float(dtype) ? quotient : rounded_as_tvm(quotient, call.context());
  return saturated(steps.as(DType::F64) + by_axis("zero_point").as(DType::F64), dtype);
}

Value dequantize(const Call& call) {
  const Tensor reals = delegated(call, "dequantize",
                                 {{"x", call.value("x")},
                                  {"scale", call.term("scale").as(DType::F32).tensor()},
                                  {"zero_point", call.value("zero_point")},
                                  {"axis", call.value("axis")}});
  return call.dtype("dtype") == DType::F32 ? reals : saturated(call.term(reals), call.dtype("dtype"));
}

}  // namespace

std::vector<Op> relax_elementwise_ops() {
  std::vector<Op> ops = {
      {{"relax round(x)"},
       "The nearest integer; ties go as `--assume round` says, if the text does not",
       [](const Call& call) { return rounded_as_tvm(call.term("x"), call.context()).tensor(); }},
      test("isnan", "Whether x is NaN", [](const Term& x) { return equal(equal(x, x), 0); }),
      test("isinf", "Whether x is infinite", [](const Term& x) { return equal(abs(x), HUGE_VAL); }),
      test("isfinite", "Whether x is neither", [](const Term& x) { return less(abs(x), HUGE_VAL); }),
      formula("log_add_exp(x1:x, x2:y)", "log(exp(x) + exp(y)), without overflow",
              [](const Term& x, const Call& call) { return log_add_exp(x, wide(call, "y")); }),
      formula("nn.selu(data:x)", "1.0507 * elu(x, 1.6733)", selu),
      formula("nn.softplus(data:x, beta=1.0, threshold=20.0)",
              "log(1 + exp(beta * x)) / beta, or x where beta * x is above the threshold", softplus),
      {{"relax ewise_fma(x1:x, x2:y, x3:z)"},
       "x * y + z",
       [](const Call& call) {
         const DType dtype = call.tensor("x").dtype();
         const auto exact = [&](std::string_view name) {
           return call.term(name).as(is_float(dtype) ? DType::F64 : dtype);
         };
         return (exact("x") * exact("y") + exact("z")).as(dtype).tensor();
       }},
      {{"relax nn.dropout(data:x, rate?)"},
       "x itself, as in inference, and a mask of ones",
       [](const Call& call) {
         const Tensor& x = call.tensor("x");
         return Value::Tuple{x, call.term(x).like(1).broadcast_to(x.shape()).tensor()};
       },
       Op::kCarries},
      {{"relax quantize(data:x, scale, zero_point, axis=-1, out_dtype:dtype='int8')"},
       "x / scale, rounded as by round if the result is an integer, plus zero_point, saturated",
       quantize},
      {{"relax dequantize(data:x, scale, zero_point, axis=-1, out_dtype:dtype='float32')"},
       "MIL's dequantize in float32, saturated",
       dequantize,
       Op::kCarries},
  };
  return with_trait(Op::kElementwise, std::move(ops));
}

}  // namespace assay
