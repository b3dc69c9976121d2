#include "ops/engine/term.h"

#include <algorithm>
#include <map>
#include <numeric>

#include "ir/error.h"
#include "ops/engine/sweep.h"
#include "ops/numeric/rounding.h"

namespace assay {

struct Term::Node {
  enum class Kind : uint8_t { Load, Constant, Position, Apply, Check, NormalProbability };

  Kind kind = Kind::Load;
  TensorType type;
  Precision precision = Precision::Declared;
  Tensor tensor;      // Load, beyond which args[0] may give offsets
  Scalar value = {};  // Constant: itself. Position: the axis, counted from the end. Check: the extent.
  ScalarOp op = ScalarOp::Add;
  std::vector<std::shared_ptr<const Node>> args;
  int size = 1;
  bool can_fault = false;
};

namespace {

using Node = Term::Node;

constexpr int kLargestFusedTerm = 48;

struct DeferredTerm final : Deferred {
  explicit DeferredTerm(Term whole) : term(std::move(whole)) {}
  void compute(const Tensor& out) const override { term.store(out); }

  Term term;
};

// Turns a term into a formula whose dimension d is axis order[d] of `shape`.
class Compiler {
 public:
  Compiler(const Shape& shape, std::vector<size_t> order)
      : shape_(shape), order_(std::move(order)), formula_(reordered(shape)) {}

  void run(const Node& root, const Tensor& out, size_t ordered_dims, std::optional<ScalarOp> reduction) {
    int value = compile(root);
    if (const DType dtype = formula_.dtype(value); reduction && lane_of(dtype) == Lane::Float) {
      // With no float64 to keep partial results in, there is one running result.
      Term::constant(dtype, identity_of(*reduction, dtype), Precision::Declared).store(out);
      value = formula_.apply(*reduction, dtype, {formula_.load(dtype, add_slot(out), layout_of(out)), value});
      reduction.reset();
    }
    Assignment assignment{.value = value,
                          .slot = add_slot(out),
                          .layout = layout_of(out),
                          .ordered_dims = ordered_dims,
                          .reduction = reduction};
    Sweep(std::move(formula_), std::move(assignment)).run(slots_);
  }

 private:
  Shape reordered(const Shape& by_axis) const {
    Shape by_dim;
    for (const size_t axis : order_) by_dim.push_back(by_axis[axis]);
    return by_dim;
  }

  Layout layout_of(const Tensor& tensor) const {
    Strides strides(shape_.size(), 0);
    for (size_t axis = 0; axis < tensor.rank(); ++axis) {
      if (tensor.shape()[axis] != 1) strides[shape_.size() - tensor.rank() + axis] = tensor.strides()[axis];
    }
    return {tensor.offset(), reordered(strides)};
  }

  int add_slot(const Tensor& tensor) {
    const auto known = std::ranges::find(slots_, &tensor.storage());
    if (known != slots_.end()) return static_cast<int>(known - slots_.begin());
    slots_.push_back(&tensor.storage());
    return static_cast<int>(slots_.size()) - 1;
  }

  int compile(const Node& node) {
    if (const auto done = steps_.find(&node); done != steps_.end()) return done->second;
    std::vector<int> args;
    for (const auto& arg : node.args) args.push_back(compile(*arg));
    return steps_[&node] = add_step(node, std::move(args));
  }

  int add_step(const Node& node, std::vector<int> args) {
    const DType dtype = held_as(node.type.dtype, node.precision);
    switch (node.kind) {
      case Node::Kind::Constant: return formula_.constant(dtype, node.value);
      case Node::Kind::Apply: return formula_.apply(node.op, dtype, std::move(args));
      case Node::Kind::NormalProbability: return formula_.apply(simd().normal_probability, args[0]);
      case Node::Kind::Check: return formula_.checked(args[0], node.value.integer);
      case Node::Kind::Position: {
        Strides strides(shape_.size(), 0);
        strides[shape_.size() - node.value.integer] = 1;
        return formula_.index(dtype, {0, reordered(strides)});
      }
      case Node::Kind::Load: break;
    }
    node.tensor.storage().force();
    if (node.tensor.count() == 1 && args.empty()) {
      Scalar value{};
      load_lanes(node.tensor.storage(), node.tensor.offset(), 1, 1, is_float(dtype) ? Lane::Double : Lane::Integer,
                 &value);
      return formula_.constant(dtype, value);
    }
    return formula_.load(dtype, add_slot(node.tensor), layout_of(node.tensor), args.empty() ? -1 : args[0]);
  }

