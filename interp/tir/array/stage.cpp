#include "interp/tir/array/stage.h"

#include <algorithm>

#include "ops/numeric/arithmetic.h"

namespace assay::tir {
namespace {

constexpr int64_t kLargestIndexConstant = int64_t{1} << 48;
constexpr int kLargestNode = 5000;

bool is_index(const NodePtr& node) { return node->kind == Node::Kind::Index; }

NodePtr finish(Node node) {
  for (const NodePtr& arg : node.args) {
    node.can_fault |= arg->can_fault || (node.kind == Node::Kind::Load && !is_index(arg));
    node.size += arg->size;
  }
  if (node.size > kLargestNode) throw Unproven("an expression is too large");
  return std::make_shared<const Node>(std::move(node));
}

std::optional<Affine> affine_result(Space& space, ScalarOp op, const Affine& a, const Affine& b) {
  const bool by_positive = b.is_constant() && b.constant > 0;
  const bool divides = by_positive && (op == ScalarOp::FloorDiv || op == ScalarOp::FloorMod || space.range(a).low >= 0);
  const bool shifts = b.is_constant() && b.constant >= 0 && b.constant < 31;
  const auto order = [&] { return space.range(a - b); };
  switch (op) {
    case ScalarOp::Cast: return a;
    case ScalarOp::Neg: return a * -1;
    case ScalarOp::Add: return a + b;
    case ScalarOp::Sub: return a - b;
    case ScalarOp::Mul:
      if (a.is_constant() || b.is_constant()) return a.is_constant() ? b * a.constant : a * b.constant;
      break;
    case ScalarOp::Div:
    case ScalarOp::FloorDiv:
      if (divides) return space.quotient(a, b.constant);
      break;
    case ScalarOp::TruncMod:
    case ScalarOp::FloorMod:
      if (divides) return space.remainder(a, b.constant);
      break;
    case ScalarOp::ShiftLeft:
      if (shifts) return a * (int64_t{1} << b.constant);
      break;
    case ScalarOp::ShiftRight:
      if (shifts) return space.quotient(a, int64_t{1} << b.constant);
      break;
    case ScalarOp::BitAnd:
      if (by_positive && std::has_single_bit<uint64_t>(b.constant + 1)) return space.remainder(a, b.constant + 1);
      break;
    case ScalarOp::Min:
    case ScalarOp::Max:
      if (order().high <= 0 || order().low >= 0) return (order().high <= 0) == (op == ScalarOp::Min) ? a : b;
      break;
    default: break;
  }
  return std::nullopt;
}

// Whether the comparison of a and b comes out the same for every value of a - b in `gap`.
std::optional<bool> decided(ScalarOp op, Interval gap) {
  const bool at_low = compare<int64_t>(op, gap.low, 0);
  const bool at_nearest = compare<int64_t>(op, std::clamp<int64_t>(0, gap.low, gap.high), 0);
  return at_low == at_nearest && at_low == compare<int64_t>(op, gap.high, 0) ? std::optional(at_low) : std::nullopt;
}

bool is_safe(const Space& space, ScalarOp op, DType dtype, const Node& second) {
  if (!can_fault(op, dtype)) return true;
  if (second.kind != Node::Kind::Index) return false;
  const Interval span = space.range(second.form);
  return is_shift(op) ? span.low >= 0 && span.high < bits_of(dtype) : span.low > 0;
}

}  // namespace

std::optional<Scalar> Node::constant() const {
  if (kind == Kind::Constant) return value;
  return kind == Kind::Index && form.is_constant() ? std::optional(Scalar::of_integer(form.constant)) : std::nullopt;
}

std::optional<std::vector<Affine>> Node::affine_indices() const {
  if (kind != Kind::Load || !std::ranges::all_of(args, is_index)) return std::nullopt;
  std::vector<Affine> indices;
  for (const NodePtr& arg : args) indices.push_back(arg->form);
  return indices;
}

NodePtr make_constant(DType dtype, Scalar value) {
  const int64_t least = dtype == DType::U64 ? 0 : -kLargestIndexConstant;
  if (!is_float(dtype) && value.integer >= least && value.integer <= kLargestIndexConstant)
    return make_index(dtype, {value.integer});
  return finish({.dtype = dtype, .value = value});
}

NodePtr make_index(DType dtype, Affine form) {
  return finish({.kind = Node::Kind::Index, .dtype = dtype, .form = std::move(form)});
}

NodePtr make_load(DType dtype, int array, std::vector<NodePtr> indices) {
  return finish({.kind = Node::Kind::Load, .dtype = dtype, .array = array, .args = std::move(indices)});
}

NodePtr make_apply(Space& space, ScalarOp op, DType dtype, std::vector<NodePtr> args) {
  const Node& a = *args.front();
  const Node& b = *args.back();
  const auto first = a.constant();
  const auto second = b.constant();
  if (op == ScalarOp::Select && first) return args[first->integer != 0 ? 1 : 2];
  if (op == ScalarOp::Cast && a.dtype == dtype) return args[0];
  const bool safe = is_safe(space, op, dtype, b);
  if (op != ScalarOp::Select && safe) {
    if (first && second) return make_constant(dtype, apply(op, a.dtype, dtype, *first, *second));
    if (is_index(args.front()) && is_index(args.back())) {
      if (const auto truth = is_comparison(op) ? decided(op, space.range(a.form - b.form)) : std::nullopt)
        return make_index(dtype, {*truth});
      if (auto form = is_int(dtype) ? affine_result(space, op, a.form, b.form) : std::nullopt) {
        const Interval span = space.range(*form);
        const bool wraps = wrap_to(dtype, span.low) != span.low || wrap_to(dtype, span.high) != span.high ||
                           (dtype == DType::U64 && span.low < 0);
        if (!wraps) return make_index(dtype, std::move(*form));
      }
    }
  }
  return finish({.kind = Node::Kind::Apply, .dtype = dtype, .op = op, .args = std::move(args), .can_fault = !safe});
}

NodePtr rewrite(Space& space, const NodePtr& node, const std::function<NodePtr(const NodePtr&)>& replace) {
  std::vector<NodePtr> args;
  for (const NodePtr& arg : node->args) args.push_back(rewrite(space, arg, replace));
  if (args == node->args) return replace(node);
  if (node->kind == Node::Kind::Load) return replace(make_load(node->dtype, node->array, std::move(args)));
  const NodePtr rebuilt = make_apply(space, node->op, node->dtype, args);
  return std::ranges::count(args, rebuilt) > 0 || rebuilt->kind != Node::Kind::Apply ? rebuilt : replace(rebuilt);
}

NodePtr substitute(Space& space, const NodePtr& node, const Substitution& substitution) {
  return rewrite(space, node, [&](const NodePtr& part) {
    if (!is_index(part) || part->form.is_constant()) return part;
    Affine form = space.substitute(part->form, substitution);
    return form == part->form ? part : make_index(part->dtype, std::move(form));
  });
}

bool add_bounds(const Node& condition, bool truth, Bounds& bounds) {
  if (const auto known = condition.constant()) {
    if ((known->integer != 0) != truth) bounds.push_back({-1});
    return true;
  }
  if (condition.kind != Node::Kind::Apply) return false;
  const std::vector<NodePtr>& args = condition.args;
  const auto both = [&](const Node& a, bool a_truth, const Node& b) {
    const bool first = add_bounds(a, a_truth, bounds);
    return add_bounds(b, truth, bounds) && first;
  };
  if (condition.op == ScalarOp::BitNot) return add_bounds(*args[0], !truth, bounds);
  if (condition.op == (truth ? ScalarOp::BitAnd : ScalarOp::BitOr)) return both(*args[0], truth, *args[1]);
  if (condition.op == ScalarOp::Select) {  // `and` and `or`: one arm is a constant that rules itself out
    for (const size_t arm : {1, 2}) {
      const auto known = args[arm]->constant();
      if (known && (known->integer != 0) != truth) return both(*args[0], arm == 2, *args[3 - arm]);
    }
  }
  if (!is_comparison(condition.op) || !is_index(args[0]) || !is_index(args[1])) return false;
  const Affine gap = args[1]->form - args[0]->form;
  if (condition.op == ScalarOp::Less || condition.op == ScalarOp::LessEqual) {
    const Affine holds = gap + (condition.op == ScalarOp::Less ? -1 : 0);
    bounds.push_back(truth ? holds : holds * -1 + -1);
    return true;
  }
  if ((condition.op == ScalarOp::Equal) != truth) return false;
  bounds.insert(bounds.end(), {gap, gap * -1});
  return true;
}

void for_each_load(const Node& node, Bounds& facts, const std::function<void(const Node&, const Bounds&)>& visit) {
  if (node.kind == Node::Kind::Load) visit(node, facts);
  const size_t known = facts.size();
  for (size_t i = 0; i < node.args.size(); ++i) {
    if (node.is(ScalarOp::Select) && i > 0) add_bounds(*node.args[0], i == 1, facts);
    for_each_load(*node.args[i], facts, visit);
    facts.resize(known);
  }
}

void for_each_index(const Node& node, const std::function<void(const Affine&)>& visit) {
  if (node.kind == Node::Kind::Index) visit(node.form);
  for (const NodePtr& arg : node.args) for_each_index(*arg, visit);
}

bool Stage::moves_with(const Space& space, int digit) const {
  bool moves = false;
  for (const Affine& index : indices)
    space.for_each_form(index, [&](const Affine& form) { moves |= form.terms.contains(digit); });
  return moves;
}

bool Stage::reads(int other) const {
  bool found = false;
  for_each_load([&](const Node& load, const Bounds&) { found |= load.array == other; });
  return found;
}

void Stage::for_each_load(const std::function<void(const Node&, const Bounds&)>& visit) const {
  Bounds facts;
  // The condition may come before some of the bounds, so it cannot count on them.
  if (condition) tir::for_each_load(*condition, facts, visit);
  facts = bounds;
  tir::for_each_load(*value, facts, visit);
}

void Stage::for_each_form(const Space& space, const std::function<void(const Affine&)>& visit) const {
  const auto deep = [&](const Affine& form) { space.for_each_form(form, visit); };
  std::ranges::for_each(indices, deep);
  std::ranges::for_each(bounds, deep);
  for_each_index(*value, deep);
  if (condition) for_each_index(*condition, deep);
}

void Stage::replace_digit(Space& space, int digit, const Affine& form, const std::vector<int>& replacements) {
  const auto place = std::ranges::find(digits, digit);
  if (place == digits.end()) return;
  digits.insert(digits.erase(place), replacements.begin(), replacements.end());
  substitute(space, {{digit, form}});
}

void Stage::substitute(Space& space, const Substitution& substitution) {
  for (Affine& index : indices) index = space.substitute(index, substitution);
  for (Affine& bound : bounds) bound = space.substitute(bound, substitution);
  std::erase_if(bounds, [&](const Affine& bound) { return space.range(bound).low >= 0; });
  if (std::ranges::any_of(bounds, [&](const Affine& bound) { return space.range(bound).high < 0; })) bounds = {{-1}};
  value = tir::substitute(space, value, substitution);
  if (condition) condition = tir::substitute(space, condition, substitution);
}

Affine Program::address(int array, const std::vector<Affine>& indices) {
  const Strides strides = row_major_strides(arrays[array].type.shape);
  Affine sum;
  for (size_t axis = 0; axis < indices.size(); ++axis) sum = std::move(sum) + indices[axis] * strides[axis];
  const Affine cancelled = space.without_remainders(sum);
  return space.is_linear(cancelled) ? cancelled : sum;
}

}  // namespace assay::tir
