#include "parsers/link.h"

#include <algorithm>
#include <utility>

#include "ir/error.h"
#include "ops/runtime/builtins.h"

namespace assay {
namespace {

// The operands that a kernel writes, or that a runtime function takes as its destinations.
std::vector<int64_t> written_operands(const Node& node, const Module& module) {
  std::vector<int64_t> written;
  const Kernel* kernel = node.kind == Node::Kind::Call && !node.is_indirect ? module.find_kernel(node.callee) : nullptr;
  const std::vector<BufferRole> roles = kernel ? buffer_roles(*kernel) : std::vector<BufferRole>();
  for (int64_t i = 0; i < std::ssize(node.operands); ++i) {
    const bool is_buffer = kernel && i < std::ssize(kernel->parameters) && kernel->parameters[i].is_buffer;
    if (is_buffer ? roles[kernel->parameters[i].id].is_written : node.op && is_destination(node.operands[i].name))
      written.push_back(i);
  }
  return written;
}

// `cls.add(x, y, alloc)` has no result of its own. For dumps and comparisons it gets one that is named `alloc`, or
// `alloc@2` and so on where that has held other values before. If the text binds the call to a name, that name follows
// in a statement of its own. `rewrites` counts the writes into each variable, less the one that first fills it.
void name_written(Function& function, Region& region, const Module& module, std::map<int, int>& rewrites) {
  std::vector<Node> nodes;
  for (Node& each : region.nodes) {
    Node& node = nodes.emplace_back(std::move(each));
    for (Region& inner : node.regions) name_written(function, inner, module, rewrites);
    if (node.callee.ends_with("alloc_tensor") && !node.results.empty()) rewrites[node.results[0]] = -1;
    if (node.destination) continue;
    const std::vector<int64_t> returned = std::exchange(node.in_place, written_operands(node, module));
    if (node.in_place.empty()) continue;
    Arg result{.kind = Arg::Kind::Tuple};
    for (const int64_t index : returned) {
      if (index < 0 || index >= std::ssize(node.operands))
        throw bad_input("there is no operand {}", index).at(node.span);
      result.items.push_back(node.operands[index].arg);
    }
    Node binding{.kind = Node::Kind::Bind,
                 .operands = {{"", returned.size() == 1 ? result.items[0] : result}},
                 .results = std::exchange(node.results, {}),
                 .span = node.span};
    for (const int64_t index : node.in_place) {
      const Arg& arg = node.operands[index].arg;
      node.results.push_back(static_cast<int>(function.variables.size()));
      std::string name = arg.kind == Arg::Kind::Variable ? function.variables[arg.id].name : "";
      if (!name.empty() && ++rewrites[arg.id] > 0) name += fmt::format("@{}", rewrites[arg.id] + 1);
      function.variables.push_back({.name = std::move(name), .span = node.span});
    }
    nodes.push_back(std::move(binding));
  }
  region.nodes = std::move(nodes);
}

// Follows each write back through the statements that only pass a tensor on. True if it marked anything new.
bool mark_mutable(Function& function, const Region& region, const Module& module) {
  bool has_changed = false;
  const auto mark = [&](const Arg& whole) {
    for_each_arg(whole, [&](const Arg& arg) {
      if (arg.kind == Arg::Kind::Variable) has_changed |= !std::exchange(function.variables[arg.id].is_mutable, true);
    });
  };
  for (auto node = region.nodes.rbegin(); node != region.nodes.rend(); ++node) {
    const bool is_written =
        std::ranges::any_of(node->results, [&](int id) { return function.variables[id].is_mutable; });
    const Function* callee =
        node->kind == Node::Kind::Call && !node->is_indirect ? module.find_function(node->callee) : nullptr;
    for (size_t i = 0; i < node->operands.size(); ++i) {
      const bool passes_on = node->kind == Node::Kind::Bind || node->operands[i].name == "ref";
      const bool callee_writes =
          callee && i < callee->body.parameters.size() && callee->variables[callee->body.parameters[i]].is_mutable;
      if ((is_written && passes_on) || callee_writes || std::ranges::count(node->in_place, static_cast<int64_t>(i)) > 0)
        mark(node->operands[i].arg);
    }
    for (const Region& inner : node->regions) {
      if (is_written) std::ranges::for_each(inner.results, mark);
      has_changed |= mark_mutable(function, inner, module);
    }
  }
  return has_changed;
}

}  // namespace

void link(Module& module) {
  bool has_writes = false;
  for (Function& function : module.functions) {
    if (function.dialect != "relax") continue;
    // A call of a name that no source defines may be a call of one of TVM's runtime functions.
    for_each_node(function.body, [&](Node& node) {
      if (node.kind == Node::Kind::Call && !node.is_indirect && !module.find_function(node.callee) &&
          !module.find_kernel(node.callee)) {
        bind_op(node, "packed");
      }
    });
    std::map<int, int> rewrites;
    name_written(function, function.body, module, rewrites);
    for_each_node(function.body, [&](const Node& node) { has_writes |= !node.in_place.empty(); });
  }
  while (std::exchange(has_writes, false)) {
    for (Function& function : module.functions) has_writes |= mark_mutable(function, function.body, module);
  }
}

}  // namespace assay