  const Shape& shape_;
  std::vector<size_t> order_;
  Formula formula_;
  std::vector<const Storage*> slots_;
  std::map<const Node*, int> steps_;
};

std::vector<size_t> all_axes(size_t rank) {
  std::vector<size_t> axes(rank);
  std::iota(axes.begin(), axes.end(), 0);
  return axes;
}

}  // namespace

Term::Term(Node node) {
  node.can_fault |=
      node.kind == Node::Kind::Check || (node.kind == Node::Kind::Apply && can_fault(node.op, node.type.dtype));
  for (const auto& arg : node.args) {
    node.size = std::min(node.size + arg->size, 1 << 20);
    node.can_fault |= arg->can_fault;
  }
  node_ = std::make_shared<const Node>(std::move(node));
}

Term::Term(Tensor tensor, Precision precision)
    : Term(Node{.type = tensor.type(), .precision = precision, .tensor = std::move(tensor)}) {}

Term Term::fusing(const Tensor& tensor, Precision precision) {
  if (is_fusable(tensor)) {
    const Term& pending = static_cast<const DeferredTerm*>(tensor.storage().deferred())->term;
    if (pending.node_->size <= kLargestFusedTerm && pending.precision() == precision) return pending;
  }
  return {tensor, precision};
}

Term Term::constant(DType dtype, Scalar value, Precision precision) {
  return Term(Node{.kind = Node::Kind::Constant, .type = {dtype, {}}, .precision = precision, .value = value});
}

Term Term::position(const Shape& shape, size_t axis, Precision precision) {
  Shape own(shape.size() - axis, 1);
  own[0] = shape[axis];
  if (own[0] == 1) return constant(DType::I64, Scalar::of_integer(0), precision).broadcast_to(own);
  return Term(Node{.kind = Node::Kind::Position,
                   .type = {DType::I64, own},
                   .precision = precision,
                   .value = Scalar::of_integer(std::ssize(own))});
}

Term Term::apply(ScalarOp op, std::vector<Term> args) {
  const DType dtype = args.back().dtype();
  Node node{.kind = Node::Kind::Apply,
            .type = {is_comparison(op) ? DType::Bool : dtype, {}},
            .precision = args[0].precision(),
            .op = op};
  for (size_t i = 0; i < args.size(); ++i) {
    const DType wanted = op == ScalarOp::Select && i == 0 ? DType::Bool : dtype;
    if (args[i].dtype() != wanted) {
      throw bad_input("the operands must agree in type, but {} meets {}", name_of(args[i].dtype()), name_of(wanted));
    }
    node.type.shape = broadcast_shapes(node.type.shape, args[i].shape());
  }
  if (!is_defined_on(op, dtype)) throw bad_input("{} is not defined on {}", name_of(op), name_of(dtype));
  const int64_t count = element_count(node.type.shape);
  for (Term& arg : args) {
    // An operand that is broadcast is computed once, not once for each use.
    if (!arg.node_->args.empty() && element_count(arg.shape()) < count) arg = Term(arg.tensor(), arg.precision());
    node.args.push_back(arg.node_);
  }
  return Term(std::move(node));
}

Term Term::gather(Tensor view, const Term& offsets) {
  const Term once =
      element_count(offsets.shape()) < view.count() ? Term(offsets.tensor(), offsets.precision()) : offsets;
  return Term(
      Node{.type = view.type(), .precision = offsets.precision(), .tensor = std::move(view), .args = {once.node_}});
}

DType Term::dtype() const { return node_->type.dtype; }
const Shape& Term::shape() const { return node_->type.shape; }
Precision Term::precision() const { return node_->precision; }

Term Term::like(double value) const {
  return constant(dtype(), scalar_of(held_as(dtype(), precision()), value), precision());
}

Term Term::as(DType target) const {
  if (target == dtype()) return *this;
  return Term(Node{.kind = Node::Kind::Apply,
                   .type = {target, shape()},
                   .precision = precision(),
                   .op = ScalarOp::Cast,
                   .args = {node_}});
}

Term Term::broadcast_to(const Shape& target) const {
  if (broadcast_shapes(shape(), target) != target) {
    throw bad_input("the shape {} does not broadcast to {}", to_string(shape()), to_string(target));
  }
  Node node = *node_;
  node.type.shape = target;
  return Term(std::move(node));
}

Term Term::normal_probability() const {
  return Term(
      Node{.kind = Node::Kind::NormalProbability, .type = node_->type, .precision = precision(), .args = {node_}});
}

Term Term::checked(int64_t extent) const {
  if (!is_int(dtype())) throw bad_input("indices must be integers, not {}", name_of(dtype()));
  return Term(Node{.kind = Node::Kind::Check,
                   .type = {DType::I64, shape()},
                   .precision = precision(),
                   .value = Scalar::of_integer(extent),
                   .args = {node_}});
}

Tensor Term::tensor() const {
  const TensorType held = {unpacked(held_as(dtype(), precision())), shape()};
  return {node_->type, std::make_shared<Storage>(held, std::make_shared<DeferredTerm>(*this))};
}

void Term::store(const Tensor& out) const {
  if (out.count() > 0) Compiler(out.shape(), all_axes(out.rank())).run(*node_, out, 0, std::nullopt);
}

Term Term::reduce(ScalarOp op, const std::vector<size_t>& axes) const {
  const Term wide = is_float(dtype()) ? as(DType::F64) : *this;
  TensorType type = wide.node_->type;
  for (const size_t axis : axes) type.shape[axis] = 1;
  std::vector<size_t> order = all_axes(shape().size());
  const auto reduced =
      std::ranges::stable_partition(order, [&](size_t axis) { return std::ranges::count(axes, axis) == 0; });
  const auto compute = [wide, op, order, dims = reduced.size()](const Tensor& out) {
    if (out.count() > 0) Compiler(wide.shape(), order).run(*wide.node_, out, dims, op);
  };
  return {Tensor::defer(std::move(type), precision(), compute), precision()};
}

bool Term::is_fusable(const Tensor& tensor) {
  const auto* pending = dynamic_cast<const DeferredTerm*>(tensor.storage().deferred());
  return pending && !pending->term.node_->can_fault && pending->term.shape() == tensor.shape() &&
         pending->term.dtype() == tensor.dtype() && tensor.offset() == 0 && tensor.is_row_major();
}

Tensor dense(const Tensor& tensor) {
  Storage& storage = tensor.storage();
  storage.force();
  if (storage.data() && tensor.is_row_major() && !is_packed(storage.dtype())) return tensor;
  return copied(tensor.declared_as(storage.dtype()), Precision::Declared).declared_as(tensor.dtype());
}

Tensor copied(const Tensor& tensor, Precision precision) {
  Tensor copy = Tensor::allocate(tensor.type(), precision);
  Term(tensor, precision).store(copy);
  return copy;
}

Tensor reshaped(const Tensor& tensor, const Shape& shape) {
  if (Tensor view = tensor.try_reshape(shape)) return view;
  const Term held(tensor.declared_as(tensor.storage().dtype()), Precision::Declared);
  return held.tensor().try_reshape(shape).declared_as(tensor.dtype());
}

std::vector<Scalar> elements_of(const Tensor& tensor) {
  const Tensor flat = dense(tensor);
  std::vector<Scalar> elements(flat.count());
  load_lanes(flat.storage(), flat.offset(), 1, flat.count(), is_float(flat.dtype()) ? Lane::Double : Lane::Integer,
             elements.data());
  return elements;
}

Tensor tensor_of(TensorType type, const std::vector<Scalar>& elements) {
  Tensor tensor = Tensor::allocate(std::move(type));
  for (int64_t i = 0; i < std::ssize(elements); ++i) {
    store_element(tensor.storage().dtype(), tensor.storage().data(), i, elements[i]);
  }
  return tensor;
}

}  // namespace assay
