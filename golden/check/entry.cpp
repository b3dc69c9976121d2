#include "golden/check/entry.h"

#include <algorithm>
#include <array>
#include <set>

#include "golden/files.h"
#include "interp/entry.h"
#include "ir/error.h"

namespace assay::checking {
namespace {

// Ascending, since a later size is more often a total that includes an earlier one.
constexpr std::array kAwkwardSizes = {37, 67, 71, 73, 79, 83};

void add_parameters(const std::string& name, const Type& type, const Value& value, std::vector<Parameter>& all) {
  if (type.kind == Type::Kind::Object || value.get<std::shared_ptr<Object>>()) return;
  if (type.kind != Type::Kind::Tuple) return all.push_back({name, &type, value});
  for (size_t i = 0; i < type.elements.size(); ++i) {
    const bool has_element = value.tuple() && i < value.tuple()->size();
    add_parameters(fmt::format("{}.{}", name, i), type.elements[i], has_element ? (*value.tuple())[i] : Value(), all);
  }
}

// For a kernel, every buffer is a parameter, since a size may appear in a result alone.
Function entry_of(const RunOptions& options, const Module& module) {
  const std::string name = entry_name(module, options.function);
  if (const Function* function = module.find_function(name)) return *function;
  const Function named{.name = name};
  require_runnable(module, {&named});
  return function_calling(*module.find_kernel(name), [](const std::string&) { return true; });
}

}  // namespace

std::vector<Parameter> parameters_of(const Function& function, const std::vector<Value>& arguments) {
  std::vector<Parameter> all;
  for (size_t i = 0; i < function.body.parameters.size(); ++i) {
    const Variable& variable = function.variables[function.body.parameters[i]];
    add_parameters(variable.name, variable.type, arguments.empty() ? Value() : arguments[i], all);
  }
  return all;
}

void choose_sizes(RunOptions& options, const Module& module, Report& report) {
  if (!options.plan.empty() || !options.seed) return;
  const Function entry = entry_of(options, module);
  const Symbols symbols(entry.symbols);
  const auto shapes = parse_shapes(options.shapes);
  TensorFiles files({options.inputs}, module);
  std::set<std::string> settled;
  for (const auto& dim : parse_dims(options.dims)) settled.insert(dim.first);
  std::vector<std::string> open;
  for (const auto& [name, type, value] : parameters_of(entry)) {
    const bool is_sized =
        shapes.contains(name) || entry.flexible_shapes.contains(name) || files.find(name, 0, type->dtype);
    for (const std::string& symbol : symbols.open_symbols(*type))
      is_sized ? void(settled.insert(symbol)) : open.push_back(symbol);
  }
  if (const Kernel* kernel = module.find_function(entry.name) ? nullptr : module.find_kernel(entry.name)) {
    for (const auto& [is_buffer, id] : kernel->parameters) {
      if (!is_buffer && is_int(kernel->symbols[id].dtype)) open.push_back(kernel->symbols[id].name);
    }
  }
  std::string chosen;
  size_t count = 0;
  for (const std::string& symbol : open) {
    if (!settled.insert(symbol).second) continue;
    options.dims.push_back(fmt::format("{}={}", symbol, kAwkwardSizes[count++ % kAwkwardSizes.size()]));
    chosen += " --dim " + options.dims.back();
  }
  if (count > 0) report.note("chose" + chosen);
}

void drop_foreign_dims(RunOptions& options, const Module& module) {
  if (!options.plan.empty()) return;
  const Function entry = entry_of(options, module);
  std::erase_if(options.dims, [&](const std::string& dim) {
    return std::ranges::count(entry.symbols, dim.substr(0, dim.find('=')), &Symbol::name) == 0;
  });
}

bool has_collectives(const Module& module) {
  bool has_some = false;
  for (const Function& function : module.functions) {
    for_each_node(function.body,
                  [&](const Node& node) { has_some |= node.op && (node.op->traits & Op::kCollective) != 0; });
  }
  return has_some;
}

}  // namespace assay::checking
