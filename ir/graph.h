// The op graph that both dialects are read into.
#pragma once

#include <deque>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "ir/kernel.h"
#include "ir/type.h"
#include "ir/value.h"

namespace assay {

struct Op;  // defined in ops/

// A tensor that the text mentions without giving all of it.
struct Constant {
  enum class Kind : uint8_t {
    Blob,     // in a Core ML weight file
    Omitted,  // left out of a TVM dump's metadata
    Printed,  // in a TVM dump's metadata
    Untyped,  // floating-point numbers whose type a web page removed
  };

  Kind kind = Kind::Blob;
  std::string name;
  Type type;
  std::string path;    // Blob
  int64_t offset = 0;  // Blob: of its record
  Tensor numbers;      // Printed; Untyped: in float64
  Span span;
};

// An operand as it is written.
struct Arg {
  enum class Kind : uint8_t {
    Literal,   // `value`
    Variable,  // the function's variable `id`
    Constant,  // the module's constant `id`
    Symbolic,  // `expr`
    Tuple,     // of `items`
    Shape,     // of `items`
    Item,      // element `id` of items[0]
    Function,  // the one that `value` names, with `items` as its last arguments
  };

  Kind kind = Kind::Literal;
  int id = 0;
  Value value;
  ExprPtr expr;
  std::vector<Arg> items;

  static Arg literal(Value value) { return {.kind = Kind::Literal, .value = std::move(value)}; }
  static Arg variable(int id) { return {.kind = Kind::Variable, .id = id}; }
};

struct Operand {
  std::string name;  // empty if it is given by position
  Arg arg;
};

struct Variable {
  std::string name;  // empty for a subexpression
  Type type;
  Span span;
  bool is_mutable = false;  // a call writes into it, under this name or another
};

struct Node;

struct Region {
  std::vector<int> parameters;
  std::vector<Node> nodes;
  std::vector<Arg> results;
};

struct Node {
  enum class Kind : uint8_t {
    Bind,    // names its one operand
    Op,      // applies `op`
    Call,    // of the function or kernel `callee`
    Branch,  // regions: taken if the operand is true, and if it is false
    Loop,    // regions: the condition and the body. The operand is the tuple of first values.
  };

  Kind kind = Kind::Op;
  std::string callee;      // the op or function, as the dump spells it
  const Op* op = nullptr;  // null if assay lacks it
  int opset = 0;
  std::vector<Operand> operands;
  std::vector<int> results;
  std::vector<Region> regions;
  // The callee writes into tensors of these types, which come after the operands and before `trailing`.
  std::optional<Type> destination;
  std::optional<Arg> trailing;    // a shape whose sizes are passed as scalars
  std::vector<int64_t> in_place;  // for each destination, the operand that it starts as, or -1
  // With `in_place` and no `destination`, the results only name what those operands hold after the call.
  bool is_indirect = false;  // Call: the first operand is the function
  std::string label;         // MIL's `name` attribute
  Span span;
};

// The shapes that a parameter with unknown sizes may have.
struct FlexibleShape {
  Shape usual;
  std::vector<Shape> choices;  // the i-th choices of a function's parameters go together
  Shape least;                 // by axis, if there are no choices
  Shape most;                  // likewise; negative for no limit
};

struct Function {
  std::string name;
  std::string symbol;   // the name that packed calls use, if it is another
  std::string dialect;  // "mil" or "relax", for display
  std::vector<Symbol> symbols;
  std::vector<Variable> variables;
  Region body;
  Type result_type;
  std::map<std::string, FlexibleShape> flexible_shapes;
  std::map<std::string, double> default_values;  // of optional parameters
  Span span;
};

// Something in a function that was read but cannot be run.
struct Unsupported {
  std::string function;
  std::string what;
  Span span;
};

// For meanings that changed between releases: the answer on each topic of ops/assumptions.cpp that has one.
using Assumptions = std::map<std::string, std::string, std::less<>>;

struct Module {
  std::string default_function = "main";
  std::vector<std::shared_ptr<const Source>> sources;
  std::deque<Function> functions;
  std::deque<Kernel> kernels;
  std::vector<Constant> constants;
  std::vector<Unsupported> unsupported;
  Assumptions implied;  // by spellings that only some releases print

  const Function* find_function(std::string_view name) const;
  const Kernel* find_kernel(std::string_view name) const;
};

// Calls `visit` on each node in program order, outer ones first.
template <class RegionType, class Visit>
void for_each_node(RegionType& region, const Visit& visit) {
  for (auto& node : region.nodes) {
    visit(node);
    for (auto& inner : node.regions) for_each_node(inner, visit);
  }
}

// Calls `visit` on `arg` and on everything in it.
template <class Visit>
void for_each_arg(const Arg& arg, const Visit& visit) {
  visit(arg);
  for (const Arg& item : arg.items) for_each_arg(item, visit);
}

}  // namespace assay
