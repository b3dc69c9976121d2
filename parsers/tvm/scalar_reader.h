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
ExprPtr make_constant(DType dtype, Scalar value, const Span& span);
ExprPtr make_cast(ExprPtr value, DType dtype);
// Brings the operands to one type, by TVM's rules.
ExprPtr make_apply(ScalarOp op, std::vector<ExprPtr> args, const Span& span);

class ScalarReader {
 public:
  struct Meaning {
    bool is_buffer = false;
    int id = 0;
  };

  // A bare integer has type `integers`.
  ScalarReader(std::vector<Symbol>& symbols, const std::vector<Buffer>& buffers, DType integers)
      : symbols_(symbols), buffers_(buffers), integers_(integers) {}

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
  // The buffer and the indices of `buffer[i, j]`, as a load.
  ExprPtr read_access(const Py& py);

 private:
  ExprPtr read_name(const Py& py);
  ExprPtr read_operator(const Py& py);
  ExprPtr read_call(const Py& py);
  ExprPtr read_binary(ScalarOp op, const Py& a, const Py& b, const Span& span);
  ExprPtr read_select(const Py& condition, const Py& a, const Py& b, const Span& span);
  std::vector<ExprPtr> read_pair(const Py& a, const Py& b);

  std::vector<Symbol>& symbols_;
  const std::vector<Buffer>& buffers_;
  DType integers_;
  bool declares_names_ = false;
};

}  // namespace assay::tvm
