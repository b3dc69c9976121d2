#include "ir/kernel.h"

namespace assay {

std::vector<BufferRole> buffer_roles(const Kernel& kernel) {
  std::vector<BufferRole> roles(kernel.buffers.size());
  for_each_stmt(kernel.body, [&](const Stmt& stmt) {
    for_each_expr(stmt, [&](const Expr& expr) {
      if (expr.kind != Expr::Kind::Load) return;
      BufferRole& role = roles[kernel.owner_of(expr.id)];
      role.is_read_first |= !role.is_written;
    });
    if (writes(stmt)) roles[kernel.owner_of(stmt.id)].is_written = true;
  });
  return roles;
}

}  // namespace assay
