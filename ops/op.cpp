#include "ops/op.h"

#include <algorithm>
#include <unordered_map>

#include "ir/error.h"
#include "ir/numerals.h"
#include "ops/lookup.h"

namespace assay {

// X(name, title): `name_ops()` returns the family's entries.
#define ASSAY_OP_FAMILIES(X)                           \
  X(arithmetic, "Arithmetic")                          \
  X(logic, "Comparison and logic")                     \
  X(activation, "Activations")                         \
  X(reduction, "Reductions")                           \
  X(ordering, "Sorting and scanning")                  \
  X(normalization, "Normalization")                    \
  X(product, "Matrix products")                        \
  X(attention, "Attention")                            \
  X(convolution, "Convolution")                        \
  X(pooling, "Pooling")                                \
  X(recurrent, "Recurrent layers")                     \
  X(creation, "Making tensors")                        \
  X(random, "Random numbers")                          \
  X(shape, "Shapes")                                   \
  X(slicing, "Slices")                                 \
  X(indexing, "Gather and scatter")                    \
  X(block, "Padding and blocks")                       \
  X(resize, "Resizing")                                \
  X(sampling, "Sampling images")                       \
  X(detection, "Detection")                            \
  X(compression, "Palettes")                           \
  X(quantization, "Quantization")                      \
  X(sparsity, "Sparse weights")                        \
  X(control, "Control flow, lists and state")          \
  X(relax_elementwise, "Relax: elementwise")           \
  X(relax_creation, "Relax: making tensors")           \
  X(relax_movement, "Relax: moving elements")          \
  X(relax_statistics, "Relax: sums, order and losses") \
  X(relax_window, "Relax: convolution and pooling")    \
  X(relax_layer, "Relax: normalization and attention") \
  X(relax_image, "Relax: images")                      \
  X(relax_region, "Relax: regions and anchors")        \
  X(relax_suppression, "Relax: suppressing boxes")     \
  X(allocation, "Memory")                              \
  X(shape_heap, "The shape heap")                      \
  X(object, "Tuples, closures and shapes")             \
  X(kv_cache, "KV caches")                             \
  X(paged_cache, "Paged KV caches")                    \
  X(rnn_state, "RNN states")                           \
  X(sequence, "The sequences of those two")            \
  X(collective, "Collectives")

#define ASSAY_DECLARE(name, title) std::vector<Op> name##_ops();
ASSAY_OP_FAMILIES(ASSAY_DECLARE)
#undef ASSAY_DECLARE

namespace {

struct Parameter {
  std::string theirs;
  std::string ours;
  bool is_optional = false;
  bool is_variadic = false;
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
  parameter.is_variadic = text.ends_with("...");
  if (parameter.is_variadic) text.resize(text.size() - 3);
  if (const size_t mark = text.find_first_of("=?"); mark != std::string::npos) {
    parameter.is_optional = true;
    if (text[mark] == '=') parameter.fallback = parse_default(text.substr(mark + 1));
    text.resize(mark);
  }
  parameter.theirs = text.substr(0, text.find(':'));
  parameter.ours = text.substr(text.find(':') + 1);
  return parameter;
}

std::vector<Parameter> parameters_in(const std::string& spelling) {
  std::vector<Parameter> parameters;
  for (size_t begin = spelling.find('(') + 1; begin + 1 < spelling.size();) {
    const size_t end = spelling.find_first_of(",)", begin);
    parameters.push_back(parse_parameter(spelling.substr(begin, end - begin)));
    begin = end + 2;
  }
  return parameters;
}

// By "DIALECT NAME".
const std::unordered_map<std::string, Signature>& signatures() {
  static const auto table = [] {
    std::unordered_map<std::string, Signature> built;
    for (const OpFamily& family : op_families()) {
      for (const Op& op : family.ops) {
        for (const std::string& spelling : op.spellings)
          built[spelling.substr(0, spelling.find('('))] = {&op, parameters_in(spelling)};
      }
    }
    return built;
  }();
  return table;
}

// Makes one tuple of the operands that are given by position, from `first` on.
void gather_rest(std::vector<Operand>& operands, int64_t first, const std::string& name) {
  const auto begin = operands.begin() + std::min(first, std::ssize(operands));
  const auto end = std::find_if(begin, operands.end(), [](const Operand& operand) { return !operand.name.empty(); });
  Operand rest{name, {.kind = Arg::Kind::Tuple}};
  for (auto operand = begin; operand != end; ++operand) rest.arg.items.push_back(std::move(operand->arg));
  operands.insert(operands.erase(begin, end), std::move(rest));
}

}  // namespace

bool Clue::admits(const TensorType& type) const {
  const int64_t bytes = bytes_for(type.dtype, element_count(type.shape));
  return dtype.value_or(type.dtype) == type.dtype && bytes >= least_bytes && bytes <= most_bytes.value_or(bytes);
}

const std::vector<OpFamily>& op_families() {
  static const std::vector<OpFamily> families = [] {
    std::vector<OpFamily> all;
#define ASSAY_ADD(name, title) all.push_back({title, name##_ops()});
    ASSAY_OP_FAMILIES(ASSAY_ADD)
#undef ASSAY_ADD
    return all;
  }();
  return families;
}

const Op* find_op(std::string_view dialect, std::string_view name) {
  return signatures().at(fmt::format("{} {}", dialect, name)).op;
}

std::vector<Operand> default_operands(std::string_view dialect, std::string_view name) {
  std::vector<Operand> operands;
  for (const Parameter& parameter : signatures().at(fmt::format("{} {}", dialect, name)).parameters) {
    if (!parameter.fallback.is_none()) operands.push_back({parameter.ours, Arg::literal(parameter.fallback)});
  }
  return operands;
}

bool bind_op(Node& node, std::string_view dialect, std::vector<Operand> attributes) {
  const auto found = signatures().find(fmt::format("{} {}", dialect, node.callee));
  if (found == signatures().end()) return false;
  const std::vector<Parameter>& parameters = found->second.parameters;
  for (Operand& attribute : attributes) {
    if (std::ranges::count(parameters, attribute.name, &Parameter::theirs) > 0)
      node.operands.push_back(std::move(attribute));
  }

  if (const auto rest = std::ranges::find(parameters, true, &Parameter::is_variadic); rest != parameters.end())
    gather_rest(node.operands, rest - parameters.begin(), rest->theirs);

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
  node.kind = found->second.op->kind;
  if (node.kind == Node::Kind::Op) node.op = found->second.op;
  return true;
}

}  // namespace assay
