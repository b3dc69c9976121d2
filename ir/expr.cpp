#include "ir/expr.h"

#include "ir/error.h"

namespace assay {
namespace {

std::string_view infix(ScalarOp op) {
  switch (op) {
    case ScalarOp::Add: return "+";
    case ScalarOp::Sub: return "-";
    case ScalarOp::Mul: return "*";
    case ScalarOp::FloorDiv: return "//";
    case ScalarOp::FloorMod: return "%";
    default: return "";
  }
}

bool is_infix(const Expr& expr) { return expr.kind == Expr::Kind::Apply && !infix(expr.op).empty(); }

}  // namespace

std::string to_string(const Expr& expr, const std::vector<Symbol>& symbols) {
  if (expr.kind == Expr::Kind::Constant) {
    return is_float(expr.dtype) ? fmt::format("{}", expr.value.real) : std::to_string(expr.value.integer);
  }
  if (expr.kind == Expr::Kind::Variable) return symbols[expr.id].name;
  if (expr.kind == Expr::Kind::Load) return std::string(expr.span.text());
  if (expr.op == ScalarOp::Cast) return to_string(*expr.args[0], symbols);

  std::vector<std::string> args;
  for (const ExprPtr& arg : expr.args) {
    const std::string text = to_string(*arg, symbols);
    args.push_back(is_infix(expr) && is_infix(*arg) ? "(" + text + ")" : text);
  }
  if (is_infix(expr)) return fmt::format("{} {} {}", args[0], infix(expr.op), args[1]);
  return fmt::format("T.{}({})", name_of(expr.op), listed(args));
}

}  // namespace assay
