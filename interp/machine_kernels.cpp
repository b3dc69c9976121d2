// How the machine calls kernels: with destinations of their own, or on tensors that were allocated before.
#include <algorithm>
#include <utility>

#include "interp/entry.h"
#include "interp/machine.h"
#include "ir/error.h"
#include "ops/runtime/memory.h"

namespace assay {
namespace {

// A check runs kernels on integers up to this size, since they may compute shapes.
constexpr int64_t kLargestFoldedIntegers = 1 << 16;

struct KernelCall {
  std::vector<tir::KernelArgument> arguments;  // the operands have no values yet
  std::vector<size_t> places;                  // of the results among the arguments
};

bool computes_sizes(const Kernel& kernel, const std::vector<Value>& operands) {
  const auto is_known = [](const Value& value) {
    const auto* tensor = value.get<Tensor>();
    return value.get<int64_t>() || (tensor && tensor->storage().data() && tensor->count() <= kLargestFoldedIntegers);
  };
  return std::ranges::all_of(kernel.buffers, [](const Buffer& buffer) { return buffer.dtype == DType::I64; }) &&
         operands.size() == kernel.parameters.size() && std::ranges::all_of(operands, is_known);
}

std::vector<Tensor> launch(tir::Kernels& kernels, const Kernel& kernel, KernelCall call, std::vector<Value> operands,
                           Context context) {
  context.is_check &= !computes_sizes(kernel, operands);
  for (size_t i = 0; i < operands.size(); ++i) call.arguments[i].value = std::move(operands[i]);
  const std::vector<Tensor> by_argument = kernels.call(kernel, call.arguments, context);
  std::vector<Tensor> results;
  for (const size_t place : call.places) results.push_back(by_argument[place]);
  return results;
}

KernelCall with_destinations(const Node& node, size_t operands, const Symbols& symbols) {
  KernelCall call{std::vector<tir::KernelArgument>(operands)};
  const Type& destination = node.destination.value();
  const std::vector<Type> types =
      destination.kind == Type::Kind::Tuple ? destination.elements : std::vector{destination};
  for (size_t i = 0; i < types.size(); ++i) {
    const int64_t reused = i < node.in_place.size() ? node.in_place[i] : -1;
    if (reused >= static_cast<int64_t>(operands) || (reused >= 0 && call.arguments[reused].result))
      throw bad_input("operand {} cannot be reused in place", reused);
    call.places.push_back(reused < 0 ? call.arguments.size() : reused);
    if (reused < 0) call.arguments.emplace_back();
    call.arguments[call.places.back()].result = symbols.tensor_type(types[i]);
  }
  return call;
}

// TVM compiles kernels on the promise that their buffers are apart. Passing one tensor twice is how `x + x` is done in
// place.
void require_apart(const Kernel& kernel, const std::vector<Value>& given, const std::vector<Value>& written) {
  for (size_t i = 0; i < written.size(); ++i) {
    const auto* result = written[i].object<Allocation>();
    for (size_t j = 0; result && j < given.size(); ++j) {
      const auto* other = given[j].object<Allocation>();
      if (other && other != result && other->overlaps(*result))
        throw fault("{} writes its argument {}, which shares memory with its argument {}", kernel.name, i, j);
    }
  }
}

}  // namespace

const std::vector<BufferRole>& Machine::roles_of(const Kernel& kernel) {
  const auto [entry, is_new] = runtime_.roles.try_emplace(&kernel);
  if (!is_new) return entry->second;
  // One that is reached through a closure has not been checked yet.
  const Function named{.name = kernel.name};
  require_runnable(runtime_.module, {&named});
  return entry->second = buffer_roles(kernel);
}

Host::Launcher Machine::launcher(const Kernel& kernel) {
  roles_of(kernel);
  return [&kernels = runtime_.kernels, &kernel](std::vector<Value> values, const std::vector<size_t>& results,
                                                const Context& context) {
    KernelCall call{std::vector<tir::KernelArgument>(values.size()), results};
    for (const size_t place : results)
      call.arguments[place].result = std::exchange(values[place], {}).get<Tensor>()->type();
    return launch(kernels, kernel, call, std::move(values), context);
  };
}

// By operand: the allocations that the kernel writes, and none for the others. Each allocation in `values` gives way
// to what the kernel finds there on entry.
std::vector<Value> Machine::take_allocations(const Kernel& kernel, std::vector<Value>& values) {
  std::vector<Value> written(values.size());
  for (size_t i = 0; i < values.size() && i < kernel.parameters.size(); ++i) {
    const auto [is_buffer, id] = kernel.parameters[i];
    if (!is_buffer) continue;
    runtime_.constants.settle(values[i], tir::type_of(kernel.buffers[id]).fixed(), context_);
    const auto* allocation = values[i].object<Allocation>();
    if (!allocation) continue;
    const BufferRole role = roles_of(kernel)[id];
    if (role.is_written) written[i] = values[i];
    const bool starts_empty =
        role.is_written && !allocation->has_contents() && !(role.is_read_first && allocation->can_load());
    values[i] = starts_empty ? Value() : Value(allocation->load());
  }
  return written;
}

Value Machine::call_kernel(const Node& node, const Kernel& kernel, std::vector<Value> values) {
  const std::vector<Value> given = values;
  const std::vector<Value> written = take_allocations(kernel, values);
  require_apart(kernel, given, written);
  const Value trailing = node.trailing ? evaluate(*node.trailing) : Value(ShapeValue());
  note_reads(node, values);
  if (context_.is_check && has_unknowns_ &&
      (is_unknown(values) || is_unknown(trailing) ||
       (node.destination && is_unknown(as_declared(*node.destination))))) {
    store_in(written, Unknown());
    return node.destination ? as_declared(*node.destination) : Unknown();
  }

  KernelCall call = node.destination ? with_destinations(node, values.size(), frame().symbols)
                                     : KernelCall{std::vector<tir::KernelArgument>(values.size())};
  const size_t declared = call.places.size();
  for (size_t i = 0; i < written.size(); ++i) {
    if (written[i].is_none() || call.arguments[i].result) continue;
    call.arguments[i].result = *tensor_type_of(written[i]);
    call.places.push_back(i);
  }
  if (!trailing.get<ShapeValue>()) throw bad_input("tir_vars must be a shape, not {}", describe(trailing));
  for (const int64_t size : trailing.get<ShapeValue>()->sizes) call.arguments.push_back({size});

  const size_t count = node.destination ? declared : call.places.size();
  const bool is_tuple = node.destination ? node.destination->kind == Type::Kind::Tuple : count != 1;
  const auto shaped = [count, is_tuple](Value::Tuple results) {
    results.resize(count);
    return is_tuple ? Value(std::move(results)) : results[0];
  };
  const std::vector<Tensor> tensors = launch(runtime_.kernels, kernel, call, values, context_);
  Value::Tuple results(tensors.begin(), tensors.end());
  if (!context_.is_check && observer_.follows_applications()) {
    const auto repeat = [&kernels = runtime_.kernels, &kernel, call, shaped, context = context_](
                            std::vector<Value> operands, Precision precision) {
      const std::vector<Tensor> again = launch(kernels, kernel, call, std::move(operands), context.in(precision));
      return shaped(Value::Tuple(again.begin(), again.end()));
    };
    observer_.applied({&frame().function, &node, &kernel, std::move(values), shaped(results), repeat});
  }
  for (size_t i = 0; i < results.size(); ++i) {
    if (call.places[i] >= given.size() || !given[call.places[i]].object<Allocation>()) continue;
    store_in(given[call.places[i]], results[i]);
    results[i] = given[call.places[i]];
  }
  return node.destination || !node.in_place.empty() ? shaped(std::move(results)) : Value::Tuple();
}

}  // namespace assay
