// Elementwise functions of several steps. They are evaluated in float64 and rounded once.
#include <numbers>

#include "ops/defs/families.h"

namespace assay {
namespace {

using Formula = std::function<Term(const Term& x, const Call& call)>;

Op activation(std::vector<std::string> spellings, std::string meaning, Formula formula) {
  return {std::move(spellings), std::move(meaning), [formula = std::move(formula)](const Call& call) {
            const DType dtype = real_tensor(call, "x").dtype();
            return formula(call.term("x").as(DType::F64), call).as(dtype).tensor();
          }};
}

Term alpha(const Call& call) { return number(call, "alpha"); }
Term beta(const Call& call) { return number(call, "beta"); }

Term by_channel(const Call& call, std::string_view name) {
  const Tensor& x = call.tensor("x");
  return call
      .term(spread_along(call, name, x.shape(),
                         {call.has("axis") ? axis_of(call, x.rank()) : normalize_axis(1, x.rank())}))
      .as(DType::F64);
}

Term leaky(const Term& x, const Term& slope) { return select(less(x, 0), x * slope, x); }
Term softplus(const Term& x) { return maximum(x, 0) + log1p(exp(-abs(x))); }
Term gated(const Term& x, const Term& logit) { return x / (1 + exp(-logit)); }

// 1 + tanh(u) is 2 * sigmoid(2 * u), which does not cancel for a negative x.
Term gelu_by_tanh(const Term& x) {
  constexpr double kTwiceRootOfTwoOverPi = 2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  return gated(x, x * (kTwiceRootOfTwoOverPi + x * x * (0.044715 * kTwiceRootOfTwoOverPi)));
}

Term gelu(const Term& x, const Call& call) {
  const size_t mode =
      call.has("mode") ? choice_of(call, "mode", {"EXACT", "TANH_APPROXIMATION", "SIGMOID_APPROXIMATION"}) : 0;
  if (mode == 0) return x * x.normal_probability();
  return mode == 1 ? gelu_by_tanh(x) : gated(x, 1.702 * x);
}

}  // namespace

std::vector<Op> activation_ops() {
  std::vector<Op> ops = {
      {{"mil relu(x)", "relax nn.relu(data:x)"},
       "max(x, 0)",
       [](const Call& call) { return maximum(call.term("x"), 0).tensor(); }},
      {{"mil relu6(x)", "relax nn.relu6(data:x)"},
       "min(max(x, 0), 6)",
       [](const Call& call) { return minimum(maximum(call.term("x"), 0), 6).tensor(); }},
      activation({"mil leaky_relu(x, alpha=0.01)", "relax nn.leakyrelu(data:x, alpha=0.01)"},
                 "x, or alpha * x if x is negative",
                 [](const Term& x, const Call& call) { return leaky(x, alpha(call)); }),
      activation({"mil prelu(x, alpha)", "relax nn.prelu(data:x, alpha, axis=1)"},
                 "x, or its channel's alpha * x if x is negative",
                 [](const Term& x, const Call& call) { return leaky(x, by_channel(call, "alpha")); }),
      activation({"mil clamped_relu(x, alpha, beta)"}, "min(beta, leaky_relu(x, alpha))",
                 [](const Term& x, const Call& call) { return minimum(leaky(x, alpha(call)), beta(call)); }),
      activation({"mil thresholded_relu(x, alpha=1.0)"}, "0 if x < alpha, and otherwise x",
                 [](const Term& x, const Call& call) { return select(less(x, alpha(call)), x.like(0), x); }),
      activation({"mil elu(x, alpha=1.0)"}, "x if it is positive, and otherwise alpha * (exp(x) - 1)",
                 [](const Term& x, const Call& call) {
                   return select(less(0, x), x, alpha(call) * Term::apply(ScalarOp::Expm1, {x}));
                 }),
      activation({"mil gelu(x, mode='EXACT')", "relax nn.gelu(data:x)"},
                 "x times the normal distribution's probability below x, or its approximation by tanh or sigmoid",
                 gelu),
      activation({"relax nn.gelu_tanh(data:x)"}, "gelu, approximated by tanh",
                 [](const Term& x, const Call&) { return gelu_by_tanh(x); }),
      activation({"mil silu(x)", "relax nn.silu(data:x)"}, "x * sigmoid(x)",
                 [](const Term& x, const Call&) { return gated(x, x); }),
      activation({"mil softplus(x)"}, "log(1 + exp(x))", [](const Term& x, const Call&) { return softplus(x); }),
      activation({"mil softplus_parametric(x, alpha, beta)"}, "alpha * softplus(beta * x), with each by channel",
                 [](const Term& x, const Call& call) {
                   return by_channel(call, "alpha") * softplus(by_channel(call, "beta") * x);
                 }),
      activation({"mil softsign(x)"}, "x / (1 + |x|)", [](const Term& x, const Call&) { return x / (1 + abs(x)); }),
      activation({"mil linear_activation(x, alpha, beta=0.0)"}, "alpha * x + beta",
                 [](const Term& x, const Call& call) { return alpha(call) * x + beta(call); }),
      activation({"mil sigmoid_hard(x, alpha=0.2, beta=0.5)"}, "alpha * x + beta, clipped to 0 and 1",
                 [](const Term& x, const Call& call) { return minimum(maximum(alpha(call) * x + beta(call), 0), 1); }),
      activation({"mil scaled_tanh(x, alpha=1.0, beta=1.0)"}, "alpha * tanh(beta * x)",
                 [](const Term& x, const Call& call) { return alpha(call) * tanh(beta(call) * x); }),
  };
  return with_trait(Op::kElementwise, std::move(ops));
}

}  // namespace assay
