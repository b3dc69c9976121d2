// The plain tier, which defines what a kernel computes: every statement in its order, with every index checked.
#include "interp/tir/plain/machine.h"
#include "ops/engine/parallel.h"
#include "ops/engine/term.h"
#include "ops/numeric/rounding.h"

namespace assay::tir {
namespace {

using namespace plain;

void attach_parameters(Machine& machine) {
  const Launch& launch = machine.launch;
  for (size_t id = 0; id < machine.memory.size(); ++id) {
    if (!launch.is_result[id] && !launch.given[id]) continue;
    machine.memory[id].attach(machine.program.layouts[id], launch.kernel.buffers[id],
                              launch.is_result[id] ? launch.start_result(id) : dense(launch.given[id]),
                              static_cast<bool>(launch.given[id]), launch.is_result[id]);
  }
}

Error unwritten(const Kernel& kernel, int buffer, const std::string& element) {
  Error error =
      fault("nothing writes {}, which is a result of {}", element, kernel.name).at(kernel.buffers[buffer].span);
  bool is_scattered = false;
  for_each_stmt(kernel.body, [&](const Stmt& stmt) {
    is_scattered =
        is_scattered || (writes(stmt) && kernel.owner_of(stmt.id) == buffer && depends_on_data(kernel, stmt.exprs));
  });
  if (is_scattered)
    error.caused_by_data().note("data decides where it is written; if it is updated in place, supply its contents");
  return error;
}

Tensor finished(Machine& machine, size_t id) {
  Memory& memory = machine.memory[id];
  const Buffer& buffer = machine.kernel.buffers[id];
  const Tensor& tensor = memory.tensor();
  const Scalar left_out = scalar_of(tensor.storage().dtype(), std::nan(""));
  for (int64_t i = 0, count = tensor.count(); i < count; ++i) {
    const Poison mark = memory.finish(buffer, i);
    if (mark == 1) continue;
    if (machine.launch.is_first_block_only && (mark == 0 || mark == kSkipped + 1)) {
      store_element(tensor.storage().dtype(), tensor.data<std::byte>(), i, left_out);
      continue;
    }
    const std::string element = element_name(buffer.name, tensor.shape(), i);
    if (mark != 0) throw PoisonArrived(mark - 1, "its value reaches the result " + element);
    throw unwritten(machine.kernel, static_cast<int>(id), element);
  }
  return tensor;
}

std::vector<Tensor> run(Machine& machine) {
  attach_parameters(machine);
  machine.execute(machine.program.code);
  std::vector<Tensor> results(machine.memory.size());
  for (size_t id = 0; id < results.size(); ++id) {
    if (machine.launch.is_result[id]) results[id] = finished(machine, id);
  }
  return results;
}

// Null if work was shared among cores and something went wrong, which a run on one core then has to judge.
std::optional<std::vector<Tensor>> run_sharing_work(const Launch& launch, const Program& program) {
  Machine machine(launch, program);
  machine.may_share_work = thread_count() > 1;
  try {
    return run(machine);
  } catch (const std::exception&) {
    if (!machine.has_shared_work) throw;
    return std::nullopt;
  }
}

}  // namespace

std::vector<Tensor> run_plain(const Launch& launch) {
  Program program;
  compile(launch, false, program);
  try {
    if (auto results = run_sharing_work(launch, program)) return std::move(*results);
    Machine machine(launch, program);
    return run(machine);
  } catch (const PoisonArrived& arrival) {
    if (arrival.poison == kSkipped)
      throw bad_input("{} cannot run on its first block alone, since it needs what another block computes",
                      launch.kernel.name)
          .note(arrival.consequence);
    try {
      Machine machine(launch, program);
      machine.stop_at = arrival.poison;
      return run(machine);
    } catch (Error& error) {
      throw error.note(arrival.consequence);
    }
  }
}

bool watch(const Launch& launch, Watcher& watcher, int64_t most_stores) {
  try {
    Program program;
    compile(launch, true, program);
    Machine machine(launch, program);
    machine.watcher = &watcher;
    machine.stores_left = most_stores;
    attach_parameters(machine);
    machine.execute(program.code);
  } catch (const WalkEnded&) {
    return watcher.has_seen_enough();
  } catch (const PoisonArrived&) {
    return true;  // the run itself reports faults
  } catch (const Error&) {
    return true;
  }
  return true;
}

}  // namespace assay::tir
