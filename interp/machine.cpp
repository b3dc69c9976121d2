#include "interp/machine.h"

#include <algorithm>
#include <utility>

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

// Adds the place in the graph to any error. A fault that made-up integers caused is not the program's.
template <class Action>
void Machine::explaining_errors(const Action& action) {
  try {
    action();
  } catch (Error& error) {
    const Node* blamed = nullptr;
    for (auto outer = activations_.rbegin(); outer != activations_.rend(); ++outer) {
      if (outer->iteration >= 0) error.note(fmt::format("in iteration {} of the loop", outer->iteration));
      if (outer->next == outer->region->nodes.size()) continue;
      const Node& node = outer->region->nodes[outer->next];
      error.at(node.span);
      if (!blamed) blamed = &node;
      if (node.kind == Node::Kind::Call && node.span && (blamed != &node || error.kind() == Error::Kind::Fault)) {
        const Location call = locate(node.span);
        error.note(fmt::format("{} is called at {}:{}", node.callee, call.file, call.line));
      }
    }
    if (!frames_.empty()) error.at(frame().function.span);
    if (context_.ranks > 1) error.note(fmt::format("on rank {}", context_.rank));
    const auto synthetic = runtime_.synthetic_integers.find(blamed);
    if (error.is_caused_by_data() && synthetic != runtime_.synthetic_integers.end()) {
      for (const auto& origin : synthetic->second) {
        if (origin->use.kind == Use::Kind::Bits) continue;
        error.reclassify(Error::Kind::BadInput);
        error.note(fmt::format(
            "the values of `{0}` were synthesized, and may be the cause: supply {0}.npy with --inputs", origin->name));
      }
    }
    throw;
  }
}

void Machine::start(const Function& function, std::vector<Value> arguments, const Dims& dims) {
  explaining_errors([&] { enter_function(function, std::move(arguments), dims, ""); });
}

void Machine::run() {
  explaining_errors([&] {
    while (!activations_.empty() && !waiting_) {
      const Activation& top = activations_.back();
      if (activations_.size() == 1) observer_.progress(top.next, top.region->nodes.size());
      top.next < top.region->nodes.size() ? execute(current()) : leave_region();
    }
  });
}

std::string Machine::collective() const {
  const Call& call = waiting_.value();
  std::vector<std::string> settings;
  for (const Operand& operand : call.node().operands) {
    if (operand.name != "x") settings.push_back(operand.name + " = " + describe(call.value(operand.name)));
  }
  std::ranges::sort(settings);
  return fmt::format("{}({})", call.node().callee, listed(settings));
}

const Tensor& Machine::contribution() const { return waiting_.value().tensor("x"); }

void Machine::resume(const std::vector<Tensor>& contributions) {
  Call call = std::move(waiting_.value());
  waiting_.reset();
  for (size_t i = 0; i < call.values().size(); ++i) {
    if (call.node().operands[i].name == "x")
      call.values()[i] = Value::Tuple(contributions.begin(), contributions.end());
  }
  explaining_errors([&] { finish_op(std::move(call)); });
}

Value Machine::evaluate(const Arg& arg) {
  Value::Tuple items;
  for (const Arg& item : arg.items) items.push_back(evaluate(item));
  switch (arg.kind) {
    case Arg::Kind::Literal: return arg.value;
    case Arg::Kind::Variable: return frame().variables[arg.id];
    case Arg::Kind::Constant: return runtime_.constants.get(arg.id, context_);
    case Arg::Kind::Tuple: return items;
    case Arg::Kind::Function: return make_closure(arg, std::move(items));
    case Arg::Kind::Symbolic: {
      if (context_.is_check && has_unknowns_ && !frame().symbols.try_evaluate(*arg.expr)) return Unknown();
      const Scalar value = frame().symbols.evaluate(*arg.expr);
      return is_float(arg.expr->dtype) ? Value(value.real) : Value(value.integer);
    }
    case Arg::Kind::Shape: {
      if (is_unknown(items)) return Unknown();
      ShapeValue shape;
      for (const Value& size : items) shape.sizes.push_back(*size.get<int64_t>());
      return shape;
    }
    case Arg::Kind::Item: break;
  }
  const auto* tuple = items[0].tuple();
  if (items[0].get<Unknown>()) return Unknown();
  if (!tuple || arg.id >= std::ssize(*tuple)) throw bad_input("{} has no element {}", describe(items[0]), arg.id);
  return (*tuple)[arg.id];
}

std::vector<Value> Machine::evaluate_operands(const Node& node) {
  std::vector<Value> values;
  values.reserve(node.operands.size());
  for (const Operand& operand : node.operands) values.push_back(evaluate(operand.arg));
  return values;
}

