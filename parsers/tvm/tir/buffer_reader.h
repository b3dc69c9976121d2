// Reads the declarations of buffers: parameters, allocations, aliases and regions.
#pragma once

#include "parsers/tvm/tir/kernel_builder.h"

namespace assay::tvm {

class BufferReader {
 public:
  explicit BufferReader(KernelBuilder& builder) : builder_(builder), kernel_(builder.kernel) {}

  // `T.Buffer(...)` in the signature.
  void read_parameter(const Py& name, const Py& call, size_t position);
  // `name = call`. False if that declares no buffer.
  bool read_declaration(const Py& name, const Py& call);
  // A mutable scalar.
  void declare_variable(const Py& name, VectorType type, const std::string& scope);

 private:
  View read_type(const Py& call, size_t first);
  void match_parameter(const Py& name, const Py& call, size_t first, size_t position);
  void match_region(const Py& name, const Py& call);
  void declare(const Py& name, const Py& call, const std::string& scope);
  void redeclare(const Py& name, const Py& call);
  void add_alias(const Py& name, View view, std::vector<ExprPtr> strides);
  void allocate_constant(const Py& name, const Py& call);
  void allocate(const Py& name, View& view, const std::string& scope);
  int add_buffer(const Py& name, const View& view, Buffer buffer);
  void match(const Py& py, const Ex& value);
  bool is_open(const Py& py) const;

  KernelBuilder& builder_;
  Kernel& kernel_;
};

}  // namespace assay::tvm
