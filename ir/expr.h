// Scalar expressions: symbolic dimensions, and the arithmetic in loop bodies.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "ir/scalar.h"
#include "ir/source.h"

namespace assay {

struct Expr;
using ExprPtr = std::shared_ptr<const Expr>;

// The operands of an operation agree in type: the parser inserts the casts that the text leaves out.
struct Expr {
  enum class Kind : uint8_t { Constant, Variable, Load, Apply };

  Kind kind = Kind::Constant;
  DType dtype = DType::I64;
  ScalarOp op = ScalarOp::Add;  // Apply. Select evaluates only the arm that it takes.
  int id = 0;                   // Variable and Load: an index into the function's symbols or buffers
  Scalar value = {};            // Constant, already rounded to `dtype`
  std::vector<ExprPtr> args;    // Apply: the operands. Load: an index for each axis.
  Span span;
};

// A scalar variable of a function: a symbolic dimension, a scalar parameter, or a loop or block variable.
struct Symbol {
  std::string name;
  DType dtype = DType::I64;
};

std::string to_string(const Expr& expr, const std::vector<Symbol>& symbols);

// Calls `visit` on `expr` and on everything in it.
template <class Visit>
void for_each_expr(const Expr& expr, const Visit& visit) {
  visit(expr);
  for (const ExprPtr& arg : expr.args) for_each_expr(*arg, visit);
}

}  // namespace assay
