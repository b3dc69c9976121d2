#include "interp/machine.h"

#include <algorithm>
#include <utility>

#include "ir/error.h"
#include "ops/runtime/memory.h"

namespace assay {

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
