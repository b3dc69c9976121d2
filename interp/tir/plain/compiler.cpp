#include "interp/tir/plain/compiler.h"

#include <utility>

#include "ir/error.h"

namespace assay::tir::plain {
namespace {

constexpr double kUsualTurns = 16;  // of a loop whose length depends on data

// It has a condition, and no loop.
bool is_guarded_leaf(const Body& body) {
  bool has_condition = false;
  bool has_loop = false;
  for_each_stmt(body, [&](const Stmt& stmt) {
    has_condition |= stmt.kind == Stmt::Kind::If && stmt.exprs[0]->kind != Expr::Kind::Constant;
    has_loop |= stmt.kind == Stmt::Kind::For || stmt.kind == Stmt::Kind::Repeat;
  });
  return has_condition && !has_loop;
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
  Form first = is_while ? Form() : Emitter::kept(value(*stmt.exprs[0]));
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
  // Apart from the first turn, the test of a T.init comes to a constant.
  if (is_simple && !is_shared && !is_watched_ && first.is_constant() && extent.is_constant() &&
      is_guarded_leaf(stmt.body)) {
    within(stmt, first, [&] { add(stmt.body); });
    first = plain::add(first, constant(1));
    extent = plain::add(extent, constant(-1));
  }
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

}  // namespace assay::tir::plain
