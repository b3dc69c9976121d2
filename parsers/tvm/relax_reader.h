// Reads a Relax function into a graph: statements in relax_reader.cpp, calls in relax_calls.cpp, and types and
// operands in relax_operands.cpp.
#pragma once

#include "parsers/tvm/module.h"
#include "parsers/tvm/scalar_reader.h"

namespace assay::tvm {

class FunctionReader {
 public:
  FunctionReader(Function& function, const ModuleScope& scope, Module& module)
      : function_(function), scope_(scope), module_(module), scalars_(function.symbols, DType::I64) {}

  void read(const PyStatement& definition);

 private:
  static constexpr size_t kKeyword = Py::kByKeywordOnly;

  // Statements
  int declare(const Py& name, Type type);
  void read_statements(const std::vector<PyStatement>& statements, Region& region);
  void read_statement(const PyStatement& statement, Region& region);
  void read_branch(const PyStatement& statement, Region& region);
  void read_nested(const PyStatement& definition, Region& region);
  void read_binding(const Py& target, const Py& annotation, const Py& value, const Span& span, Region& region);

  // Calls
  void read_call(const Py& call, Node& node, Type& type, Region& region);
  void read_destination_call(const Py& call, Node& node, Region& region);
  void read_packed_call(const Py& call, Node& node, Region& region);
  void set_callee(const Py& py, Node& node);
  void add_operands(const Py& call, size_t first, Node& node, Region& region);
  void add_elements(Arg tuple, Node& node) const;
  void read_in_place(const Py& indices, Node& node);
  std::string global_name(const Py& py) const;

  // Types and operands
  Type read_type(const Py& py);
  Dim read_dim(const Py& py);
  std::optional<std::vector<Dim>> read_dims(const Py& sizes, const Py& rank);
  ExprPtr read_scalar(const Py& py);
  const int* variable_named(const Py& py) const { return py.kind == Py::Kind::Name ? names_.find(py.text) : nullptr; }
  static bool is_literal(const Py& call);
  Arg read_arg(const Py& py, Region& region);
  Arg read_items(Arg::Kind kind, const std::vector<Py>& items, size_t first, Region& region);
  Arg read_subscript(const Py& py, Region& region);
  Arg read_metadata_entry(const Py& py, int64_t index);
  Tensor read_constant(const Py& call);
  void read_elements(const Py& py, const TensorType& type, size_t axis, std::vector<Scalar>& elements);

  Function& function_;
  const ModuleScope& scope_;
  Module& module_;
  ScalarReader scalars_;
  Scopes<int> names_;
  std::string_view prefix_ = "R";  // of Relax's own names, which the printer lets users choose
  // For a nested function: the variables around it that it names. They become its last parameters.
  std::vector<std::pair<Py, Type>> captured_;
  bool is_nested_ = false;
};

}  // namespace assay::tvm
