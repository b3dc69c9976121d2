// One application of an op: its operands by name, in whatever form the dialect gave them.
#pragma once

#include "ir/graph.h"
#include "ops/engine/term.h"

namespace assay {

class Host;  // defined in ops/runtime/

struct Context {
  Precision precision = Precision::Declared;
  bool is_check = false;  // tensors may be placeholders, and state must not be changed for good
  int rank = 0;
  int ranks = 1;
  const Assumptions* assumptions = nullptr;  // read through ops/assumptions.h
  Host* host = nullptr;
  int64_t seed = 0;       // for random ops that have none
  uint64_t occasion = 0;  // differs for each step of a plan and each turn of a loop

  Context in(Precision other) const {
    Context changed = *this;
    changed.precision = other;
    return changed;
  }
};

class Call {
 public:
  // `values` are those of the node's operands, and `destination` is the type that the caller allocates, if it does.
  Call(const Node& node, std::vector<Value> values, const Context& context, std::optional<TensorType> destination = {})
      : node_(&node), values_(std::move(values)), context_(context), destination_(std::move(destination)) {}

  const Node& node() const { return *node_; }
  const Context& context() const { return context_; }
  Precision precision() const { return context_.precision; }
  std::vector<Value>& values() { return values_; }
  const std::optional<TensorType>& destination() const { return destination_; }

  bool has(std::string_view name) const { return !value(name).is_none(); }
  const Value& value(std::string_view name) const;
  const Tensor& tensor(std::string_view name) const;
  // A tuple of tensors, or one alone.
  std::vector<Tensor> tensors(std::string_view name) const;
  // For an operand that the op reads once: it is fused with the op that made it.
  Term term(std::string_view name) const { return Term::fusing(tensor(name), precision()); }
  Term term(const Tensor& tensor) const { return {tensor, precision()}; }

  // These take a literal, a tuple, a shape or a tensor.
  std::vector<int64_t> integers(std::string_view name) const;
  std::vector<int64_t> integers(std::string_view name, size_t count, int64_t absent) const;
  int64_t integer(std::string_view name) const;
  double real(std::string_view name) const;
  bool flag(std::string_view name) const { return integer(name) != 0; }
  // Distinct axes of a tensor of `rank`, in ascending order. All of them if the operand is absent.
  std::vector<size_t> axes(std::string_view name, size_t rank) const;
  const std::string& text(std::string_view name) const;
  // `absent` stands in for no operand and for TVM's "void".
  DType dtype(std::string_view name, std::optional<DType> absent = std::nullopt) const;

  Tensor defer(TensorType type, std::function<void(const Tensor& out)> compute) const {
    return Tensor::defer(std::move(type), precision(), std::move(compute));
  }

 private:
  [[noreturn]] void wrong(std::string_view name, std::string_view wanted) const;

  const Node* node_;
  std::vector<Value> values_;
  Context context_;
  std::optional<TensorType> destination_;
};

}  // namespace assay
