// A stage is one store of a kernel together with the loops and conditions around it, for given sizes.
#pragma once

#include <functional>
#include <memory>

#include "interp/tir/array/affine.h"
#include "ir/scalar.h"
#include "ir/tensor.h"

namespace assay::tir {

struct Node;
using NodePtr = std::shared_ptr<const Node>;

// A scalar expression over digits.
struct Node {
  enum class Kind : uint8_t { Constant, Index, Load, Apply };

  Kind kind = Kind::Constant;
  DType dtype = DType::I64;
  Scalar value = {};            // Constant. Small integers are Index nodes.
  Affine form;                  // Index
  int array = 0;                // Load
  ScalarOp op = ScalarOp::Add;  // Apply
  std::vector<NodePtr> args;    // Apply: the operands. Load: the indices.
  bool can_fault = false;       // somewhere in it is a check that only the data can pass
  int size = 1;

  bool is(ScalarOp wanted) const { return kind == Kind::Apply && op == wanted; }
  std::optional<Scalar> constant() const;
  // The indices of a load, if none depends on data.
  std::optional<std::vector<Affine>> affine_indices() const;
};

// These fold what they can.
NodePtr make_constant(DType dtype, Scalar value);
NodePtr make_index(DType dtype, Affine form);
NodePtr make_load(DType dtype, int array, std::vector<NodePtr> indices);
NodePtr make_apply(Space& space, ScalarOp op, DType dtype, std::vector<NodePtr> args);

// Rebuilds `node` from the leaves up. `replace` sees each rebuilt part, and returns it or what is to stand for it.
NodePtr rewrite(Space& space, const NodePtr& node, const std::function<NodePtr(const NodePtr&)>& replace);
NodePtr substitute(Space& space, const NodePtr& node, const Substitution& substitution);
// Adds the bounds that follow from `condition` being `truth`. Returns whether they say all that it does.
bool add_bounds(const Node& condition, bool truth, Bounds& bounds);
// Calls `visit(load, facts)` on each load, with the bounds that hold wherever its value is used.
void for_each_load(const Node& node, Bounds& facts, const std::function<void(const Node&, const Bounds&)>& visit);
void for_each_index(const Node& node, const std::function<void(const Affine&)>& visit);

struct Stage {
  std::vector<int> loops;   // around it, outermost first
  std::vector<int> digits;  // in the order in which they count, slowest first
  Bounds bounds;
  NodePtr condition;  // what the bounds cannot say, or null
  int array = 0;
  std::vector<Affine> indices;
  NodePtr value;

  bool can_fault() const { return value->can_fault || (condition && condition->can_fault); }
  bool is_dead() const { return !bounds.empty() && bounds[0].is_constant(); }
  bool moves_with(const Space& space, int digit) const;  // the store does
  bool reads(int other) const;
  void for_each_load(const std::function<void(const Node&, const Bounds&)>& visit) const;
  // Every affine form in it, dividends included.
  void for_each_form(const Space& space, const std::function<void(const Affine&)>& visit) const;
  // Puts `form`, over the digits `replacements`, in place of `digit`, if the stage has it.
  void replace_digit(Space& space, int digit, const Affine& form, const std::vector<int>& replacements);
  void substitute(Space& space, const Substitution& substitution);
};

// A buffer, with a leading axis for each loop that it is allocated in.
struct Array {
  TensorType type;
  DType stored = DType::F32;  // of its given contents, which may be narrower
  bool is_given = false;
  bool is_result = false;
};

struct Program {
  Space space;
  std::vector<Array> arrays;  // the kernel's buffers, then any that planning adds
  std::vector<Stage> stages;  // in program order

  // The element's number in row-major order.
  Affine address(int array, const std::vector<Affine>& indices);
};

}  // namespace assay::tir
