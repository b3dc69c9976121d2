#include "ir/kernel.h"

namespace assay {

std::vector<BufferRole> buffer_roles(const Kernel& kernel) {
  std::vector<BufferRole> roles(kernel.buffers.size());
  const auto note_load = [&](const Expr& expr) {
    if (expr.kind == Expr::Kind::Load && !roles[expr.id].is_written) roles[expr.id].is_read_first = true;
  };
  for_each_stmt(kernel.body, [&](const Stmt& stmt) {
    for (const ExprPtr& expr : stmt.exprs) for_each_expr(*expr, note_load);
    if (stmt.kind != Stmt::Kind::Store) return;
    for_each_expr(*stmt.value, note_load);
    roles[stmt.id].is_written = true;
  });
  return roles;
}

}  // namespace assay
