#include "interp/tir/plain/compiler.h"

#include <algorithm>
#include <utility>

#include "ir/error.h"

namespace assay::tir::plain {
namespace {

constexpr double kCyclesPerAccess = 15;
constexpr double kUsualTurns = 16;  // of a loop whose length depends on data

bool is(const Expr& expr, ScalarOp op) { return expr.kind == Expr::Kind::Apply && expr.op == op; }

const Expr& without_widening(const Expr& expr) {
  return is(expr, ScalarOp::Cast) && widens(expr.args[0]->dtype, expr.dtype) ? without_widening(*expr.args[0]) : expr;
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

bool has_jumps(const Body& body) {
  bool has_some = false;
  for_each_stmt(body, [&](const Stmt& stmt) { has_some |= is_jump(stmt); });
  return has_some;
}

}  // namespace

Compiler::Compiler(const Launch& launch, bool is_watched, Program& program)
    : launch_(launch),
      kernel_(launch.kernel),
      program_(program),
      emitter_(program),
      is_watched_(is_watched),
      is_literal_(is_watched),
      variables_(kernel_.symbols.size()),
      allocations_(kernel_.buffers.size()),
      has_copies_(kernel_.buffers.size()),
      reduced_(reduced_axes(kernel_)) {
  if (!is_watched) fetches_ = find_fetches(kernel_);
  for (size_t id = 0; id < variables_.size(); ++id) {
    if (const auto& given = launch.symbols[id]) variables_[id] = Form{.constant = *given};
  }
  for (int i = 0; i < 6 && kernel_.thread_symbols >= 0; ++i)
    variables_[kernel_.thread_symbols + i] = constant(i < 3 ? 0 : 1);
}

void compile(const Launch& launch, bool is_watched, Program& program) {
  program.layouts = layouts_of(launch);
  program.code = Compiler(launch, is_watched, program).compile(launch.kernel.body);
}

Code Compiler::compile(const Body& body) {
  add(body);
  return emitter_.close_scope();
}

Code Compiler::nested(const std::function<void()>& add_inside) {
  emitter_.open_scope();
  add_inside();
  return emitter_.close_scope();
}

void Compiler::within(const Stmt& stmt, Form variable, const std::function<void()>& add_inside) {
  if (stmt.kind == Stmt::Kind::For) variables_[stmt.id] = variable;
  const Place* outer = emitter_.place;
  emitter_.place = &program_.places.emplace_back(Place{outer, &stmt, std::move(variable)});
  add_inside();
  emitter_.place = outer;
}

void Compiler::add(const Body& body) {
  const int32_t start = emitter_.transient_mark();
  for (const Stmt& stmt : body) {
    const int32_t mark = emitter_.transient_mark();
    add(stmt);
    if (stmt.kind != Stmt::Kind::Let) emitter_.release(mark);
  }
  emitter_.release(start);
}

void Compiler::add(const Stmt& stmt) {
  switch (stmt.kind) {
    case Stmt::Kind::Let: variables_[stmt.id] = Emitter::kept(value(*stmt.exprs[0])); return;
    case Stmt::Kind::If: return add_branch(stmt, value(*stmt.exprs[0]), [&] { add(stmt.body); }, stmt.otherwise);
    case Stmt::Kind::Block: return add_block(stmt);
    case Stmt::Kind::Allocate: return add_allocation(stmt);
    case Stmt::Kind::Tiles: return add_tiles(stmt);
    case Stmt::Kind::InTurn: return add_in_turn(stmt, 0, [&] { add(stmt.body); });
    case Stmt::Kind::For:
    case Stmt::Kind::Repeat:
      if (const auto axis = launch_axis(stmt)) return thread_indices_ ? add_thread_loop(stmt, *axis) : add_launch(stmt);
      return fetches_.contains(&stmt) ? add_fetch(stmt) : add_loop(stmt);
    case Stmt::Kind::Store: {
      const Register stored = emitter_.register_of(value(*stmt.value));
      Instruction instruction = access(stmt.id, stmt.exprs);
      instruction.c = stored;
      instruction.varies |= stored.step != 0;
      instruction.stmt = &stmt;
      instruction.run = store(program_.layouts[instruction.owner].held, instruction.varies, is_watched_);
      return emitter_.emit(std::move(instruction));
    }
    case Stmt::Kind::Assert: {
      const Form holds = value(*stmt.exprs[0]);
      if (holds.is_constant() && holds.constant.integer != 0) return;
      return emitter_.emit(
          {.run = check_assertion, .a = emitter_.register_of(holds), .varies = varies(holds), .stmt = &stmt});
    }
    case Stmt::Kind::Barrier:
      if (thread_indices_) emitter_.emit({.run = meet_at_barrier, .varies = true, .stmt = &stmt});
      return;
    default: ++jumps_; return emitter_.emit({.run = jump, .stmt = &stmt});
  }
}

void Compiler::add_branch(const Stmt& stmt, const Form& condition, const std::function<void()>& taken,
                          const Body& otherwise) {
  if (condition.is_constant()) return condition.constant.integer != 0 ? taken() : add(otherwise);
  const int jumps_before = jumps_;
  Instruction instruction{
      .run = varies(condition) ? branch : simple_branch, .a = emitter_.register_of(condition), .stmt = &stmt};
  instruction.body = nested(taken);
  instruction.otherwise = nested([&] { add(otherwise); });
  instruction.has_jumps = jumps_ != jumps_before;
  emitter_.emit(std::move(instruction));
}

void Compiler::add_loop(const Stmt& stmt) {
  const bool is_while = stmt.kind == Stmt::Kind::Repeat;
  const bool jumps = has_jumps(stmt.body);
  const Form first = is_while ? Form() : Emitter::kept(value(*stmt.exprs[0]));
  Form extent = is_while ? Form() : value(*stmt.exprs[1]);
  if (launch_.is_first_block_only && stmt.label.starts_with("blockIdx"))
    extent = emitter_.apply(ScalarOp::Min, DType::I64, DType::I64, {extent, constant(1)});
  if (!is_while && !is_watched_ && !jumps && first.is_constant() && extent.is_constant() &&
      extent.constant.integer <= 1) {
    if (extent.constant.integer == 1) within(stmt, first, [&] { add(stmt.body); });
    return;
  }
  const bool is_simple = !is_while && !jumps && !varies(first) && !varies(extent);
  const bool is_shared =
      is_simple && !thread_indices_ && !is_in_shared_loop_ && !(kernel_.is_per_thread && has_threads(stmt.body));
  const double turns = !is_while && extent.is_constant() ? static_cast<double>(extent.constant.integer) : kUsualTurns;
  const double cycles_before = cycles_;
  const double outer_turns = std::exchange(turns_, is_shared ? 1 : turns_ * turns);
  Instruction instruction{.run = is_simple ? simple_loop : loop,
                          .a = emitter_.register_of(first),
                          .b = emitter_.register_of(extent),
                          .stmt = &stmt};
  is_in_shared_loop_ |= is_shared;
  instruction.body = nested([&] {
    const Atom count = emitter_.new_atom(false, false, {0, std::max<__int128>(range_of(extent).high - 1, 0)});
    instruction.out = count.where;
    counts_[&stmt] = form_of(count);
    within(stmt, plain::add(first, form_of(count)), [&] { add(stmt.body); });
  });
  turns_ = outer_turns;
  if (is_shared) {
    instruction.details = &describe_work(stmt, cycles_before);
    is_in_shared_loop_ = false;
  }
  emitter_.emit(std::move(instruction));
}

void Compiler::add_fetch(const Stmt& stmt) {
  const Fetch& fetch = fetches_.at(&stmt);
  Form repeats;
  for (const Stmt* outer : fetch.loops) repeats = plain::add(repeats, counts_[outer]);
  const Register is_repeat = emitter_.register_of(repeats);
  Code body = nested([&] { add_loop(stmt); });
  emitter_.emit({.run = fetch_unless_done, .a = is_repeat, .owner = fetch.buffer, .body = std::move(body)});
}

Details& Compiler::describe_work(const Stmt& stmt, double cycles_before) {
  std::set<int> written;
  std::set<int> allocated;
  for_each_stmt(stmt.body, [&](const Stmt& inner) {
    if (inner.kind == Stmt::Kind::Allocate) allocated.insert(inner.id);
    if (!writes(inner)) return;
    const int owner = kernel_.owner_of(inner.id);
    if (!allocated.contains(owner)) written.insert(owner);
  });
  return program_.details.emplace_back(
      Details{.written = {written.begin(), written.end()}, .cycles = cycles_ - cycles_before});
}

void Compiler::add_allocation(const Stmt& stmt) {
  const Buffer& buffer = kernel_.buffers[stmt.id];
  Details& details = program_.details.emplace_back();
  for (const ExprPtr& extent : buffer.shape) {
    details.operands.push_back(emitter_.register_of(size(*extent)));
    if (details.operands.back().step != 0)
      throw bad_input("assay cannot run a buffer whose size differs by thread").at(extent->span);
  }
  allocations_[stmt.id] = &stmt;
  has_copies_[stmt.id] = thread_indices_ && holder_of(buffer) != Holder::Block;
  emitter_.emit(
      {.run = allocate, .varies = thread_indices_.has_value(), .buffer = stmt.id, .stmt = &stmt, .details = &details});
}

void Compiler::add_tiles(const Stmt& stmt) {
  Details& details = program_.details.emplace_back();
  for (const BufferTile& tile : stmt.tiles) {
    for (const ExprPtr& expr : {tile.first->args[0], tile.row_stride, tile.column_stride})
      details.operands.push_back(emitter_.register_of(value(*expr)));
    cycles_ += turns_ * kCyclesPerAccess * tile.rows * tile.columns / (thread_indices_ ? kWarpSize : 1);
  }
  emitter_.emit({.run = run_tiles,
                 .varies = true,
                 .buffer = stmt.id,
                 .owner = kernel_.owner_of(stmt.id),
                 .stmt = &stmt,
                 .details = &details});
}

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
  if (!is(expr, ScalarOp::Add) || !is(without_widening(*expr.args[1]), ScalarOp::Mul)) return std::nullopt;
  const Expr& product = without_widening(*expr.args[1]);
  const std::array loads = {expr.args[0].get(), &without_widening(*product.args[0]),
                            &without_widening(*product.args[1])};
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
  instruction.body = nested([&] { arms[0] = emitter_.atom_of(value(*expr.args[1])); });
  instruction.otherwise = nested([&] { arms[1] = emitter_.atom_of(value(*expr.args[2])); });
  // Arms that need no instruction here can neither load nor fault.
  if (instruction.body.empty() && instruction.otherwise.empty())
    return emitter_.apply(ScalarOp::Select, expr.dtype, expr.dtype, {condition, form_of(arms[0]), form_of(arms[1])});
  const bool each = varies(condition) || arms[0].where.step != 0 || arms[1].where.step != 0;
  const Atom result = emitter_.new_atom(each, true, range_of(expr.dtype));
  instruction.out = result.where;
  instruction.body.push_back({.run = move(each), .out = result.where, .a = arms[0].where});
  instruction.otherwise.push_back({.run = move(each), .out = result.where, .a = arms[1].where});
  emitter_.emit(std::move(instruction));
  return form_of(result);
}

}  // namespace assay::tir::plain
