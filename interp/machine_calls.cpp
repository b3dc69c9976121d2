// How the machine calls functions and closures.
#include <algorithm>

#include "interp/machine.h"
#include "ir/error.h"
#include "ops/runtime/memory.h"

namespace assay {
namespace {

constexpr size_t kDeepestCalls = 1000;

}  // namespace

void Machine::execute_call(const Node& node) {
  std::vector<Value> values = evaluate_operands(node);
  std::string name = node.callee;
  Dims dims;
  if (node.is_indirect) {
    const Value function = values[0];
    if (function.get<Unknown>()) return note_reads(node, values), complete(as_declared(node));
    const auto* closure = function.object<Closure>();
    if (!closure) throw bad_input("this calls {}, which is not a function", describe(function));
    values.erase(values.begin());
    values.insert(values.end(), closure->captured.begin(), closure->captured.end());
    name = closure->name;
    dims = closure->sizes;
  }
  if (node.destination && values.size() == 1 && values[0].tuple()) values = Value::Tuple(*values[0].tuple());
  if (const Kernel* kernel = runtime_.module.find_kernel(name))
    return complete(call_kernel(node, *kernel, std::move(values)));

  const Function* callee = runtime_.module.find_function(name);
  if (!callee) throw bad_input("{} is not defined", name);
  // A check does not follow recursion, whose end may depend on data.
  if (context_.is_check && std::ranges::any_of(frames_, [&](const Frame& each) { return &each.function == callee; }))
    return note_reads(node, values), complete(as_declared(node));
  if (node.trailing && values.size() < callee->body.parameters.size()) values.push_back(evaluate(*node.trailing));
  const std::string& result = node.results.empty() ? node.callee : frame().function.variables[node.results[0]].name;
  std::string path = (frame().path.empty() ? "" : frame().path + "/") + (result.empty() ? node.callee : result);
  // The caller's destination may be all that fixes a size, as for a kernel.
  if (node.destination && !callee->symbols.empty() && node.destination->kind == Type::Kind::Tensor) {
    Symbols learned(callee->symbols);
    learned.learn(callee->result_type, as_declared(*node.destination));
    for (size_t id = 0; id < callee->symbols.size(); ++id) {
      if (const auto& size = learned[id]) dims[callee->symbols[id].name] = size->integer;
    }
  }
  enter_function(*callee, std::move(values), dims, std::move(path));
}

Value Machine::make_closure(const Arg& arg, Value::Tuple captured) {
  const auto closure = std::make_shared<Closure>();
  closure->name = *arg.value.get<std::string>();
  closure->captured = std::move(captured);
  const bool is_nested = closure->name.find('.') != std::string::npos;
  for (size_t id = 0; is_nested && id < frame().function.symbols.size(); ++id) {
    const Symbol& symbol = frame().function.symbols[id];
    if (const auto& value = frame().symbols[id])
      closure->sizes[symbol.name] = is_float(symbol.dtype) ? Value(value->real) : Value(value->integer);
  }
  return std::shared_ptr<Object>(closure);
}

void Machine::enter_function(const Function& function, std::vector<Value> arguments, const Dims& dims,
                             std::string path) {
  const std::vector<int>& parameters = function.body.parameters;
  if (frames_.size() >= kDeepestCalls) throw bad_input("calls are nested past the limit of {}", kDeepestCalls);
  if (arguments.size() != parameters.size()) {
    throw bad_input("{} takes {} arguments, but is given {}", function.name, parameters.size(), arguments.size());
  }
  Symbols symbols(function.symbols);
  for (size_t i = 0; i < parameters.size(); ++i) {
    const Type& type = function.variables[parameters[i]].type;
    runtime_.constants.settle(arguments[i], type.fixed(), context_);
    symbols.learn(type, arguments[i]);
  }
  for (size_t id = 0; id < function.symbols.size(); ++id) {
    if (const auto given = dims.find(function.symbols[id].name); given != dims.end() && !symbols[id])
      symbols.set(id, given->second);
  }
  for (size_t i = 0; i < parameters.size(); ++i) {
    const Variable& parameter = function.variables[parameters[i]];
    try {
      symbols.require(parameter.type, arguments[i], fmt::format("`{}` of {}", parameter.name, function.name));
    } catch (Error& error) {
      throw frames_.empty() ? error.at(parameter.span) : error;
    }
  }
  const Liveness& liveness = runtime_.liveness.try_emplace(&function, function).first->second;
  frames_.push_back(
      {function, liveness, std::move(symbols), std::vector<Value>(function.variables.size()), std::move(path)});
  for (size_t i = 0; i < parameters.size(); ++i) {
    const bool is_mutable = function.variables[parameters[i]].is_mutable;
    frame().variables[parameters[i]] = is_mutable ? made_mutable(arguments[i]) : std::move(arguments[i]);
  }
  activations_.push_back({.region = &function.body});
}

}  // namespace assay
