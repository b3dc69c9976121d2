// How the machine calls functions and kernels.
#include "interp/machine.h"
#include "ir/error.h"

namespace assay {
namespace {

constexpr size_t kDeepestCalls = 1000;

}  // namespace

void Machine::execute_call(const Node& node) {
  std::vector<Value> values = evaluate_operands(node);
  if (node.destination && values.size() == 1 && values[0].tuple()) values = Value::Tuple(*values[0].tuple());
  if (const Kernel* kernel = runtime_.module.find_kernel(node.callee))
    return complete(call_kernel(node, *kernel, std::move(values)));

  const Function* callee = runtime_.module.find_function(node.callee);
  if (!callee) throw bad_input("{} is not defined", node.callee);
  if (node.trailing && values.size() < callee->body.parameters.size()) values.push_back(evaluate(*node.trailing));
  const std::string& result = node.results.empty() ? node.callee : frame().function.variables[node.results[0]].name;
  std::string path = (frame().path.empty() ? "" : frame().path + "/") + (result.empty() ? node.callee : result);
  // The caller's destination may be all that fixes a size, as for a kernel.
  Dims dims;
  if (node.destination && !callee->symbols.empty() && node.destination->kind == Type::Kind::Tensor) {
    Symbols learned(callee->symbols);
    learned.learn(callee->result_type, as_declared(*node.destination));
    for (size_t id = 0; id < callee->symbols.size(); ++id) {
      if (const auto& size = learned[id]) dims[callee->symbols[id].name] = size->integer;
    }
  }
  enter_function(*callee, std::move(values), dims, std::move(path));
}

Value Machine::call_kernel(const Node& node, const Kernel& kernel, std::vector<Value> values) {
  if (!node.destination) throw bad_input("the kernel {} must be called through R.call_tir", kernel.name);
  const Value trailing = node.trailing ? evaluate(*node.trailing) : Value(ShapeValue());
  for (size_t i = 0; i < values.size() && i < kernel.parameters.size(); ++i) {
    if (!kernel.parameters[i].is_buffer || !values[i].get<std::shared_ptr<Object>>()) continue;
    runtime_.constants.settle(values[i], tir::type_of(kernel.buffers[kernel.parameters[i].id]).fixed(), context_);
  }
  note_reads(node, values);
  if (context_.is_check && has_unknowns_ &&
      (is_unknown(values) || is_unknown(trailing) || is_unknown(as_declared(*node.destination)))) {
    return as_declared(*node.destination);
  }

  std::vector<tir::KernelArgument> arguments;
  arguments.resize(values.size());
  const bool is_tuple = node.destination->kind == Type::Kind::Tuple;
  const std::vector<Type> types = is_tuple ? node.destination->elements : std::vector{*node.destination};
  std::vector<size_t> places;
  for (size_t i = 0; i < types.size(); ++i) {
    const int64_t reused = i < node.in_place.size() ? node.in_place[i] : -1;
    if (reused >= std::ssize(values) || (reused >= 0 && arguments[reused].result))
      throw bad_input("operand {} cannot be reused in place", reused);
    places.push_back(reused < 0 ? arguments.size() : reused);
    if (reused < 0) arguments.emplace_back();
    arguments[places.back()].result = frame().symbols.tensor_type(types[i]);
  }
  if (!trailing.get<ShapeValue>()) throw bad_input("tir_vars must be a shape, not {}", describe(trailing));
  for (const int64_t size : trailing.get<ShapeValue>()->sizes) arguments.push_back({size});

  const auto launch = [&kernels = runtime_.kernels, &kernel, arguments, places, is_tuple, context = context_](
                          std::vector<Value> operands, Precision precision) {
    std::vector<tir::KernelArgument> filled = arguments;
    for (size_t i = 0; i < operands.size(); ++i) filled[i].value = std::move(operands[i]);
    const std::vector<Tensor> by_argument = kernels.call(kernel, filled, context.in(precision));
    Value::Tuple results;
    for (const size_t place : places) results.emplace_back(by_argument[place]);
    return is_tuple ? Value(std::move(results)) : results[0];
  };
  Value result = launch(values, context_.precision);
  if (!context_.is_check && observer_.follows_applications()) {
    observer_.applied({&frame().function, &node, &kernel, std::move(values), result, launch});
  }
  return result;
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
  for (size_t i = 0; i < parameters.size(); ++i) frame().variables[parameters[i]] = std::move(arguments[i]);
  activations_.push_back({.region = &function.body});
}

}  // namespace assay
