// Operators for writing an intrinsic out as the expressions that it stands for.
#pragma once

#include "parsers/tvm/scalar_reader.h"

namespace assay::tvm {

// An expression. Each result points at the text that its operands came from.
class Ex {
 public:
  Ex(ExprPtr expr) : expr_(std::move(expr)) {}
  Ex(int value) : expr_(make_constant(DType::I32, Scalar::of_integer(value), {})) {}

  operator const ExprPtr&() const { return expr_; }
  const Expr* operator->() const { return expr_.get(); }
  Ex as(DType dtype) const { return make_cast(expr_, dtype); }

 private:
  ExprPtr expr_;
};

inline Ex applied(ScalarOp op, const Ex& a) { return make_apply(op, {a}, a->span); }
inline Ex applied(ScalarOp op, const Ex& a, const Ex& b) { return make_apply(op, {a, b}, a->span ? a->span : b->span); }
inline Ex select(const Ex& condition, const Ex& a, const Ex& b) {
  return make_apply(ScalarOp::Select, {condition, a, b}, condition->span);
}
inline Ex truth(bool value) { return make_constant(DType::Bool, Scalar::of_integer(value), {}); }

inline Ex operator+(const Ex& a, const Ex& b) { return applied(ScalarOp::Add, a, b); }
inline Ex operator-(const Ex& a, const Ex& b) { return applied(ScalarOp::Sub, a, b); }
inline Ex operator*(const Ex& a, const Ex& b) { return applied(ScalarOp::Mul, a, b); }
inline Ex operator/(const Ex& a, const Ex& b) { return applied(ScalarOp::FloorDiv, a, b); }
inline Ex operator%(const Ex& a, const Ex& b) { return applied(ScalarOp::FloorMod, a, b); }
inline Ex operator<<(const Ex& a, const Ex& b) { return applied(ScalarOp::ShiftLeft, a, b.as(a->dtype)); }
inline Ex operator>>(const Ex& a, const Ex& b) { return applied(ScalarOp::ShiftRight, a, b.as(a->dtype)); }
inline Ex operator|(const Ex& a, const Ex& b) { return applied(ScalarOp::BitOr, a, b); }
inline Ex operator<(const Ex& a, const Ex& b) { return applied(ScalarOp::Less, a, b); }
inline Ex operator<=(const Ex& a, const Ex& b) { return applied(ScalarOp::LessEqual, a, b); }
inline Ex equal(const Ex& a, const Ex& b) { return applied(ScalarOp::Equal, a, b); }
inline Ex both(const Ex& a, const Ex& b) { return select(a, b, truth(false)); }

}  // namespace assay::tvm
