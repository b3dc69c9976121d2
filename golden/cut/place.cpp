#include "golden/cut/place.h"

#include <algorithm>
#include <set>

#include "ir/error.h"

namespace assay::cutting {
namespace {

struct Reach {
  std::vector<const Function*> functions;                      // callers first
  std::vector<std::pair<const Function*, const Node*>> calls;  // in the order of a run

  void add(const Module& module, const Function& function) {
    if (std::ranges::count(functions, &function) > 0) return;
    functions.push_back(&function);
    for_each_node(function.body, [&](const Node& node) {
      if (node.kind != Node::Kind::Call) return;
      calls.emplace_back(&function, &node);
      if (const Function* callee = module.find_function(node.callee)) add(module, *callee);
    });
  }
};

Error inside_block(const std::string& name, const Span& span) {
  return bad_input("`{}` is inside a loop or a branch, which is cut only as a whole", name)
      .at(span)
      .note("name a result of that loop or branch");
}

std::optional<Place> find_binding(const Function& function, const std::string& name) {
  for (size_t place = function.body.nodes.size(); place-- > 0;) {
    for (const int id : function.body.nodes[place].results) {
      if (function.variables[id].name == name) return Place{&function, place, {id}};
    }
  }
  return std::nullopt;
}

}  // namespace

Place find_place(const Module& module, const std::vector<const Function*>& entries, const std::string& name) {
  if (name.empty()) throw bad_input("--at needs a name");
  Reach reach;
  for (const Function* entry : entries) reach.add(module, *entry);
  for (const Function* function : reach.functions) {
    if (const auto place = find_binding(*function, name)) return *place;
  }

  const Kernel* kernel = module.find_kernel(name);
  for (const auto& [function, call] : reach.calls) {
    if (call->callee != name && (!kernel || module.find_kernel(call->callee) != kernel)) continue;
    for (size_t place = 0; place < function->body.nodes.size(); ++place) {
      if (&function->body.nodes[place] == call) return {function, place, call->results};
    }
    throw inside_block(name, call->span);
  }

  for (const Function* function : reach.functions) {
    const auto found = std::ranges::find(function->variables, name, &Variable::name);
    if (found == function->variables.end()) continue;
    if (std::ranges::count(function->body.parameters, found - function->variables.begin()) == 0)
      throw inside_block(name, found->span);
    throw bad_input("`{}` is a parameter of {}, so no op computes it", name, function->name).at(found->span);
  }
  std::vector<std::string> names;
  for (const Function* entry : entries) names.push_back(entry->name);
  if (kernel)
    throw bad_input("the kernel {} is not called from {}", name, listed(names)).note("choose one with --func");
  throw bad_input("--at names `{}`, which is no variable or kernel of {}", name, listed(names));
}

}  // namespace assay::cutting
