// Elementwise comparisons, and the ops on their results.
#include "ops/defs/families.h"

namespace assay {
namespace {

Op comparison(ScalarOp op, const std::string& name, std::string meaning, bool is_mirrored = false) {
  return {{"mil " + name + "(x, y)", "relax " + name + "(x1:x, x2:y)"}, std::move(meaning), [=](const Call& call) {
            return Term::apply(op, {call.term(is_mirrored ? "y" : "x"), call.term(is_mirrored ? "x" : "y")}).tensor();
          }};
}

Term truth(const Call& call, std::string_view name) { return call.term(name).as(DType::Bool); }

Op connective(ScalarOp op, const std::string& name, std::string meaning) {
  return {{"mil " + name + "(x, y)", "relax " + name + "(x1:x, x2:y)"}, std::move(meaning), [op](const Call& call) {
            return Term::apply(op, {truth(call, "x"), truth(call, "y")}).tensor();
          }};
}

}  // namespace

std::vector<Op> logic_ops() {
  using enum ScalarOp;
  std::vector<Op> ops = {
      comparison(Equal, "equal", "x == y"),
      comparison(NotEqual, "not_equal", "x != y"),
      comparison(Less, "less", "x < y"),
      comparison(LessEqual, "less_equal", "x <= y"),
      comparison(Less, "greater", "x > y", true),
      comparison(LessEqual, "greater_equal", "x >= y", true),
      connective(BitAnd, "logical_and", "Whether both x and y hold"),
      connective(BitOr, "logical_or", "Whether x or y holds"),
      connective(BitXor, "logical_xor", "Whether just one of x and y holds"),
      {{"mil logical_not(x)", "relax logical_not(x)"},
       "Whether x does not hold",
       [](const Call& call) { return equal(call.term("x"), 0).tensor(); }},
      {{"mil select(cond, a, b)", "relax where(condition:cond, x1:a, x2:b)"},
       "a where cond holds, and b elsewhere",
       [](const Call& call) { return select(truth(call, "cond"), call.term("a"), call.term("b")).tensor(); },
       Op::kCarries},
  };
  return with_trait(Op::kElementwise, std::move(ops));
}

}  // namespace assay
