#include "interp/tir/plain/machine.h"

#include <algorithm>
#include <utility>

#include "ops/engine/parallel.h"

namespace assay::tir::plain {
namespace {

constexpr double kCyclesWorthSharing = 3e6;

}  // namespace

Machine::Machine(const Launch& launch, const Program& program)
    : launch(launch),
      kernel(launch.kernel),
      program(program),
      memory(kernel.buffers.size()),
      states(program.most_threads),
      register_file_(zeroed(int64_t{program.slots} + program.transient_slots, sizeof(Datum))),
      registers_(static_cast<Datum*>(register_file_.get()) + program.transient_slots),
      lists_((2 * program.depth + 4) * program.most_threads),
      free_list_(lists_.data() + 1) {
  active = Threads(lists_).first(1);
  for (const auto& [slot, value] : program.constants) registers_[slot].value = value;
}

Machine::Machine(const Machine& parent, uint32_t number) : Machine(parent.launch, parent.program) {
  std::copy_n(parent.registers_ - program.transient_slots, program.slots + program.transient_slots,
              registers_ - program.transient_slots);
  memory = parent.memory;
  block = parent.block;
  worker_ = number;
}

void Machine::execute(const Code& code, Threads threads) {
  const Threads outer = std::exchange(active, threads);
  execute(code);
  active = outer;
}

void Machine::drop_jumpers() {
  active = active.first(active.size() - std::ranges::remove_if(active, [&](int thread) {
                                          return states[thread] != State::Running;
                                        }).size());
}

// Each worker claims the cells that it uses in the buffers that are written. If no two claim the same one, the order of
// the turns cannot matter.
void Machine::share_out(const Instruction& instruction, int64_t count,
                        const std::function<void(Machine&, int64_t)>& turn) {
  const double cycles = instruction.details->cycles * static_cast<double>(count);
  if (!may_share_work || count < 2 || count >= UINT32_MAX || cycles < kCyclesWorthSharing) {
    for (int64_t i = 0; i < count; ++i) turn(*this, i);
    return;
  }
  has_shared_work = true;
  std::vector<std::shared_ptr<void>> claims;
  for (const int id : instruction.details->written) {
    claims.push_back(zeroed(memory[id].count, sizeof(std::atomic<uint32_t>)));
    memory[id].claims = static_cast<std::atomic<uint32_t>*>(claims.back().get());
  }
  std::atomic<bool> has_failed = false;
  // Fewer and longer ranges than usual, since each copies the registers.
  parallel_for(count, cycles / 100, [&](int64_t first, int64_t last) {
    if (has_failed) return;
    try {
      Machine worker(*this, static_cast<uint32_t>(first) + 1);
      for (int64_t i = first; i < last && !has_failed; ++i) turn(worker, i);
    } catch (...) {
      has_failed = true;
      throw;
    }
  });
  for (const int id : instruction.details->written) memory[id].claims = nullptr;
}

void Machine::claim(const Memory& cells, int64_t cell) const {
  uint32_t holder = 0;
  if (cells.claims && !cells.claims[cell].compare_exchange_strong(holder, worker_, std::memory_order_relaxed) &&
      holder != worker_)
    throw WorkersMet();
}

void Machine::throw_steering(Poison poison, const Instruction& instruction, const char* role) {
  throw PoisonArrived(poison, fmt::format("its value {} on line {}", role, locate(instruction.stmt->span).line));
}

int64_t Machine::value_of(const Form& form, int thread) const {
  auto sum = static_cast<uint64_t>(form.constant.integer);
  for (const auto& [atom, factor] : form.terms)
    sum += static_cast<uint64_t>(factor) * (*this)[atom.where][thread].value.integer;
  return static_cast<int64_t>(sum);
}

Error Machine::located(Error error, const Instruction& instruction, int thread) const {
  if (!instruction.varies) thread = active[0];
  std::string name;
  std::vector<std::string> loops;
  for (const Place* place = instruction.place; place; place = place->outer) {
    const Stmt& stmt = *place->stmt;
    if (stmt.kind == Stmt::Kind::Block && name.empty()) name = fmt::format("block \"{}\" of ", stmt.label);
    if (stmt.kind == Stmt::Kind::For)
      loops.insert(loops.begin(),
                   fmt::format("{} = {}", kernel.symbols[stmt.id].name, value_of(place->variable, thread)));
  }
  return error.note(
      fmt::format("in {}{}{}{}", name, kernel.name, loops.empty() ? "" : ", where ", listed(loops, SIZE_MAX)));
}

void Machine::show_thread(int thread) const {
  if (kernel.is_per_thread) watcher->switched_to({block.index, block.position(thread), thread / block.warp_size});
}

}  // namespace assay::tir::plain