void Machine::execute(const Node& node) {
  switch (node.kind) {
    case Node::Kind::Bind: return complete(evaluate(node.operands[0].arg));
    case Node::Kind::Op: return execute_op(node);
    case Node::Kind::Call: return execute_call(node);
    case Node::Kind::Branch: {
      const std::vector<Value> operands = evaluate_operands(node);
      note_reads(node, operands);
      // A check that cannot tell goes through both arms; `carried` marks the first of them.
      const std::optional<bool> truth = truth_of(operands[0]);
      return enter_region(node.regions[truth.value_or(true) ? 0 : 1],
                          truth ? std::vector<Value>() : std::vector<Value>{Unknown()}, -1);
    }
    case Node::Kind::Loop: {
      Value first = evaluate(node.operands[0].arg);
      if (context_.is_check)
        first = map_tensors(first, [](const Tensor& tensor) { return placeholder(tensor.type(), origins_of(tensor)); });
      return enter_region(node.regions[0], first.tuple() ? *first.tuple() : std::vector{first}, 0);
    }
  }
}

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

// Binds the results of the current node, and moves on.
void Machine::complete(const Value& value) {
  const Node& node = current();
  const auto* tuple = value.tuple();
  const bool unpacks = node.results.size() > 1 ||
                       (node.results.size() == 1 && tuple && node.kind == Node::Kind::Op &&
                        frame().function.variables[node.results[0]].type.kind != Type::Kind::List && node.opset != 0);
  if (unpacks && !value.get<Unknown>() && (!tuple || tuple->size() != node.results.size())) {
    throw bad_input("{} results are declared, but there is {}", node.results.size(), describe(value));
  }
  for (size_t i = 0; i < node.results.size(); ++i) bind(node.results[i], unpacks && tuple ? (*tuple)[i] : value);
  for (const int variable : frame().liveness.dying_after(node)) frame().variables[variable] = {};
  ++activations_.back().next;
}

void Machine::bind(int id, Value value) {
  Frame& own = frame();
  const Variable& variable = own.function.variables[id];
  if (variable.type.kind != Type::Kind::Any) {
    if (value.get<std::shared_ptr<Object>>()) runtime_.constants.settle(value, variable.type.fixed(), context_);
    own.symbols.learn(variable.type, value);
    own.symbols.require(variable.type, value, variable.name.empty() ? "this" : "`" + variable.name + "`");
    if (value.get<Unknown>()) value = as_declared(variable.type);
  }
  if (variable.is_mutable) value = made_mutable(value);
  // Watchers see what an allocation holds, and may change that.
  const Value allocations = has_allocations(value) ? value : Value();
  if (!context_.is_check) {
    if (!allocations.is_none()) value = peeked(value);
    Site site{&own.function, &current(), id, context_.rank, own.path, {}, own.liveness.names_parameter(id)};
    for (const Activation& activation : activations_) {
      if (activation.iteration >= 0) site.iterations.push_back(activation.iteration);
    }
    const bool is_wanted = !variable.name.empty() && !value.object<Allocation>() &&
                           variable.type.kind != Type::Kind::List && observer_.wants(site);
    const auto* tensor = value.get<Tensor>();
    const bool can_wait = !is_wanted && tensor && own.liveness.has_one_reader(id) && Term::is_fusable(*tensor);
    if (!can_wait && !site.names_parameter) for_each_tensor(value, [](const Tensor& each) { each.storage().force(); });
    if (is_wanted) observer_.observe(site, value);
    if (is_wanted) store_in(allocations, value);
  }
  own.variables[id] = allocations.is_none() ? std::move(value) : Value(allocations);
}

Value Machine::as_declared(const Type& type) {
  if (type.kind == Type::Kind::Tuple) {
    Value::Tuple elements;
    for (const Type& element : type.elements) elements.push_back(as_declared(element));
    return elements;
  }
  const auto sizes = frame().symbols.try_sizes(type);
  if (type.kind == Type::Kind::Tensor && type.dtype && sizes) return placeholder({*type.dtype, *sizes});
  has_unknowns_ = true;
  return Unknown();
}

Value Machine::as_declared(const Node& node) {
  if (node.destination) return as_declared(*node.destination);
  std::vector<Value> values;
  for (const int result : node.results) values.push_back(as_declared(frame().function.variables[result].type));
  return packed(std::move(values));
}

// A check cannot tell what this node writes.
void Machine::forget_written(const Node& node, const std::vector<Value>& values) {
  for (size_t i = 0; i < values.size(); ++i) {
    const std::string& name = node.operands[i].name;
    if (name == "heap" || is_destination(name)) store_in(values[i], Unknown());
  }
}

void Machine::note_reads(const Node& node, const std::vector<Value>& values) {
  for (size_t i = 0; context_.is_check && i < values.size(); ++i) {
    for_each_tensor(peeked(values[i]), [&](const Tensor& tensor) {
      for (const auto& origin : origins_of(tensor)) {
        origin->is_read = true;
        if (read_.insert(origin.get()).second) last_read_ = origin;
        if (is_float(origin->type.dtype)) continue;
        Demands& known = runtime_.synthetic_integers[&node];
        if (std::ranges::count(known, origin) == 0) known.push_back(origin);
      }
    });
  }
}

}  // namespace assay
