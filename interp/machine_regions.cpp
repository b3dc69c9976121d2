// How the machine enters and leaves the regions of functions, branches and loops.
#include "interp/machine.h"
#include "ir/error.h"
#include "ops/runtime/memory.h"

namespace assay {

void Machine::enter_region(const Region& region, std::vector<Value> carried, int64_t iteration) {
  if (iteration >= 0 && carried.size() != region.parameters.size()) {
    throw bad_input("the loop has {} variables, but one of its blocks takes {}", carried.size(),
                    region.parameters.size());
  }
  for (size_t i = 0; iteration >= 0 && i < carried.size(); ++i) {
    const Variable& parameter = frame().function.variables[region.parameters[i]];
    frame().symbols.require(parameter.type, carried[i], fmt::format("`{}`", parameter.name));
    frame().variables[region.parameters[i]] = carried[i];
  }
  activations_.push_back({.region = &region, .carried = std::move(carried), .iteration = iteration});
}

void Machine::leave_region() {
  std::vector<Value> results;
  for (const Arg& result : activations_.back().region->results) results.push_back(evaluate(result));
  const Function& function = frame().function;
  if (activations_.back().region == &function.body) {
    Value result = packed(std::move(results));
    if (frames_.size() == 1) result = loaded(result);
    if (result.get<std::shared_ptr<Object>>())
      runtime_.constants.settle(result, function.result_type.fixed(), context_);
    frame().symbols.learn(function.result_type, result);
    frame().symbols.require(function.result_type, result, "the result of " + function.name);
    activations_.pop_back();
    frames_.pop_back();
    if (activations_.empty()) {
      for_each_tensor(result, [](const Tensor& tensor) {
        for (const auto& origin : origins_of(tensor)) origin->is_read = true;
      });
      result_ = std::move(result);
      return;
    }
    if (const auto& destination = current().destination)
      frame().symbols.require(*destination, result, "the result of " + function.name);
    return complete(result);
  }

  Activation finished = std::move(activations_.back());
  activations_.pop_back();
  const Node& node = current();
  note_reads(node, results);
  if (node.kind == Node::Kind::Loop) return continue_loop(node, std::move(finished), std::move(results));
  if (finished.carried.empty()) return complete(packed(std::move(results)));
  if (finished.region == node.regions.data()) return enter_region(node.regions[1], {packed(std::move(results))}, -1);
  const TensorType* first = tensor_type_of(finished.carried[0]);
  const TensorType* second = results.size() == 1 ? tensor_type_of(results[0]) : nullptr;
  complete(first && second && *first == *second ? Value(placeholder(*first)) : as_declared(node));
}

// A check goes round once.
void Machine::continue_loop(const Node& node, Activation finished, std::vector<Value> results) {
  if (finished.region != node.regions.data()) {
    return context_.is_check ? complete(as_declared(node))
                             : enter_region(node.regions[0], std::move(results), finished.iteration + 1);
  }
  if (results.size() != 1) throw bad_input("the condition of a loop must be one value");
  if (context_.is_check || truth_of(results[0]).value_or(false))
    return enter_region(node.regions[1], std::move(finished.carried), finished.iteration);
  complete(packed(std::move(finished.carried)));
}

std::optional<bool> Machine::truth_of(const Value& condition) const {
  const Value contents = loaded(condition);
  const auto* tensor = contents.get<Tensor>();
  if (const auto* integer = condition.get<int64_t>()) return *integer != 0;
  if (condition.get<Unknown>()) return std::nullopt;
  if (!tensor || tensor->count() != 1 || is_float(tensor->dtype()))
    throw bad_input("a condition must be one bool, not {}", describe(condition));
  if (is_placeholder(*tensor)) return std::nullopt;
  return elements_of(*tensor)[0].integer != 0;
}

}  // namespace assay
