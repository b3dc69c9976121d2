// Functions whose body is loops over buffers: TVM's prim_func.
#pragma once

#include <string>
#include <vector>

#include "ir/expr.h"

namespace assay {

struct Buffer {
  std::string name;
  DType dtype = DType::F32;
  std::vector<ExprPtr> shape;
  std::string scope = "global";
  bool is_parameter = false;
  Span span;
};

struct Stmt;
using Body = std::vector<Stmt>;

struct Stmt {
  enum class Kind : uint8_t {
    For,       // for `id` in [exprs[0], exprs[0] + exprs[1]): body
    Let,       // `id` = exprs[0], for the rest of the body that it is in
    If,        // if exprs[0]: body, else: otherwise
    Store,     // buffer `id` at `exprs` = value
    Allocate,  // buffer `id` is new and unwritten from here on
    Assert,    // exprs[0] must hold
    Block,     // names `body` in messages. Its axes are Lets, and its predicate and init are Ifs.
  };

  Kind kind = Kind::Block;
  int id = 0;
  std::vector<ExprPtr> exprs;
  ExprPtr value;
  Body body;
  Body otherwise;
  bool is_reduce_axis = false;  // Let
  std::string label;            // For: the thread that it is bound to. Block: its name. Assert: its message.
  Span span;
};

struct Kernel {
  struct Parameter {
    bool is_buffer = true;
    int id = 0;  // of a buffer or a symbol
  };

  std::string name;
  std::string symbol;  // the name that packed calls use, if it is another
  std::vector<Parameter> parameters;
  std::vector<Symbol> symbols;
  std::vector<Buffer> buffers;
  Body body;
  Span span;
};

// Calls `visit` on each statement in program order, outer ones first.
template <class Visit>
void for_each_stmt(const Body& body, const Visit& visit) {
  for (const Stmt& stmt : body) {
    visit(stmt);
    for_each_stmt(stmt.body, visit);
    for_each_stmt(stmt.otherwise, visit);
  }
}

// How a kernel's text treats a buffer.
struct BufferRole {
  bool is_written = false;
  bool is_read_first = false;  // a load of it comes before any store to it
};

std::vector<BufferRole> buffer_roles(const Kernel& kernel);

}  // namespace assay
