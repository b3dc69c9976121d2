// Branches, loops and launches. Where threads disagree, each group runs its way in turn, and they go on together after.
#include <algorithm>

#include "interp/tir/plain/machine.h"

namespace assay::tir::plain {
namespace {

using State = Machine::State;

constexpr int64_t kMostTurns = int64_t{1} << 28;  // of one while loop, summed over its threads
constexpr int64_t kMostBlocks = int64_t{1} << 40;

void run_turn(Machine& machine, const Instruction& in, int64_t count) {
  machine.uniform(in.out).value.integer = count;
  if (machine.watcher) machine.watcher->enter(*in.stmt, count);
  machine.execute(in.body);
  if (machine.watcher) machine.watcher->leave();
}

Machine::Block shape_block(const Instruction& in, const std::array<int64_t, 6>& extents) {
  Machine::Block block;
  for (size_t axis = 0; axis < 3; ++axis) {
    if (extents.at(3 + axis) > kMostThreads / block.threads)
      throw bad_input("a block may have {} threads at most", kMostThreads).at(in.stmt->span);
    block.threads *= block.extents.at(axis) = static_cast<int>(extents.at(3 + axis));
  }
  // A schedule that does not bind threadIdx.x speaks of whole warps.
  block.warp_size = in.details->has_warps ? kWarpSize : 1;
  const std::array<int, 4> sharers = {block.threads, 1, block.warp_size, std::min(kWarpSize, block.extents[0])};
  for (size_t holder = 0; holder < sharers.size(); ++holder) {
    for (int thread = 0; thread < block.threads; ++thread)
      block.copy_of.at(holder).push_back(thread / sharers.at(holder));
  }
  return block;
}

}  // namespace

// If a: body, else: otherwise. As a selection it has `expr`, and poison in `a` becomes its result instead of a fault.
void branch(Machine& machine, const Instruction& in) {
  Machine::List taken(machine);
  Machine::List others(machine);
  const Operand conditions = machine[in.a];
  for (const int thread : machine.active) {
    if (conditions[thread].poison != 0 && in.expr) {
      machine[in.out][thread] = conditions[thread];
    } else {
      (Machine::steering(conditions[thread], in, "decides a condition") != 0 ? taken : others).add(thread);
    }
  }
  machine.execute(in.body, taken.threads());
  machine.execute(in.otherwise, others.threads());
  if (in.has_jumps) machine.drop_jumpers();
}

// The same, where all threads agree.
void simple_branch(Machine& machine, const Instruction& in) {
  const Datum& condition = machine.uniform(in.a);
  if (condition.poison != 0) return branch(machine, in);
  machine.execute(condition.value.integer != 0 ? in.body : in.otherwise);
}

// Counts `out` from 0 up to b, or for a while loop without end. `a` is where the loop's variable starts.
void loop(Machine& machine, const Instruction& in) {
  const bool is_while = in.stmt->kind == Stmt::Kind::Repeat;
  const Operand extents = machine[in.b];
  const Threads all = machine.active;
  for (const int thread : all) {
    Machine::steering(machine[in.a][thread], in, "decides the start of a loop");
    Machine::steering(extents[thread], in, "decides the length of a loop");
  }
  Machine::List turn(machine);
  for (int64_t count = 0, turns = 0;; ++count) {
    turn.clear();
    for (const int thread : all) {
      State& state = machine.states[thread];
      if (state == State::Continued) state = State::Running;
      if (state == State::Running && (is_while || count < extents[thread].value.integer)) turn.add(thread);
    }
    if (turn.threads().empty()) break;
    turns += std::ssize(all);
    if (is_while && turns > kMostTurns) {
      throw machine.located(bad_input("this loop has not ended within the limit of {} turns", count).at(in.stmt->span),
                            in, all[0]);
    }
    machine.active = turn.threads();
    run_turn(machine, in, count);
    machine.active = all;
  }
  for (const int thread : all) {
    if (machine.states[thread] == State::Broken) machine.states[thread] = State::Running;
  }
  machine.drop_jumpers();
}

// The same, where all threads agree and none jumps. One that has `details` may be shared among cores.
void simple_loop(Machine& machine, const Instruction& in) {
  Machine::steering(machine.uniform(in.a), in, "decides the start of a loop");
  const int64_t extent = Machine::steering(machine.uniform(in.b), in, "decides the length of a loop");
  if (in.details)
    return machine.share_out(in, extent, [&](Machine& worker, int64_t count) { run_turn(worker, in, count); });
  if (machine.watcher) return loop(machine, in);
  Datum& counter = machine.uniform(in.out);
  const std::span<const Instruction> body = in.body;
  for (int64_t count = 0; count < extent; ++count) {
    counter.value.integer = count;
    for (const Instruction& step : body) step.run(machine, step);
  }
}

// `a` is not 0 if the body has run before with the same effect. See fetches.h.
void fetch_unless_done(Machine& machine, const Instruction& in) {
  if (machine.uniform(in.a).value.integer == 0 || machine.memory[in.owner].was_changed) machine.execute(in.body);
}

void jump(Machine& machine, const Instruction& in) {
  const Stmt::Kind kind = in.stmt->kind;
  for (const int thread : machine.active)
    machine.states[thread] = kind == Stmt::Kind::Break      ? State::Broken
                             : kind == Stmt::Kind::Continue ? State::Continued
                                                            : State::Returned;
  machine.drop_jumpers();
}

void check_assertion(Machine& machine, const Instruction& in) {
  for (const int thread : machine.threads_of(in)) {
    if (Machine::steering(machine[in.a][thread], in, "decides an assertion") == 0)
      throw machine.located(fault("the assertion fails: {}", in.stmt->label).at(in.stmt->span), in, thread);
  }
}

void watched_block(Machine& machine, const Instruction& in) {
  machine.watcher->enter(*in.stmt, 0);
  machine.execute(in.body);
  machine.watcher->leave();
}

// The operands are the extents of blockIdx.x to threadIdx.z, and then the registers for those indices.
void launch_threads(Machine& machine, const Instruction& in) {
  const std::vector<Register>& operands = in.details->operands;
  std::array<int64_t, 6> extents{};
  int64_t blocks = 1;
  for (size_t axis = 0; axis < extents.size(); ++axis) {
    extents.at(axis) = Machine::steering(machine.uniform(operands[axis]), in, "decides the size of a launch");
    if (extents.at(axis) <= 0) return;
    if (axis < 3 && extents.at(axis) > kMostBlocks / blocks)
      throw bad_input("a launch may have 2^40 blocks at most").at(in.stmt->span);
    if (axis < 3) blocks *= extents.at(axis);
  }
  machine.block = shape_block(in, extents);
  for (int thread = 0; thread < machine.block.threads; ++thread) {
    for (size_t axis = 0; axis < 3; ++axis)
      machine[operands[9 + axis]][thread] = {Scalar::of_integer(machine.block.position(thread).at(axis))};
  }
  if (machine.watcher) machine.watcher->launched();
  machine.share_out(in, machine.launch.is_first_block_only ? 1 : blocks, [&](Machine& worker, int64_t number) {
    Machine::Block& block = worker.block;
    block.index = {number % extents[0], number / extents[0] % extents[1], number / extents[0] / extents[1]};
    for (size_t axis = 0; axis < 3; ++axis)
      worker.uniform(operands[6 + axis]) = {Scalar::of_integer(block.index.at(axis))};
    block.barriers.assign(block.threads, block.barrier_count = 0);
    Machine::List all(worker);
    for (int thread = 0; thread < block.threads; ++thread) all.add(thread);
    worker.execute(in.body, all.threads());
    std::fill_n(worker.states.begin(), block.threads, State::Running);
  });
  machine.block = {};
  if (machine.watcher) machine.watcher->launched();
}

// Threads that advance together have met already. What is left is to see that none has gone by an earlier barrier.
void meet_at_barrier(Machine& machine, const Instruction& in) {
  Machine::Block& block = machine.block;
  for (const int thread : in.stmt->label == "warp" ? Threads() : machine.active) {
    if (block.barriers[thread]++ != block.barrier_count)
      throw machine.located(
          fault("this thread reaches a barrier after missing one that others of its block reached").at(in.stmt->span),
          in, thread);
  }
  if (in.stmt->label != "warp") ++block.barrier_count;
  if (machine.watcher) machine.watcher->met(*in.stmt);
}

// One thread after another. `constant` has a bit for each axis of threadIdx on which only index 0 takes part.
void take_turns(Machine& machine, const Instruction& in) {
  if (machine.watcher) machine.watcher->takes_turns(true);
  for (int thread : machine.active) {
    bool repeats_another = false;
    for (size_t axis = 0; axis < 3; ++axis)
      repeats_another |= (in.constant >> axis & 1) != 0 && machine.block.position(thread).at(axis) != 0;
    if (!repeats_another) machine.execute(in.body, {&thread, 1});
  }
  if (machine.watcher) machine.watcher->takes_turns(false);
  if (in.has_jumps) machine.drop_jumpers();
}

}  // namespace assay::tir::plain
