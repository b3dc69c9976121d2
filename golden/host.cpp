#include "golden/host.h"

#include <algorithm>
#include <numeric>

#include "interp/entry.h"
#include "ops/kv_cache.h"
#include "ops/runtime/sequences.h"

namespace assay {
namespace {

constexpr int64_t kMostSequences = 1 << 16;

// How the names of the builtins that create the state in `parameter` go on, going by the first that reads it.
std::string_view creator_for(const Function& entry, int parameter) {
  std::set<int> names = {parameter};
  std::string_view found;
  for_each_node(entry.body, [&](const Node& node) {
    for (const Operand& operand : node.operands) {
      if (operand.arg.kind != Arg::Kind::Variable || !names.contains(operand.arg.id) || !found.empty()) continue;
      if (node.kind == Node::Kind::Bind) names.insert(node.results.begin(), node.results.end());
      found = operand.name == "paged" ? "paged_" : operand.name == "rnn" ? "rnn_state" : "";
    }
  });
  return found;
}

// MLC-LLM may have one for FlashInfer, whose kernels are in no dump, beside the one for its own.
const Function* find_creator(const Module& module, std::string_view kind) {
  for (const Function& function : module.functions) {
    bool creates = false;
    for_each_node(function.body, [&](const Node& node) {
      creates |=
          node.op && node.callee.find(kind) != std::string::npos && node.callee.find("create") != std::string::npos;
    });
    const auto is_shape = [&](int id) {
      return function.variables[id].type.kind == Type::Kind::Shape && function.variables[id].type.dims;
    };
    if (creates && std::ranges::all_of(function.body.parameters, is_shape) &&
        missing_callees(module, {&function}).empty())
      return &function;
  }
  return nullptr;
}

// Its parameters are capacities, which change no result.
Value call_creator(const Function& creator, Runtime& runtime, const Context& context) {
  constexpr int64_t kCapacity = 16;
  std::vector<Value> arguments;
  for (const int id : creator.body.parameters) {
    const Variable& parameter = creator.variables[id];
    ShapeValue shape;
    for (const Dim& dim : parameter.type.dims.value())
      shape.sizes.push_back(dim.size >= 0 ? dim.size : parameter.name.starts_with("support_sliding") ? 0 : kCapacity);
    arguments.emplace_back(shape);
  }
  require_runnable(runtime.module, {&creator});
  Observer nobody;
  Machine machine(runtime, context, nobody);
  machine.start(creator, std::move(arguments), {});
  machine.run();
  return machine.result();
}

void for_each_state(const Value& value, std::set<SequenceState*>& states) {
  if (auto* state = value.object<SequenceState>()) states.insert(state);
  for (size_t i = 0; value.tuple() && i < value.tuple()->size(); ++i) for_each_state((*value.tuple())[i], states);
}

std::set<SequenceState*> states_in(const std::vector<Value>& arguments) {
  std::set<SequenceState*> states;
  for (const Value& argument : arguments) for_each_state(argument, states);
  return states;
}

// The first tensor holds the tokens, as numbers or as embeddings: (sequences, tokens), or (tokens) of one sequence.
std::vector<int64_t> lengths_of(const PlanStep& step, const std::vector<Value>& arguments) {
  const auto first = std::ranges::find_if(arguments, [](const Value& value) { return value.get<Tensor>(); });
  if (!step.lengths.empty() || first == arguments.end()) return step.lengths;
  const Tensor& tokens = *first->get<Tensor>();
  const int64_t axes = static_cast<int64_t>(tokens.rank()) - (is_float(tokens.dtype()) ? 1 : 0);
  if (axes < 1 || tokens.count() == 0) return {};
  if (axes == 1) return {tokens.size(0)};
  if (tokens.size(0) > kMostSequences) throw bad_input("a batch is limited to {} sequences", kMostSequences);
  return std::vector<int64_t>(tokens.size(0), tokens.size(1));
}

}  // namespace

void create_states(const Function& entry, std::vector<Value>& arguments, Runtime& runtime, const Context& context) {
  for (size_t i = 0; i < arguments.size(); ++i) {
    const auto* unsupplied = arguments[i].object<KvCache>();
    const std::string_view kind =
        unsupplied && unsupplied->length() == 0 ? creator_for(entry, entry.body.parameters[i]) : "";
    if (const Function* creator = kind.empty() ? nullptr : find_creator(runtime.module, kind))
      arguments[i] = call_creator(*creator, runtime, context);
  }
}

void begin_forward(const PlanStep& step, const std::vector<Value>& arguments) {
  const std::set<SequenceState*> states = states_in(arguments);
  if (states.empty() && !(step.sequences.empty() && step.lengths.empty()))
    throw bad_input("\"sequences\" and \"lengths\" are for a step that takes a paged KV cache or an RNN state");
  for (SequenceState* state : states) {
    const std::vector<int64_t> lengths = lengths_of(step, arguments);
    std::vector<int64_t> ids = step.sequences;
    if (ids.empty()) {
      ids.resize(lengths.size());
      std::iota(ids.begin(), ids.end(), 0);
    }
    for (const int64_t id : ids) {
      if (!state->has(id)) state->add(id, {});
    }
    state->begin_forward(ids, lengths);
  }
}

void end_forward(const std::vector<Value>& arguments) {
  for (SequenceState* state : states_in(arguments)) state->end_forward();
}

}  // namespace assay
