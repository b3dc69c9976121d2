#include "interp/liveness.h"

namespace assay {

Liveness::Liveness(const Function& function)
    : readers_(function.variables.size()), names_parameter_(function.variables.size()) {
  for (const int parameter : function.body.parameters) names_parameter_[parameter] = true;
  analyse(function.body);
}

const std::vector<int>& Liveness::dying_after(const Node& node) const {
  static const std::vector<int> none;
  const auto found = dying_.find(&node);
  return found == dying_.end() ? none : found->second;
}

std::vector<int> Liveness::analyse(const Region& region) {
  std::unordered_map<int, const Node*> last_reader;  // of the region's own variables; null if it outlives the region
  std::vector<int> outside;
  const auto read = [&](int variable, const Node* node, bool can_fuse) {
    readers_[variable] += can_fuse ? 1 : 2;
    const auto own = last_reader.find(variable);
    own == last_reader.end() ? outside.push_back(variable) : void(own->second = node);
  };
  const auto read_arg = [&](const Arg& whole, const Node* node) {
    for_each_arg(whole, [&](const Arg& arg) {
      if (arg.kind == Arg::Kind::Variable) read(arg.id, node, node && node->kind == Node::Kind::Op);
    });
  };

  for (const int parameter : region.parameters) last_reader[parameter] = nullptr;
  for (const Node& node : region.nodes) {
    bool only_names = node.kind == Node::Kind::Bind;
    for (const Operand& operand : node.operands) {
      read_arg(operand.arg, &node);
      for_each_arg(operand.arg,
                   [&](const Arg& arg) { only_names &= arg.kind != Arg::Kind::Variable || names_parameter_[arg.id]; });
    }
    if (node.trailing) read_arg(*node.trailing, &node);
    for (const Region& inner : node.regions) {
      for (const int variable : analyse(inner)) read(variable, &node, false);
    }
    for (const int result : node.results) {
      last_reader[result] = &node;
      names_parameter_[result] = only_names;
    }
  }
  for (const Arg& result : region.results) read_arg(result, nullptr);
  for (const auto& [variable, node] : last_reader) {
    if (node) dying_[node].push_back(variable);
  }
  return outside;
}

}  // namespace assay
