#include "parsers/tvm/module.h"

#include <algorithm>
#include <set>

#include "ir/error.h"
#include "parsers/tvm/outline.h"

namespace assay::tvm {
namespace {

std::string global_symbol(const PyStatement& definition) {
  for (const PyStatement& statement : definition.body) {
    if (statement.value.builtin() != "func_attr") continue;
    const std::vector<Py>& entries = statement.value.argument(0).items;
    for (size_t i = 0; i + 1 < entries.size(); i += 2) {
      if (entries[i].string == "global_symbol") return entries[i + 1].string;
    }
  }
  return "";
}

// The prim_funcs of ComputePrimValue take scalars and return one, as a Relax function may.
bool returns_scalar(const PyStatement& definition) {
  const auto is_scalar = [](const PyStatement& parameter) { return parse_dtype(parameter.annotation.builtin()); };
  const auto is_preamble = [](const PyStatement& statement) {
    return statement.value.builtin() == "func_attr" || statement.value.builtin() == "var";
  };
  const PyStatement& last = definition.body.back();
  return ((last.kind == PyStatement::Kind::Return && last.value) || last.value.builtin() == "ret") &&
         std::ranges::all_of(definition.parameters, [&](const auto& each) { return is_scalar(each).has_value(); }) &&
         std::all_of(definition.body.begin(), definition.body.end() - 1, is_preamble);
}

void read_definition(const PyStatement& definition, std::span<const PyStatement> siblings, const ModuleScope& scope,
                     Module& module) {
  const std::string& name = scope.names.at(std::string(definition.target.text));
  if (module.find_function(name) || module.find_kernel(name))
    throw bad_input("{} is defined twice", definition.target.text).at(definition.target.span);
  const std::string symbol = name == definition.target.text ? global_symbol(definition) : "";
  if (!is_kernel(definition) || returns_scalar(definition)) {
    read_function(definition, name, scope, module).symbol = symbol;
    return;
  }
  const size_t known = module.unsupported.size();
  read_kernel(definition, siblings, module);
  module.kernels.back().name = name;
  module.kernels.back().symbol = symbol;
  for (size_t i = known; i < module.unsupported.size(); ++i) module.unsupported[i].function = name;
}

// Ties changed in v0.24, as did T.block. The first spellings that are surely later are those of v0.25.
void date_text(std::string_view text, Module& module) {
  const auto has_any = [&](std::initializer_list<std::string_view> spellings) {
    return std::ranges::any_of(spellings, [&](std::string_view each) { return text.find(each) != text.npos; });
  };
  const bool is_old = has_any({"T.block(", "import tir as T", "\"tir.noalias\""});
  const bool is_new = has_any({"s_tir", "Ts.prim_func", "out_ty=", "ty_args=", "tirx.layout import", "R.Any",
                               "out_dtype=None", "ir.GenericConst", "TypeVar(", "I.dynamic("});
  if (is_old != is_new) module.implied.try_emplace("round", is_old ? "away" : "even");
}

}  // namespace

void parse(const Source& source, Module& module) {
  if (module.sources.size() == 1) date_text(source.text, module);
  std::vector<Outline> outlines = outline(source);
  std::map<std::string_view, std::set<size_t>> defined_in;
  for (size_t i = 0; i < outlines.size(); ++i) {
    for (const PyStatement& definition : outlines[i].definitions) defined_in[definition.target.text].insert(i);
  }
  for (size_t i = 0; i < outlines.size(); ++i) {
    const std::string suffix = fmt::format("@{}", i + 1);
    ModuleScope scope{.names = {outlines[i].external.begin(), outlines[i].external.end()},
                      .metadata = std::move(outlines[i].metadata)};
    if (!module.constants.empty())
      scope.constants +=
          module.sources.size() == 1 ? suffix : fmt::format("@link{}{}", module.sources.size() - 1, suffix);
    for (const PyStatement& definition : outlines[i].definitions) {
      const std::string name(definition.target.text);
      scope.names[name] = defined_in[name].size() > 1 ? name + suffix : name;
      if (const std::string symbol = global_symbol(definition); !symbol.empty())
        scope.names.try_emplace(symbol, scope.names[name]);
    }
    for (const PyStatement& definition : outlines[i].definitions)
      read_definition(definition, outlines[i].definitions, scope, module);
  }
}

}  // namespace assay::tvm
