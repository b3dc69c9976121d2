// Elementwise functions of several steps. They are evaluated in float64 and rounded once.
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

}  // namespace

std::vector<Op> activation_ops() {
  std::vector<Op> ops = {
      {{"mil relu(x)", "relax nn.relu(data:x)"},
       "max(x, 0)",
       [](const Call& call) { return maximum(call.term("x"), 0).tensor(); }},
      activation({"mil silu(x)", "relax nn.silu(data:x)"}, "x * sigmoid(x)",
                 [](const Term& x, const Call&) { return x / (1 + exp(-x)); }),
      activation({"mil softplus(x)"}, "log(1 + exp(x))",
                 [](const Term& x, const Call&) { return maximum(x, 0) + log1p(exp(-abs(x))); }),
  };
  return with_trait(Op::kElementwise, std::move(ops));
}

}  // namespace assay
