// Recurrent layers. Products and the state are held in float32, gates are computed in float64, and results are rounded
// once more to their type.
#include "ops/defs/families.h"
#include "ops/engine/product.h"

namespace assay {
namespace {

using Activation = Term (*)(const Term&);

Activation activation_of(const Call& call, std::string_view name) {
  const Activation hard = [](const Term& x) { return minimum(maximum(0.2 * x + 0.5, 0), 1); };
  const std::array<Activation, 7> functions = {[](const Term& x) { return Term::apply(ScalarOp::Sigmoid, {x}); },
                                               tanh,
                                               tanh,
                                               [](const Term& x) { return maximum(x, 0); },
                                               [](const Term& x) { return x; },
                                               hard,
                                               hard};
  return functions[choice_of(call, name,
                             {"sigmoid", "tanh", "scaled_tanh", "relu", "linear", "hard_sigmoid", "sigmoid_hard"})];
}

// bias + x * weight', where x is [..., inputs] and the weight is [outputs, inputs].
Tensor project(const Tensor& x, const Tensor& weight, const Tensor& bias, Precision precision) {
  Shape box = x.shape();
  box.insert(box.end() - 1, weight.size(0));
  return sum_of_products(with_axis(x, x.rank() - 1).broadcast_to(box), weight.broadcast_to(box), 1, bias, DType::F32,
                         precision);
}

// One direction of a layer. The weights have a block of `hidden` rows for each gate.
struct Direction {
  Tensor inputs;  // their share of each gate, as [steps, batch, gates * hidden]
  Tensor weight;  // on the hidden state
  int64_t hidden = 0;
  Precision precision = Precision::Declared;

