// Compiles expressions, and the accesses in them.
#include <algorithm>
#include <utility>

#include "interp/tir/plain/compiler.h"
#include "ir/error.h"

namespace assay::tir::plain {
namespace {

bool is(const Expr& expr, ScalarOp op) { return expr.kind == Expr::Kind::Apply && expr.op == op; }

const Expr* without_widening(const ExprPtr& expr) {
  return is(*expr, ScalarOp::Cast) && widens(expr->args[0]->dtype, expr->dtype) ? without_widening(expr->args[0])
                                                                                : expr.get();
}

// One whose indices neither load nor fault, so that they can be computed early.
bool is_simple_load(const Expr* load) {
  bool is_simple = load->kind == Expr::Kind::Load;
  for_each_expr(*load, [&](const Expr& part) {
    const bool may_fault =
        part.kind == Expr::Kind::Apply && can_fault(part.op, part.dtype) && part.args[1]->kind != Expr::Kind::Constant;
    is_simple &= &part == load || (part.kind != Expr::Kind::Load && !may_fault);
  });
  return is_simple;
}

}  // namespace

// Each axis is checked, except that a flat alias may reach all the memory that it views. TVM's passes enlarge
// allocations without telling their aliases.
Instruction Compiler::access(int buffer, const std::vector<ExprPtr>& indices) {
  const Buffer& view = kernel_.buffers[buffer];
  const bool is_flat = indices.size() == 1 && view.strides.empty();
  Access& named = program_.accesses.emplace_back();
  for (size_t axis = 0; axis < indices.size(); ++axis) {
    named.indices.push_back(value(*indices[axis]));
    if (!is_flat || view.owner < 0) named.extents.push_back(size(*view.shape[axis]));
  }
  Form element = view.offset ? size(*view.offset) : Form();
  if (is_flat) element = plain::add(element, named.indices[0]);
  Form stride = constant(1);
  for (size_t axis = is_flat ? 0 : indices.size(); axis-- > 0;) {
    if (!view.strides.empty()) stride = size(*view.strides[axis]);
    element = plain::add(element, emitter_.checked(named.indices[axis], named.extents[axis], stride));
    if (view.strides.empty() && axis > 0)
      stride = emitter_.apply(ScalarOp::Mul, DType::I64, DType::I64, {stride, named.extents[axis]});
  }
  Instruction instruction{.buffer = buffer, .owner = kernel_.owner_of(buffer), .access = &named};
  // The watcher is to see each thread's access.
  instruction.varies = varies(element) || has_copies_[instruction.owner] || (is_watched_ && thread_indices_);
  emitter_.set_element(instruction, element);
  cycles_ += turns_ * kCyclesPerAccess;
  return instruction;
}

// A part of a buffer's declaration, which no watcher need see at each use.
Form Compiler::size(const Expr& expr) {
  const bool was_literal = std::exchange(is_literal_, false);
  Form form = value(expr);
  is_literal_ = was_literal;
  return form;
}

Form Compiler::value(const Expr& expr) {
  if (expr.kind == Expr::Kind::Constant) return {.constant = expr.value};
  if (expr.kind == Expr::Kind::Variable) {
    if (const auto binding = pending_.find(expr.id); binding != pending_.end() && binding->second)
      return value(*binding->second);
    if (const auto& known = variables_[expr.id]; known && !pending_.contains(expr.id)) return *known;
    const std::string& name = kernel_.symbols[expr.id].name;
    if (pending_.contains(expr.id))
      throw bad_input("the size of a launch cannot depend on `{}`, which changes within it", name).at(expr.span);
    throw bad_input("no argument of {} gives `{}` a value", kernel_.name, name).at(expr.span);
  }
  if (expr.kind == Expr::Kind::Load) {
    Instruction instruction = access(expr.id, expr.args);
    const Atom loaded = emitter_.new_atom(instruction.varies, true, range_of(expr.dtype));
    instruction.out = loaded.where;
    instruction.expr = &expr;
    instruction.run = load(program_.layouts[instruction.owner].held, instruction.varies, is_watched_);
    emitter_.emit(std::move(instruction));
    return form_of(loaded);
  }
  if (expr.op == ScalarOp::Select) return selection(expr);
  if (const std::optional<Form> sum = is_literal_ ? std::nullopt : fused_sum(expr)) return *sum;
  return operation(expr);
}

// `c + a * b` on three loads, where kernels spend their time, gets one instruction that tries a shortcut first.
std::optional<Form> Compiler::fused_sum(const Expr& expr) {
  if (!is(expr, ScalarOp::Add) || !is(*without_widening(expr.args[1]), ScalarOp::Mul)) return std::nullopt;
  const Expr& product = *without_widening(expr.args[1]);
  const std::array loads = {expr.args[0].get(), without_widening(product.args[0]), without_widening(product.args[1])};
  if (!sum_of_product(product.dtype, expr.dtype, false) || !std::ranges::all_of(loads, is_simple_load))
    return std::nullopt;
  for (const Expr* each : loads) access(each->id, each->args);  // their index arithmetic comes first
  Form sum;
  Code steps = nested([&] { sum = operation(expr); });
  constexpr size_t kSteps = 5;
  const Handler shortcut = steps.size() == kSteps ? sum_of_product(product.dtype, expr.dtype, varies(sum)) : nullptr;
  sum.terms[0].atom.level = emitter_.level();
  emitter_.emit(
      {.run = shortcut ? shortcut : simple_branch, .a = emitter_.register_of(constant(1)), .body = std::move(steps)});
  return sum;
}

Form Compiler::operation(const Expr& expr) {
  std::vector<Form> args;
  for (const ExprPtr& arg : expr.args) args.push_back(value(*arg));
  if (expr.op == ScalarOp::RoundAway && is_float(expr.dtype) && !launch_.rounding) {
    const Register operand = emitter_.register_of(args[0]);
    const Atom rounded = emitter_.new_atom(operand.step != 0, true);
    emitter_.emit(
        {.run = round_either_way, .out = rounded.where, .a = operand, .varies = operand.step != 0, .expr = &expr});
    return form_of(rounded);
  }
  return emitter_.apply(expr.op == ScalarOp::RoundAway ? launch_.rounding.value_or(expr.op) : expr.op,
                        expr.args[0]->dtype, expr.dtype, args, &expr, is_literal_);
}

Form Compiler::selection(const Expr& expr) {
  const Form condition = value(*expr.args[0]);
  if (condition.is_constant()) return value(*expr.args[condition.constant.integer != 0 ? 1 : 2]);
  Instruction instruction{
      .run = varies(condition) ? branch : simple_branch, .a = emitter_.register_of(condition), .expr = &expr};
  std::array<Atom, 2> arms;
  std::array<Form, 2> values;
  const auto arm = [&](size_t which) {
    return nested([&] {
      values.at(which) = value(*expr.args[1 + which]);
      arms.at(which) = emitter_.atom_of(values.at(which));
    });
  };
  instruction.body = arm(0);
  instruction.otherwise = arm(1);
  // Arms that need no instruction here can neither load nor fault.
  if (instruction.body.empty() && instruction.otherwise.empty())
    return emitter_.apply(ScalarOp::Select, expr.dtype, expr.dtype, {condition, values[0], values[1]});
  const bool each = varies(condition) || arms[0].where.step != 0 || arms[1].where.step != 0;
  const Atom result = emitter_.new_atom(each, true, range_of(expr.dtype));
  instruction.out = result.where;
  instruction.body.push_back({.run = move(each), .out = result.where, .a = arms[0].where});
  instruction.otherwise.push_back({.run = move(each), .out = result.where, .a = arms[1].where});
  emitter_.emit(std::move(instruction));
  return form_of(result);
}

}  // namespace assay::tir::plain
