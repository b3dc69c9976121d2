// Gives meaning to TVMScript's scalar expressions, in loop bodies and in symbolic shapes.
#pragma once

#include "ir/kernel.h"
#include "parsers/nesting.h"
#include "parsers/tvm/syntax.h"

namespace assay::tvm {

// Thrown for valid TVMScript that assay cannot run. The rest of the dump is still read.
struct NotSupported : std::exception {
  NotSupported(std::string feature, const Span& where) : what_is(std::move(feature)), span(where) {}
  std::string what_is;
  Span span;
};

DType read_dtype(const Py& string);
// The ScalarOp that an operator or intrinsic stands for, and whether it takes its operands the other way round.
struct Spelling {
  ScalarOp op;
  bool swaps = false;
};
std::optional<Spelling> find_spelling(std::string_view name);

ExprPtr make_constant(DType dtype, Scalar value, const Span& span);
ExprPtr make_cast(ExprPtr value, DType dtype);
ExprPtr make_reinterpret(ExprPtr value, DType dtype);
// Brings the operands to one type, by TVM's rules.
ExprPtr make_apply(ScalarOp op, std::vector<ExprPtr> args, const Span& span);

class ScalarReader {
 public:
  struct Meaning {
    bool is_entity = false;  // not a symbol, but something that only a kernel has, such as a buffer
    int id = 0;
  };

  // A bare integer has type `integers`.
  ScalarReader(std::vector<Symbol>& symbols, DType integers) : symbols_(symbols), integers_(integers) {}
  ScalarReader(const ScalarReader&) = delete;
  ScalarReader& operator=(const ScalarReader&) = delete;
  virtual ~ScalarReader() = default;

  Scopes<Meaning> names;

  int declare(std::string_view name, DType dtype);
  // Declares the variables of `n = T.int64()` or `n, m = T.int32(), T.int32()`. False for any other statement.
  bool read_declaration(const PyStatement& statement);
  ExprPtr variable(int id, const Span& span) const;
  ExprPtr read(const Py& py);
  // A bare number takes the type `dtype`; anything else is cast to it.
  ExprPtr read_as(const Py& py, DType dtype);
  ExprPtr read_integer(const Py& py);
  // A size. In a quoted one, a name that is new declares a symbol.
  ExprPtr read_size(const Py& py);
  ExprPtr read_binary(Spelling spelling, const Py& a, const Py& b, const Span& span);
  ExprPtr read_select(const Py& condition, const Py& a, const Py& b, const Span& span);
  // `a and b`, or with `is_or`, `a or b`.
  ExprPtr read_connective(bool is_or, const Py& a, const Py& b, const Span& span);
  // Whether what is being read is evaluated only under a condition within its expression.
  bool is_in_arm() const { return arm_depth_ > 0; }

 protected:
  // A subscript, or a name that is or starts with that of an entity.
  virtual ExprPtr read_entity(const Py& py);

 private:
  ExprPtr read_name(const Py& py);
  ExprPtr read_operator(const Py& py);
  ExprPtr read_call(const Py& py);
  std::vector<ExprPtr> read_pair(const Py& a, const Py& b);

  std::vector<Symbol>& symbols_;
  DType integers_;
  bool declares_names_ = false;
  int arm_depth_ = 0;
};

}  // namespace assay::tvm