  Term wide(const Tensor& x) const { return Term(x, precision).as(DType::F64); }
  Tensor block(const Tensor& x, int64_t gate) const { return x.sliced(x.rank() - 1, gate * hidden, hidden); }
  Term gate(const Tensor& x, int64_t gate) const { return wide(block(x, gate)); }
  static Tensor kept(const Term& x) { return dense(x.as(DType::F32).tensor()); }
};

using Memory = std::vector<Tensor>;  // h, and for an LSTM c, each [batch, hidden]
// Takes one step, given the inputs' share of the gates.
using Cell = std::function<Memory(const Direction& layer, const Tensor& inputs, const Memory& state)>;

struct Kind {
  int64_t gates;
  std::vector<std::string> states;
  // `suffix` ends the names of this direction's operands.
  Cell (*make_cell)(const Call& call, const std::string& suffix, int64_t hidden);
};

Tensor optional_vector(const Call& call, const std::string& name, int64_t size) {
  if (!call.has(name)) return {};
  note_use(call.tensor(name), {Use::Kind::Addend});
  return shaped_tensor(call, name, {size});
}

Cell plain_cell(const Call& call, const std::string& /*suffix*/, int64_t /*hidden*/) {
  return [activation = activation_of(call, "activation")](const Direction& layer, const Tensor& inputs,
                                                          const Memory& state) {
    return Memory{Direction::kept(activation(layer.wide(project(state[0], layer.weight, inputs, layer.precision))))};
  };
}

// The gates are input, forget, output and cell.
Cell lstm_cell(const Call& call, const std::string& suffix, int64_t hidden) {
  const Activation gating = activation_of(call, "recurrent_activation");
  const Activation on_cell = activation_of(call, "cell_activation");
  const Activation on_output = activation_of(call, "activation");
  const Tensor peephole = optional_vector(call, "peephole" + suffix, 3 * hidden);
  const auto clip = call.has("clip") ? std::optional(number(call, "clip")) : std::nullopt;
  return [=](const Direction& layer, const Tensor& inputs, const Memory& state) {
    const Tensor sums = project(state[0], layer.weight, inputs, layer.precision);
    const auto gate = [&](int64_t which, const Tensor& cell) {
      const Term sum = layer.gate(sums, which);
      return gating(peephole ? sum + layer.gate(peephole, which) * layer.wide(cell) : sum);
    };
    const Term free = gate(1, state[1]) * layer.wide(state[1]) + gate(0, state[1]) * on_cell(layer.gate(sums, 3));
    const Tensor cell = Direction::kept(clip ? minimum(maximum(free, -*clip), *clip) : free);
    return Memory{Direction::kept(gate(2, cell) * on_output(layer.wide(cell))), cell};
  };
}

bool resets_after(const Call& call) { return call.has("reset_after") && call.flag("reset_after"); }

// The gates are reset, candidate and update. With `reset_after`, the reset gate scales the product and `bias`, as in
// PyTorch; without it, the hidden state before the product.
Cell gru_cell(const Call& call, const std::string& /*suffix*/, int64_t hidden) {
  const Activation gating = activation_of(call, "recurrent_activation");
  const Activation activation = activation_of(call, "activation");
  const bool is_after = resets_after(call);
  const Tensor bias = optional_vector(call, "bias", 3 * hidden);
  return [=](const Direction& layer, const Tensor& inputs, const Memory& state) {
    const auto share = [&](int64_t gate, const Tensor& h) {
      return layer.wide(project(h, layer.weight.sliced(0, gate * hidden, hidden), bias ? layer.block(bias, gate) : bias,
                                layer.precision));
    };
    const Term h = layer.wide(state[0]);
    const Term reset = gating(layer.gate(inputs, 0) + share(0, state[0]));
    const Term update = gating(layer.gate(inputs, 2) + share(2, state[0]));
    const Term candidate = activation(layer.gate(inputs, 1) +
                                      (is_after ? reset * share(1, state[0]) : share(1, Direction::kept(reset * h))));
    return Memory{Direction::kept((1 - update) * candidate + update * h)};
  };
}

// [steps + states, batch, hidden]: h after each step, in the order in which they are taken, and then the last state.
Tensor run_direction(const Call& call, const Kind& kind, const Tensor& x, const std::string& suffix,
                     const Memory& first) {
  const int64_t hidden = first[0].size(1);
  const Precision precision = call.precision();
  const Tensor& on_input = shaped_tensor(call, "weight_ih" + suffix, {kind.gates * hidden, x.size(2)});
  const Tensor& on_hidden = shaped_tensor(call, "weight_hh" + suffix, {kind.gates * hidden, hidden});
  note_use(on_input, {Use::Kind::Weight, static_cast<double>(x.size(2))});
  note_use(on_hidden, {Use::Kind::Weight, static_cast<double>(hidden)});
  const Tensor bias =
      optional_vector(call, kind.make_cell == gru_cell ? "input_bias" : "bias" + suffix, kind.gates * hidden);
  // Each step reads the whole weight, so it is decoded and transposed once.
  const Tensor weight = transposed_matrices(call.term(transposed_matrices(on_hidden)).as(DType::F32).tensor());
  const Direction layer{project(x, on_input, bias, precision), weight, hidden, precision};
  const Cell cell = kind.make_cell(call, suffix, hidden);
  const int64_t steps = x.size(0);
  return call.defer({DType::F32, {steps + std::ssize(first), x.size(1), hidden}}, [=](const Tensor& out) {
    const auto row = [](const Tensor& all, int64_t i) { return without_axes(all.sliced(0, i, 1), {0}); };
    Memory state = first;
    for (int64_t step = 0; step < steps; ++step) {
      state = cell(layer, row(layer.inputs, step), state);
      Term(state[0], precision).store(row(out, step));
    }
    for (int64_t i = 0; i < std::ssize(state); ++i) Term(state[i], precision).store(row(out, steps + i));
  });
}

Value run_layer(const Call& call, const Kind& kind) {
  enum Way : uint8_t { kForward, kReverse, kBoth };
  const Tensor& x = real_tensor(call, "x", 3);
  shaped_tensor(call, "x", {x.size(0), x.size(1), x.size(2)});
  const size_t way = choice_of(call, "direction", {"forward", "reverse", "bidirectional"});
  const int64_t steps = x.size(0);
  const int64_t hidden = call.tensor("weight_hh").size(-1);
  const int64_t directions = way == kBoth ? 2 : 1;
  const auto reversed = [&](const Tensor& sequence) { return sequence.sliced(0, steps - 1, steps, -1); };

  std::vector<std::vector<Tensor>> parts(1 + kind.states.size());  // by result, then by direction
  for (int64_t direction = 0; direction < directions; ++direction) {
    Memory first;
    for (const std::string& name : kind.states)
      first.push_back(
          shaped_tensor(call, name, {x.size(1), directions * hidden}).sliced(1, direction * hidden, hidden));
    const Tensor all = run_direction(call, kind, way == kReverse || direction == 1 ? reversed(x) : x,
                                     direction == 1 ? "_back" : "", first);
    const auto result = [&](const Tensor& part) { return call.term(part).as(x.dtype()).tensor(); };
    const Tensor sequence = direction == 1 ? reversed(all.sliced(0, 0, steps)) : all.sliced(0, 0, steps);
    parts[0].push_back(result(call.flag("output_sequence") ? sequence : all.sliced(0, steps, 1)));
    for (int64_t i = 0; i < std::ssize(first); ++i)
      parts[1 + i].push_back(result(without_axes(all.sliced(0, steps + i, 1), {0})));
  }
  Value::Tuple results;
  for (const auto& both : parts) results.emplace_back(concatenate(both, both[0].rank() - 1, false, call.precision()));
  return results;
}

}  // namespace

std::vector<Op> recurrent_ops() {
  return {
      {{"mil rnn(x, initial_h, weight_ih, weight_hh, bias?, direction='forward', output_sequence=false, "
        "activation='tanh')"},
       "h = activation(weight_ih * x + weight_hh * h + bias) for each step. Gives the sequence and the last h",
       [](const Call& call) { return run_layer(call, {1, {"initial_h"}, plain_cell}); }},
      {{"mil gru(x, initial_h, weight_ih, weight_hh, bias?, direction='forward', output_sequence=false, "
        "recurrent_activation='sigmoid', activation='tanh', reset_after?, input_bias?)"},
       "A gated recurrent unit, with rows for reset, candidate and update. Gives the sequence and the last h",
       [](const Call& call) { return run_layer(call, {3, {"initial_h"}, gru_cell}); }},
      {{"mil lstm(x, initial_h, initial_c, weight_ih, weight_hh, bias?, peephole?, weight_ih_back?, weight_hh_back?, "
        "bias_back?, peephole_back?, direction='forward', output_sequence=false, recurrent_activation='sigmoid', "
        "cell_activation='tanh', activation='tanh', clip?)"},
       "Long short-term memory, with rows for input, forget, output and cell. Gives the sequence and the last h and c",
       [](const Call& call) { return run_layer(call, {4, {"initial_h", "initial_c"}, lstm_cell}); }},
  };
}

}  // namespace assay
