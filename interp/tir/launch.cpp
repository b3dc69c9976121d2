#include "interp/tir/launch.h"

#include "ir/error.h"
#include "ops/engine/term.h"

namespace assay::tir {
namespace {

DType wide(DType dtype) { return held_as(dtype, Precision::F64); }

ExprPtr cast_to(DType dtype, ExprPtr value) {
  const Span span = value->span;
  return std::make_shared<const Expr>(
      Expr{.kind = Expr::Kind::Apply, .dtype = dtype, .op = ScalarOp::Cast, .args = {std::move(value)}, .span = span});
}

ExprPtr widen(const ExprPtr& declared) {
  Expr expr = *declared;
  for (ExprPtr& arg : expr.args) arg = widen(arg);
  if (expr.kind == Expr::Kind::Apply && expr.op == ScalarOp::Reinterpret) {
    expr.args[0] = cast_to(declared->args[0]->dtype, expr.args[0]);
    return cast_to(wide(declared->dtype), std::make_shared<const Expr>(std::move(expr)));
  }
  expr.dtype = wide(expr.dtype);
  return std::make_shared<const Expr>(std::move(expr));
}

void widen(Body& body) {
  for (Stmt& stmt : body) {
    for (ExprPtr& expr : stmt.exprs) expr = widen(expr);
    if (stmt.value) stmt.value = widen(stmt.value);
    for (BufferTile& tile : stmt.tiles) tile.first = widen(tile.first);
    widen(stmt.body);
    widen(stmt.otherwise);
  }
}

}  // namespace

Shape Launch::shape_of(const Buffer& buffer) const {
  Shape shape;
  for (const ExprPtr& size : buffer.shape) shape.push_back(symbols.evaluate(*size).integer);
  return shape;
}

Tensor Launch::start_result(size_t buffer) const {
  Tensor result = Tensor::allocate({kernel.buffers[buffer].dtype, shape_of(kernel.buffers[buffer])});
  if (given[buffer]) Term(given[buffer].declared_as(result.dtype()), Precision::Declared).store(result);
  return result;
}

std::string element_name(const std::string& tensor, const Shape& shape, int64_t element) {
  Shape index = row_major_strides(shape);
  for (size_t axis = 0; axis < index.size(); ++axis) index[axis] = element / index[axis] % shape[axis];
  return tensor + to_string(index);
}

std::string describe_thread(const ThreadId& id) {
  return fmt::format("blockIdx = ({}, {}, {}), threadIdx = ({}, {}, {})", id.block[0], id.block[1], id.block[2],
                     id.thread[0], id.thread[1], id.thread[2]);
}

Kernel widened(const Kernel& kernel) {
  Kernel copy = kernel;
  for (Symbol& symbol : copy.symbols) symbol.dtype = wide(symbol.dtype);
  for (Buffer& buffer : copy.buffers) buffer.dtype = wide(buffer.dtype);
  widen(copy.body);
  return copy;
}

}  // namespace assay::tir
