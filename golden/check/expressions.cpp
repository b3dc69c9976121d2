#include "golden/check/expressions.h"

#include "golden/check/damage.h"
#include "ir/error.h"
#include "ops/numeric/arithmetic.h"

namespace assay::checking {
namespace {

// Casts that pick bits out of a word, or only change how its sign is read, are meant to change the value.
bool moves_bits(const Expr& cast) {
  const Expr& operand = *cast.args[0];
  if (!is_int(cast.dtype) || !is_int(operand.dtype)) return false;
  return bits_of(cast.dtype) == bits_of(operand.dtype) || (operand.kind == Expr::Kind::Apply && is_bitwise(operand.op));
}

class ExpressionWatcher final : public tir::Watcher {
 public:
  ExpressionWatcher(const Kernel& kernel, bool is_damaged) : kernel_(kernel), is_damaged_(is_damaged) {}

  // An underflow is blamed only if nothing worse turns up.
  const std::optional<Finding>& finding() const { return finding_ ? finding_ : underflow_; }
  bool has_seen_enough() const override { return finding_.has_value(); }
  void enter(const Stmt& stmt, int64_t count) override { open_.emplace_back(&stmt, count); }
  void leave() override { open_.pop_back(); }
  void switched_to(const tir::ThreadId& thread) override { thread_ = thread; }

  void computed(const Expr& expr, Scalar a, Scalar b, Scalar result) override {
    const DType from = expr.args[0]->dtype;
    if (finding_ || expr.op == ScalarOp::Reinterpret) return;
    if (is_float(from) && is_float(expr.dtype)) return computed_real(expr, a.real, b.real, result);
    if (expr.op == ScalarOp::Cast) {
      if (cast_changes(a, from, expr.dtype) && !moves_bits(expr))
        finding_ = describe(Problem::Cast, expr, spelled(from, a), result);
    } else if (is_signed_int(expr.dtype) && expr.op <= ScalarOp::Mul) {
      const int64_t exact = integer_function(expr.op, DType::I64, a.integer, b.integer);
      if (exact != result.integer) finding_ = describe(Problem::Overflow, expr, std::to_string(exact), result);
    }
  }

 private:
  void computed_real(const Expr& expr, double a, double b, Scalar result) {
    const bool seeks_underflow = is_damaged_ && !underflow_ && std::fabs(result.real) < 1;
    if (std::isfinite(result.real) && !seeks_underflow) return;
    OperandState operands;
    operands.add(a);
    operands.add(b);
    const double exact = expr.op == ScalarOp::Cast ? a : real_function(expr.op, a, b);
    const std::optional<Problem> problem = problem_of(expr.dtype, result.real, exact, operands);
    if (!problem || (problem != Problem::Overflow && !is_damaged_)) return;
    (problem == Problem::Underflow ? underflow_ : finding_) = describe(*problem, expr, spelled(exact), result);
  }

  Finding describe(Problem problem, const Expr& expr, const std::string& before, Scalar result) const {
    std::string block;
    std::vector<std::string> loops;
    for (const auto& [stmt, count] : open_) {
      if (stmt->kind == Stmt::Kind::Block) block = fmt::format("block \"{}\" of ", stmt->label);
      if (stmt->kind == Stmt::Kind::For)
        loops.push_back(fmt::format("{} of {}", count, kernel_.symbols[stmt->id].name));
    }
    Finding finding{problem, kernel_.name,
                    fmt::format("this {} in {}{} {}", name_of(expr.op), block, kernel_.name,
                                account_of(problem, expr.dtype, before, spelled(expr.dtype, result))),
                    location_of(expr.span)};
    if (!loops.empty()) finding.notes.push_back("first in iteration " + listed(loops, SIZE_MAX));
    if (thread_) finding.notes.push_back("in the thread with " + describe_thread(*thread_));
    return finding;
  }

  const Kernel& kernel_;
  bool is_damaged_;
  std::vector<std::pair<const Stmt*, int64_t>> open_;
  std::optional<tir::ThreadId> thread_;
  std::optional<Finding> finding_;
  std::optional<Finding> underflow_;
};

}  // namespace

ExpressionSearch find_bad_expression(const tir::Launch& launch, bool is_damaged, int64_t most_stores) {
  ExpressionWatcher watcher(launch.kernel, is_damaged);
  const bool is_complete = tir::watch(launch, watcher, most_stores);
  return {watcher.finding(), is_complete};
}

}  // namespace assay::checking
