// Reads the statements of a prim_func.
#pragma once

#include <algorithm>
#include <span>

#include "ir/graph.h"
#include "parsers/tvm/tir/buffer_reader.h"

namespace assay::tvm {

inline bool is_one_of(std::string_view name, std::initializer_list<std::string_view> names) {
  return std::ranges::find(names, name) != names.end();
}

class StatementReader {
 public:
  // `siblings` are the functions that it may call.
  StatementReader(Kernel& kernel, Module& module, std::span<const PyStatement> siblings)
      : kernel_(kernel), module_(module), siblings_(siblings), builder_(kernel), buffers_(builder_) {}

  void read(const PyStatement& definition);

 private:
  using Statements = std::span<const PyStatement>;

  struct Range {
    ExprPtr first;
    ExprPtr extent;
    ExprPtr step;  // null for 1
  };

  struct Loop {
    int symbol = -1;  // none for a while loop
    ExprPtr first;
    bool is_thread = false;
  };

  // What the statements at the top of a block declare.
  struct BlockHead {
    Body bindings;
    ExprPtr predicate;
    ExprPtr at_first_step;  // every reduce axis is at the start of its range
  };

  // statement_reader.cpp
  void guarded(const std::function<void()>& action);
  void find_mutable_names(Statements statements);
  void read_parameter(const PyStatement& parameter, size_t position);
  Body read_body(Statements statements, BlockHead* head = nullptr);
  void read_statements(Statements statements, BlockHead* head);
  void read_statement(const PyStatement& statement);
  void read_call(const Py& call);
  void read_assertion(const Py& condition, const Py& message, const Span& span);
  void read_return(const Py& value, const Span& span);
  void read_assignment(const PyStatement& statement);
  Pointer read_pointer_as(const Py& type, const Py& value);
  void read_binding(const Py& name, const Py& type, const Py& value);
  void read_with(const PyStatement& statement);

  // call_reader.cpp
  bool read_call_of_sibling(const Py& call);

  // loop_reader.cpp
  std::vector<Range> read_ranges(const Py& call);
  void read_loops(const PyStatement& statement);
  void read_loop(const Py& name, const Range& range, const std::string& thread, const Span& span,
                 const std::function<void()>& read_inside);
  void read_while(const PyStatement& statement);
  void read_jump(Stmt::Kind kind, const Span& span);
  static bool is_launch(const Py& call);
  void read_launch(const PyStatement& statement, Statements inside, BlockHead* head);
  void read_block(const PyStatement& statement);
  bool read_block_head(const PyStatement& statement, BlockHead& head);
  void read_remap(const PyStatement& statement, BlockHead& head);
  void add_axis(BlockHead& head, const Py& name, const ExprPtr& value, bool reduces, const ExprPtr& first);

  Kernel& kernel_;
  Module& module_;
  Statements siblings_;
  KernelBuilder builder_;
  BufferReader buffers_;
  std::set<std::string_view> assigned_;  // the names that are assigned to without a type
  std::vector<Loop> loops_;
  std::map<std::string, ExprPtr> launch_extents_;  // by thread tag, from the call that is being read
  int calls_ = 0;
  int call_depth_ = 0;
  int depth_ = 0;
  bool is_partial_ = false;
  bool has_launches_ = false;
};

}  // namespace assay::tvm
