#include "interp/entry.h"

#include <algorithm>
#include <set>

#include "interp/tir/kernels.h"
#include "ir/error.h"

namespace assay {
namespace {

// Calls `visit(caller, node)` on every direct call that `entries` reach, and returns the functions that they reach.
std::set<const Function*> for_each_call(const Module& module, std::vector<const Function*> pending,
                                        const std::function<void(const Function&, const Node&)>& visit) {
  std::set<const Function*> seen;
  for (size_t i = 0; i < pending.size(); ++i) {
    const Function& function = *pending[i];
    if (!seen.insert(&function).second) continue;
    for_each_node(function.body, [&](const Node& node) {
      for (const Operand& operand : node.operands) {
        for_each_arg(operand.arg, [&](const Arg& arg) {
          const Function* named =
              arg.kind == Arg::Kind::Function ? module.find_function(*arg.value.get<std::string>()) : nullptr;
          if (named) pending.push_back(named);
        });
      }
      if (node.kind != Node::Kind::Call || node.is_indirect) return;
      visit(function, node);
      if (const Function* callee = module.find_function(node.callee)) pending.push_back(callee);
    });
  }
  return seen;
}

const Node* definition_of(const Function& function, int variable) {
  const Node* found = nullptr;
  for_each_node(function.body, [&](const Node& node) {
    if (node.results.size() == 1 && node.results[0] == variable) found = &node;
  });
  return found;
}

void name_parts(const Function& function, const Arg& arg, const Value& value, std::string name,
                const std::function<void(const std::string&, const Tensor&)>& visit) {
  const Arg* parts = &arg;
  if (arg.kind == Arg::Kind::Variable) {
    if (!function.variables[arg.id].name.empty()) name = function.variables[arg.id].name;
    const Node* node = value.tuple() ? definition_of(function, arg.id) : nullptr;
    if (node && node->kind == Node::Kind::Bind) return name_parts(function, node->operands[0].arg, value, name, visit);
  }
  if (parts->kind != Arg::Kind::Tuple || !value.tuple()) return for_each_tensor(value, name, visit);
  for (size_t i = 0; i < parts->items.size(); ++i) {
    name_parts(function, parts->items[i], (*value.tuple())[i], fmt::format("{}.{}", name, i), visit);
  }
}

}  // namespace

std::string entry_name(const Module& module, const std::string& name) {
  std::vector<std::string> functions;
  std::vector<std::string> kernels;
  const Source* model = module.sources.front().get();
  for (const Function& function : module.functions) {
    const bool is_nested = function.dialect == "relax" && function.name.find('.') != std::string::npos;
    if (function.span.source == model && !is_nested) functions.push_back(function.name);
  }
  for (const Kernel& kernel : module.kernels) {
    if (kernel.span.source == model) kernels.push_back(kernel.name);
  }
  std::string wanted = name.empty() ? module.default_function : name;
  if (module.find_function(wanted) || module.find_kernel(wanted)) return wanted;
  if (name.empty() && functions.size() == 1) return functions[0];
  if (name.empty() && functions.empty() && kernels.size() == 1) return kernels[0];

  Error error = name.empty() ? bad_input("{} has no `main`: add --func NAME", model->name)
                             : bad_input("{} has no function `{}`", model->name, name);
  const auto is_numbered = [&](const std::string& each) { return each.starts_with(wanted + "@"); };
  if (std::ranges::any_of(functions, is_numbered) || std::ranges::any_of(kernels, is_numbered)) {
    error = bad_input("several modules of {0} define `{1}`: add --func {1}@N, where N counts the modules", model->name,
                      wanted);
  }
  if (!functions.empty()) error.note("its functions are " + listed(functions, 40));
  if (!kernels.empty()) error.note("its kernels are " + listed(kernels, functions.empty() ? 40 : 4));
  throw error;
}

Function function_calling(const Kernel& kernel, const std::function<bool(const std::string&)>& is_supplied) {
  Function function{.name = kernel.name, .dialect = "tir", .symbols = kernel.symbols, .span = kernel.span};
  const auto declare = [&](const Buffer& buffer) {
    function.variables.push_back({buffer.name, tir::type_of(buffer), buffer.span});
    return static_cast<int>(function.variables.size()) - 1;
  };
  const std::vector<BufferRole> roles = buffer_roles(kernel);
  Node call{.kind = Node::Kind::Call, .callee = kernel.name};
  Type results{.kind = Type::Kind::Tuple};
  for (const auto& [is_buffer, id] : kernel.parameters) {
    Arg& arg = call.operands.emplace_back().arg;
    if (!is_buffer) {
      const Expr variable{
          .kind = Expr::Kind::Variable, .dtype = kernel.symbols[id].dtype, .id = id, .span = kernel.span};
      arg = {.kind = Arg::Kind::Symbolic, .expr = std::make_shared<const Expr>(variable)};
      continue;
    }
    const Buffer& buffer = kernel.buffers[id];
    if (!roles[id].is_written || roles[id].is_read_first || is_supplied(buffer.name)) {
      arg = Arg::variable(function.body.parameters.emplace_back(declare(buffer)));
    }
    if (!roles[id].is_written) continue;
    call.in_place.push_back(std::ssize(call.operands) - 1);
    results.elements.push_back(tir::type_of(buffer));
    function.body.results.push_back(Arg::variable(call.results.emplace_back(declare(buffer))));
  }
  call.destination = results.elements.size() == 1 ? results.elements[0] : results;
  function.body.nodes.push_back(std::move(call));
  return function;
}

Type declared_type(const Function& function, const Arg& arg) {
  if (const auto* tensor = arg.value.get<Tensor>()) return Type::of(tensor->type());
  if (arg.kind == Arg::Kind::Symbolic) return {.kind = Type::Kind::Scalar, .dtype = arg.expr->dtype};
  if (arg.value.get<int64_t>()) return {.kind = Type::Kind::Scalar, .dtype = DType::I64};
  if (arg.kind == Arg::Kind::Shape) {
    std::vector<Dim> dims;
    for (const Arg& size : arg.items) dims.push_back({size.expr ? -1 : *size.value.get<int64_t>(), size.expr});
    return {.kind = Type::Kind::Shape, .dims = dims};
  }
  if (arg.kind == Arg::Kind::Item) {
    const Type tuple = declared_type(function, arg.items[0]);
    return arg.id < std::ssize(tuple.elements) ? tuple.elements[arg.id] : Type();
  }
  if (arg.kind != Arg::Kind::Variable) return {};
  if (function.variables[arg.id].type.kind != Type::Kind::Any) return function.variables[arg.id].type;
  const Node* node = definition_of(function, arg.id);
  if (node && node->kind == Node::Kind::Bind) return declared_type(function, node->operands[0].arg);
  return node ? node->destination.value_or(Type()) : Type();
}

std::string MissingCallee::signature() const {
  std::vector<std::string> operands;
  const auto spell = [&](const Type& type) { return to_string(type, caller->symbols); };
  for (const Operand& operand : call->operands) operands.push_back(spell(declared_type(*caller, operand.arg)));
  if (call->trailing) operands.push_back(spell(declared_type(*caller, *call->trailing)));
  return fmt::format("{}({}) -> {}", call->callee, listed(operands),
                     spell(call->destination.value_or(caller->variables[call->results[0]].type)));
}

std::vector<MissingCallee> missing_callees(const Module& module, const std::vector<const Function*>& entries) {
  std::vector<MissingCallee> missing;
  std::set<std::string> seen;
  for_each_call(module, entries, [&](const Function& caller, const Node& node) {
    if (seen.insert(node.callee).second && !module.find_function(node.callee) && !module.find_kernel(node.callee)) {
      missing.push_back({&caller, &node});
    }
  });
  return missing;
}

std::vector<MissingCallee> missing_callees(const Module& module) {
  std::vector<const Function*> all;
  for (const Function& function : module.functions) all.push_back(&function);
  return missing_callees(module, all);
}

void require_runnable(const Module& module, const std::vector<const Function*>& entries) {
  std::set<std::string> reached;
  const auto functions = for_each_call(module, entries, [&](const Function&, const Node& node) {
    if (const Kernel* kernel = module.find_kernel(node.callee)) reached.insert(kernel->name);
  });
  for (const Function* function : functions) reached.insert(function->name);
  std::vector<std::string> lacking;
  Span first;
  for (const Unsupported& each : module.unsupported) {
    if (!reached.contains(each.function) || std::ranges::count(lacking, each.what) > 0) continue;
    if (lacking.empty()) first = each.span;
    lacking.push_back(each.what);
  }
  if (!lacking.empty()) throw bad_input("assay cannot run {}", listed(lacking, 40)).at(first);

  const std::vector<MissingCallee> missing = missing_callees(module, entries);
  if (missing.empty()) return;
  Error error =
      bad_input("the dump calls {} function{} that it does not define", missing.size(), missing.size() == 1 ? "" : "s");
  for (const MissingCallee& callee : missing) error.note(callee.signature());
  throw error.at(missing[0].call->span)
      .note("define them in a file and add --link FILE; `assay stubs MODEL` writes one to start from");
}

void name_results(const Function& function, const Value& result,
                  const std::function<void(const std::string&, const Tensor&)>& visit) {
  const std::vector<Arg>& results = function.body.results;
  name_parts(function, results.size() == 1 ? results[0] : Arg{.kind = Arg::Kind::Tuple, .items = results}, result,
             "result", visit);
}

}  // namespace assay
