// How the machine applies ops.
#include <algorithm>

#include "interp/machine.h"
#include "ir/error.h"
#include "ops/runtime/builtins.h"
#include "ops/runtime/memory.h"

namespace assay {
namespace {

// In a check, results up to this size are kept computable, since shapes may depend on them.
constexpr int64_t kLargestFolded = 256;
constexpr uint64_t kOccasionRadix = 0x9E3779B97F4A7C15;

// What a check keeps of an op's result: its type, and which missing tensors' values it carries.
Value abstracted(const Value& result, Call& call) {
  const bool carries = (call.node().op->traits & Op::kCarries) != 0;
  bool is_foldable = true;
  Demands origins;
  for (const Value& operand : call.values()) {
    for_each_tensor(operand, [&](const Tensor& tensor) {
      is_foldable &= !is_placeholder(tensor) && tensor.count() <= kLargestFolded;
      for (const auto& origin : origins_of(tensor)) {
        if (std::ranges::count(origins, origin) == 0) origins.push_back(origin);
      }
    });
  }
  return map_tensors(result, [&](const Tensor& tensor) {
    if (is_placeholder(tensor) || tensor.storage().data() || (is_foldable && tensor.count() <= kLargestFolded))
      return tensor;
    Demands kept = origins;
    std::erase_if(kept, [&](const auto& origin) {
      return is_float(origin->type.dtype) ? !carries || !is_float(tensor.dtype()) : !is_int(tensor.dtype());
    });
    return placeholder(tensor.type(), std::move(kept));
  });
}

// The type that the caller allocates for an op's result, if it is one tensor.
std::optional<TensorType> destination_of(const Node& node, const std::vector<Value>& values, const Symbols& symbols) {
  if (node.destination && node.destination->kind != Type::Kind::Tuple) return symbols.tensor_type(*node.destination);
  const TensorType* passed = node.in_place.size() == 1 ? tensor_type_of(values[node.in_place[0]]) : nullptr;
  return passed ? std::optional(*passed) : std::nullopt;
}

// The allocations that a late stage passes for an op's results.
Value destinations_in(const Node& node, const std::vector<Value>& values) {
  std::vector<Value> passed;
  for (const int64_t index : node.in_place) passed.push_back(values[index]);
  return packed(std::move(passed));
}

}  // namespace

void Machine::execute_op(const Node& node) {
  if (!node.op) throw bad_input("assay cannot run {}", node.callee);
  std::vector<Value> values = evaluate_operands(node);
  for (size_t i = 0; i < values.size(); ++i) {
    const std::string& name = node.operands[i].name;
    if (has_allocations(values[i]) && !is_reference(name) && !is_destination(name)) values[i] = loaded(values[i]);
  }
  if (context_.is_check && std::ranges::any_of(values, is_unknown)) {
    note_reads(node, values);
    forget_written(node, values);
    return complete(as_declared(node));
  }
  Context context = context_;
  for (const Activation& activation : activations_) {
    if (activation.iteration >= 0) context.occasion = context.occasion * kOccasionRadix + activation.iteration;
  }
  const auto destination = destination_of(node, values, frame().symbols);
  Call call(node, std::move(values), context, destination);
  const bool has_one_result = node.results.size() == 1;
  static const Type undeclared;
  runtime_.constants.recover(call, has_one_result ? frame().function.variables[node.results[0]].type : undeclared,
                             frame().symbols);
  if ((node.op->traits & Op::kStateful) == 0) note_reads(node, call.values());
  if ((node.op->traits & Op::kCollective) == 0) return finish_op(std::move(call));

  if (last_read_) last_read_->differs_by_rank = true;
  const Tensor& own = call.tensor("x");
  if (!context_.is_check) own.storage().force();
  waiting_ = std::move(call);
}

void Machine::finish_op(Call call) {
  const Node& node = call.node();
  Value result;
  try {
    result = node.op->run(call);
    if (context_.is_check) result = abstracted(result, call);
  } catch (const UnknownValue&) {
    forget_written(node, call.values());
    result = as_declared(node);
  }
  if (node.destination) frame().symbols.require(*node.destination, result, "the result of " + node.callee);
  if (!context_.is_check && observer_.follows_applications()) report(call, result);
  explained_.reset();
  if (!node.in_place.empty()) {
    const Value destinations = destinations_in(node, call.values());
    if (!has_allocations(destinations)) throw bad_input("{} cannot write into {}", node.callee, describe(destinations));
    store_in(destinations, result);
    result = destinations;
  }
  call.values().clear();
  complete(result);
}

void Machine::report(Call& call, const Value& result) {
  const Node& node = call.node();
  Application application{&frame().function, &node, nullptr, {}, peeked(result)};
  for (size_t i = 0; i < call.values().size(); ++i)
    application.operands.push_back(is_destination(node.operands[i].name) ? Value() : peeked(call.values()[i]));
  if (explained_) {
    application.operands = explained_->operands;
    application.repeat = explained_->repeat;
  } else if ((node.op->traits & Op::kStateful) == 0) {
    application.repeat = [&node, context = call.context(), destination = call.destination()](
                             std::vector<Value> operands, Precision precision) {
      return node.op->run(Call(node, std::move(operands), context.in(precision), destination));
    };
  }
  observer_.applied(application);
}

// A check cannot tell what this node writes.
void Machine::forget_written(const Node& node, const std::vector<Value>& values) {
  for (size_t i = 0; i < values.size(); ++i) {
    const std::string& name = node.operands[i].name;
    if (name == "heap" || is_destination(name)) store_in(values[i], Unknown());
  }
}

}  // namespace assay
