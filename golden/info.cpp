#include "golden/info.h"

#include <algorithm>

#include "interp/entry.h"
#include "io/json.h"
#include "ir/error.h"

namespace assay {
namespace {

struct Typed {
  std::string name;
  std::string type;
};

struct Summary {
  std::string name;
  std::string kind;
  std::vector<Typed> inputs;
  std::vector<Typed> outputs;
  std::map<std::string, int> ops;
};

bool is_partial(const Module& module, const std::string& name) {
  return std::ranges::count(module.unsupported, name, &Unsupported::function) > 0;
}

Summary summarize(const Function& function) {
  Summary summary{.name = function.name, .kind = function.dialect};
  const auto spell = [&](const Type& type) {
    const bool is_long = type.elements.size() > 3 && type.kind == Type::Kind::Tuple;
    return is_long ? fmt::format("tuple of {}", type.elements.size()) : to_string(type, function.symbols);
  };
  for (const int id : function.body.parameters)
    summary.inputs.push_back({function.variables[id].name, spell(function.variables[id].type)});
  for (const Arg& result : function.body.results) {
    const Type type =
        function.result_type.kind == Type::Kind::Any ? declared_type(function, result) : function.result_type;
    summary.outputs.push_back(
        {result.kind == Arg::Kind::Variable ? function.variables[result.id].name : "result", spell(type)});
  }
  for_each_node(function.body, [&](const Node& node) {
    if (node.kind != Node::Kind::Bind && function.dialect != "tir") ++summary.ops[node.callee];
  });
  return summary;
}

std::vector<Summary> summarize(const Module& module) {
  std::vector<Summary> all;
  for (const Function& function : module.functions) all.push_back(summarize(function));
  for (const Kernel& kernel : module.kernels) {
    all.push_back(is_partial(module, kernel.name)
                      ? Summary{kernel.name, "tir"}
                      : summarize(function_calling(kernel, [](const std::string&) { return false; })));
  }
  return all;
}

std::vector<std::string> unsupported_in(const Module& module) {
  std::vector<std::string> all;
  for (const Unsupported& each : module.unsupported) {
    if (std::ranges::count(all, each.what) == 0) all.push_back(each.what);
  }
  return all;
}

Json to_json(const std::vector<Typed>& values) {
  Json list = Json::array();
  for (const Typed& value : values) list.push_back({{"name", value.name}, {"type", value.type}});
  return list;
}

}  // namespace

std::string info_text(const Module& module) {
  std::string text;
  const auto line = [&](const std::string& words) { text += printable(words) + "\n"; };
  std::vector<std::string> kernels;
  for (const Summary& summary : summarize(module)) {
    if (summary.kind == "tir" && !module.functions.empty()) {
      kernels.push_back(summary.name);
      continue;
    }
    line(fmt::format("{} function {}", summary.kind, summary.name));
    for (const Typed& input : summary.inputs) line(fmt::format("  in   {}: {}", input.name, input.type));
    for (const Typed& output : summary.outputs) line(fmt::format("  out  {}: {}", output.name, output.type));
    std::vector<std::pair<std::string, int>> ops(summary.ops.begin(), summary.ops.end());
    std::ranges::stable_sort(ops, std::greater(), &std::pair<std::string, int>::second);
    std::vector<std::string> counted;
    for (const auto& [name, count] : ops) counted.push_back(fmt::format("{} {}", count, name));
    if (!ops.empty()) line("  ops  " + listed(counted, 6));
  }
  if (!kernels.empty())
    line(fmt::format("{} kernel{}: {}", kernels.size(), kernels.size() == 1 ? "" : "s", listed(kernels, 4)));
  for (const MissingCallee& missing : missing_callees(module)) line("missing: " + missing.signature());
  for (const std::string& what : unsupported_in(module)) line("unsupported: " + what);
  return text;
}

std::string info_json(const Module& module) {
  Json json = {{"functions", Json::array()}, {"missing", Json::array()}, {"unsupported", unsupported_in(module)}};
  for (const Summary& summary : summarize(module)) {
    json["functions"].push_back({{"name", summary.name},
                                 {"kind", summary.kind},
                                 {"inputs", to_json(summary.inputs)},
                                 {"outputs", to_json(summary.outputs)},
                                 {"ops", summary.ops}});
  }
  for (const MissingCallee& missing : missing_callees(module)) json["missing"].push_back(missing.call->callee);
  return to_text(json);
}

}  // namespace assay
