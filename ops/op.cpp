#include "ops/op.h"

#include <algorithm>
#include <unordered_map>

#include "ir/error.h"
#include "ir/numerals.h"
#include "ops/defs/families.h"

namespace assay {
namespace {

struct Parameter {
  std::string theirs;
  std::string ours;
  bool is_optional = false;
  Value fallback;
};

struct Signature {
  const Op* op = nullptr;
  std::vector<Parameter> parameters;
};

Value parse_default(const std::string& text) {
  if (text == "true" || text == "false") return int64_t{text == "true"};
  if (text.front() == '\'') return text.substr(1, text.size() - 2);
  if (text.find_first_of(".e") != std::string::npos) return parse_real(text).value_or(0);
  return int64_t{std::stoll(text)};
}

Parameter parse_parameter(std::string text) {
  Parameter parameter;
  if (const size_t mark = text.find_first_of("=?"); mark != std::string::npos) {
    parameter.is_optional = true;
    if (text[mark] == '=') parameter.fallback = parse_default(text.substr(mark + 1));
    text.resize(mark);
  }
  parameter.theirs = text.substr(0, text.find(':'));
  parameter.ours = text.substr(text.find(':') + 1);
  return parameter;
}

// By "DIALECT NAME".
const std::unordered_map<std::string, Signature>& signatures() {
  static const auto table = [] {
    std::unordered_map<std::string, Signature> built;
    for (const Op& op : all_ops()) {
      for (const std::string& spelling : op.spellings) {
        Signature& signature = built[spelling.substr(0, spelling.find('('))];
        signature.op = &op;
        for (size_t begin = spelling.find('(') + 1; begin + 1 < spelling.size();) {
          const size_t end = spelling.find_first_of(",)", begin);
          signature.parameters.push_back(parse_parameter(spelling.substr(begin, end - begin)));
          begin = end + 2;
        }
      }
    }
    return built;
  }();
  return table;
}

}  // namespace

bool Clue::admits(const TensorType& type) const {
  const int64_t bytes = bytes_for(type.dtype, element_count(type.shape));
  return dtype.value_or(type.dtype) == type.dtype && bytes >= least_bytes && bytes <= most_bytes.value_or(bytes);
}

const std::vector<Op>& all_ops() {
  static const std::vector<Op> ops = [] {
    std::vector<Op> all;
    for (const auto family : kOpFamilies) std::ranges::move(family(), std::back_inserter(all));
    return all;
  }();
  return ops;
}

bool bind_op(Node& node, std::string_view dialect, std::vector<Operand> attributes) {
  const auto found = signatures().find(fmt::format("{} {}", dialect, node.callee));
  if (found == signatures().end()) return false;
  const std::vector<Parameter>& parameters = found->second.parameters;
  for (Operand& attribute : attributes) {
    if (std::ranges::count(parameters, attribute.name, &Parameter::theirs) > 0)
      node.operands.push_back(std::move(attribute));
  }

  std::vector<bool> given(parameters.size());
  for (size_t i = 0; i < node.operands.size(); ++i) {
    std::string& name = node.operands[i].name;
    const size_t which =
        name.empty() ? i : std::ranges::find(parameters, name, &Parameter::theirs) - parameters.begin();
    if (which >= parameters.size()) {
      throw(name.empty() ? bad_input("{} takes at most {} operands", node.callee, parameters.size())
                         : bad_input("{} has no operand `{}`", node.callee, name))
          .at(node.span);
    }
    if (given[which]) throw bad_input("`{}` of {} is given twice", parameters[which].theirs, node.callee).at(node.span);
    given[which] = true;
    name = parameters[which].ours;
  }
  for (size_t i = 0; i < parameters.size(); ++i) {
    if (given[i]) continue;
    if (!parameters[i].is_optional) throw bad_input("{} needs `{}`", node.callee, parameters[i].theirs).at(node.span);
    if (!parameters[i].fallback.is_none())
      node.operands.push_back({parameters[i].ours, Arg::literal(parameters[i].fallback)});
  }
  node.kind = Node::Kind::Op;
  node.op = found->second.op;
  return true;
}

}  // namespace assay
