// Compiles GPU semantics. A launch runs its whole body for every thread of every block. Within it, a loop that is bound
// to a thread axis is no loop: its variable is the thread's index on that axis.
#include <utility>

#include "interp/tir/plain/compiler.h"
#include "ir/error.h"

namespace assay::tir::plain {
namespace {

constexpr AxisSet kThreadIndices = 7U << kBlockAxes;

}  // namespace

// Virtual threads are ordinary loops.
std::optional<size_t> Compiler::launch_axis(const Stmt& stmt) const {
  if (!kernel_.is_per_thread || stmt.kind != Stmt::Kind::For || stmt.label.empty()) return std::nullopt;
  const std::optional<size_t> axis = thread_axis(stmt);
  if (!axis && !stmt.label.starts_with("vthread") && stmt.label != "cthread")
    throw bad_input("assay cannot run threads along {}", stmt.label).at(stmt.span);
  return axis && *axis < kLaunchAxes ? axis : std::nullopt;
}

// On each axis, the longest loop that is bound to it.
std::array<Form, kLaunchAxes> Compiler::launch_extents(const Stmt& stmt) {
  std::array<std::optional<Form>, kLaunchAxes> longest;
  const auto visit = [&](const Stmt& inner) {
    if (const auto axis = launch_axis(inner)) {
      const Form extent = size(*inner.exprs[1]);
      std::optional<Form>& known = longest.at(*axis);
      known = known ? emitter_.apply(ScalarOp::Max, DType::I64, DType::I64, {*known, extent}) : extent;
    }
    if (inner.kind == Stmt::Kind::Let || inner.kind == Stmt::Kind::For)
      pending_[inner.id] = inner.kind == Stmt::Kind::Let ? inner.exprs[0].get() : nullptr;
  };
  visit(stmt);
  for_each_stmt(stmt.body, visit);
  pending_.clear();
  std::array<Form, kLaunchAxes> extents;
  for (size_t axis = 0; axis < kLaunchAxes; ++axis)
    extents.at(axis) = Emitter::kept(longest.at(axis).value_or(constant(1)));
  return extents;
}

void Compiler::add_launch(const Stmt& stmt) {
  const std::array<Form, kLaunchAxes> extents = launch_extents(stmt);
  std::vector<Register> operands;
  std::array<int64_t, kLaunchAxes> most{};
  int64_t threads = 1;
  for (size_t axis = 0; axis < kLaunchAxes; ++axis) {
    operands.push_back(emitter_.register_of(extents.at(axis)));
    most.at(axis) = static_cast<int64_t>(
        std::clamp<__int128>(range_of(extents.at(axis)).high, 1, axis < kBlockAxes ? INT64_MAX : kMostThreads));
    if (axis >= kBlockAxes) threads = std::min<int64_t>(threads * most.at(axis), kMostThreads);
  }
  emitter_.threads = static_cast<int32_t>(threads);
  program_.most_threads = std::max(program_.most_threads, emitter_.threads);

  // A scoped buffer that is declared outside the launch still belongs to the block or thread that fills it.
  Details& details = describe_work(stmt, cycles_);
  std::vector<const Stmt*> scoped;
  std::erase_if(details.written, [&](int id) {
    if (!allocations_[id] || kernel_.buffers[id].scope.starts_with("global")) return false;
    scoped.push_back(allocations_[id]);
    return true;
  });
  const double cycles_before = cycles_;
  const double outer_turns = std::exchange(turns_, static_cast<double>(threads));
  const std::vector<std::optional<Form>> outer_variables = variables_;
  Code body = nested([&] {
    std::array<Form, kLaunchAxes>& indices = thread_indices_.emplace();
    for (size_t axis = 0; axis < kLaunchAxes; ++axis) {
      const Atom index = emitter_.new_atom(axis >= kBlockAxes, false, {0, most.at(axis) - 1});
      operands.push_back(index.where);
      indices.at(axis) = most.at(axis) == 1 ? Form() : form_of(index);
      if (axis < kBlockAxes || kernel_.thread_symbols < 0) continue;
      variables_[kernel_.thread_symbols + axis - kBlockAxes] = indices.at(axis);
      variables_[kernel_.thread_symbols + axis] = extents.at(axis);
    }
    for (const Stmt* allocation : scoped) add_allocation(*allocation);
    add(stmt);
    thread_indices_.reset();
  });
  variables_ = outer_variables;
  turns_ = outer_turns;
  details.operands = std::move(operands);
  details.cycles = cycles_ - cycles_before;
  details.has_warps = stmt.label == "threadIdx.x";
  for_each_stmt(stmt.body, [&](const Stmt& inner) { details.has_warps |= launch_axis(inner) == kBlockAxes; });
  emitter_.emit({.run = launch_threads, .body = std::move(body), .stmt = &stmt, .details = &details});
  for (const Stmt* allocation : scoped) add_allocation(*allocation);
}

void Compiler::add_thread_loop(const Stmt& stmt, size_t axis) {
  const Form index = thread_indices_.value_or(std::array<Form, kLaunchAxes>()).at(axis);
  const Form variable = Emitter::kept(plain::add(value(*stmt.exprs[0]), index));
  const Form takes_part = emitter_.apply(ScalarOp::Less, DType::I64, DType::Bool, {index, value(*stmt.exprs[1])});
  const AxisSet outer_axes = std::exchange(bound_axes_, bound_axes_ | 1U << axis);
  add_branch(stmt, takes_part, [&] { within(stmt, variable, [&] { add(stmt.body); }); }, {});
  bound_axes_ = outer_axes;
}

// A block that reduces across threads into memory that they share is one sum, so its threads take turns at it.
void Compiler::add_block(const Stmt& stmt) {
  const auto add_inside = [&] {
    within(stmt, {}, [&] {
      if (!is_watched_) return add(stmt.body);
      Code body = nested([&] { add(stmt.body); });
      emitter_.emit({.run = watched_block, .body = std::move(body), .stmt = &stmt});
    });
  };
  const auto reduced = reduced_.find(&stmt);
  if (!thread_indices_ || reduced == reduced_.end() || (reduced->second & kThreadIndices) == 0) return add_inside();
  bool has_init = false;
  bool writes_own = false;
  bool writes_shared = false;
  for_each_stmt(stmt.body, [&](const Stmt& inner) {
    has_init |= inner.kind == Stmt::Kind::If && inner.label == "init";
    if (writes(inner)) (has_copies_[kernel_.owner_of(inner.id)] ? writes_own : writes_shared) = true;
  });
  if (writes_own && has_init) {
    throw bad_input("assay cannot run a reduction across threads into a buffer that each thread has for itself")
        .at(stmt.span)
        .note("print the kernel before its buffers move into its thread loops, or after LowerCrossThreadReduction");
  }
  writes_shared && !writes_own ? add_in_turn(stmt, (~bound_axes_ & kThreadIndices) >> kBlockAxes, add_inside)
                               : add_inside();
}

void Compiler::add_in_turn(const Stmt& stmt, int64_t idle_axes, const std::function<void()>& add_inside) {
  const int jumps_before = jumps_;
  Code body = nested(add_inside);
  emitter_.emit({.run = take_turns,
                 .constant = idle_axes,
                 .has_jumps = jumps_ != jumps_before,
                 .body = std::move(body),
                 .stmt = &stmt});
}

}  // namespace assay::tir::plain
