// Functions whose body is loops over buffers: TVM's prim_func.
#pragma once

#include <string>
#include <vector>

#include "ir/expr.h"

namespace assay {

inline constexpr int kWarpSize = 32;
inline constexpr int kMostThreads = 4096;  // in a block

struct Buffer {
  std::string name;
  DType dtype = DType::F32;
  std::vector<ExprPtr> shape;
  std::string scope = "global";
  bool is_parameter = false;
  Span span;

  // An alias has no memory: it is a view of the buffer `owner`, perhaps under another type.
  int owner = -1;
  ExprPtr offset;                // of an alias, in its own elements. Null for none.
  std::vector<ExprPtr> strides;  // likewise. Empty for row-major.
  // The type whose bits an alias of another type sees. It stays as it is when `dtype` is widened.
  DType declared = DType::F32;
  bool is_internal = false;  // not in the text: it serves to spell out an intrinsic
};

// A matrix within a buffer of one axis.
struct BufferTile {
  ExprPtr first;  // a load of its first element
  ExprPtr row_stride;
  ExprPtr column_stride;
  int rows = 0;
  int columns = 0;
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
    Repeat,    // body, until a Break
    Break,
    Continue,
    Return,   // ends the thread, or outside any thread the kernel
    Barrier,  // the threads of a block meet. With the label "warp", those of a warp.
    InTurn,   // one thread after another runs `body`
    Tiles,    // once for each warp: tiles[0] = tiles[1], or with four tiles, tiles[1] + tiles[2] @ tiles[3]
  };

  Kind kind = Kind::Block;
  int id = 0;
  std::vector<ExprPtr> exprs;
  ExprPtr value;
  Body body;
  Body otherwise;
  std::vector<BufferTile> tiles;  // Tiles, whose `id` is the buffer of tiles[0]
  bool is_reduce_axis = false;    // Let
  std::string label;              // For: the thread that it is bound to. Block: its name. Assert: its message.
                                  // If: "init" for the T.init of a block.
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

  // Whether it has GPU semantics: each outermost loop that is bound to a thread is a launch, in which the threads of a
  // block advance together. If not, such loops are ordinary ones.
  bool is_per_thread = false;
  bool is_lowered = false;  // it has T.launch_thread, and nothing shows that TVM has yet to insert its barriers
  // If intrinsics need them, the first of six symbols that each launch sets: threadIdx.x, .y and .z, then their
  // extents.
  int thread_symbols = -1;

  int owner_of(int buffer) const { return buffers[buffer].owner < 0 ? buffer : buffers[buffer].owner; }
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

// Calls `visit` on everything that `stmt` itself evaluates.
template <class Visit>
void for_each_expr(const Stmt& stmt, const Visit& visit) {
  for (const ExprPtr& expr : stmt.exprs) for_each_expr(*expr, visit);
  if (stmt.value) for_each_expr(*stmt.value, visit);
  for (const BufferTile& tile : stmt.tiles) {
    for_each_expr(&tile == stmt.tiles.data() ? *tile.first->args[0] : *tile.first, visit);
    for_each_expr(*tile.row_stride, visit);
    for_each_expr(*tile.column_stride, visit);
  }
}

inline bool is_jump(const Stmt& stmt) {
  return stmt.kind == Stmt::Kind::Break || stmt.kind == Stmt::Kind::Continue || stmt.kind == Stmt::Kind::Return;
}

inline bool writes(const Stmt& stmt) { return stmt.kind == Stmt::Kind::Store || stmt.kind == Stmt::Kind::Tiles; }

// How a kernel's text treats a buffer, through any of its aliases.
struct BufferRole {
  bool is_written = false;
  bool is_read_first = false;  // a load of it comes before any store to it
};

std::vector<BufferRole> buffer_roles(const Kernel& kernel);

}  // namespace assay
