// The recurrent state of RWKV and its kin, after src/runtime/vm/rnn_state.cc.
#include "ops/defs/families.h"
#include "ops/runtime/sequences.h"

namespace assay {
namespace {

class RnnState final : public SequenceState {
 public:
  explicit RnnState(const Call& call)
      : layers_(call.integer("layers")), slots_(call.integer("history")), initial_(call.tensors("initial")) {
    if (slots_ < 1) throw fault("an RNN state needs a history of at least 1");
  }

  std::string description() const override { return "an RNN state"; }

  // What is set goes to the next slot of the history, which is the current one only if there is no other.
  Tensor get(const Call& call) {
    const auto key = key_in(call);
    std::vector<Tensor> rows;
    for (const Part& part : parts()) {
      const ByLayer& from =
          slots_ == 1 && part.sequence->next.contains(key) ? part.sequence->next : part.sequence->held;
      if (!from.contains(key) && part.sequence->length > 0)
        throw fault("the last call did not set state {} of layer {}", key.second, key.first);
      rows.push_back(from.contains(key) ? from.at(key) : reshaped(initial_[key.second], type_of(key.second, 1).shape));
      mark_read(rows.back());
    }
    return concatenate(rows, 0, false, call.precision());
  }

  void set(const Call& call) {
    const auto key = key_in(call);
    const Tensor& rows = call.tensor("x");
    const TensorType wanted = type_of(key.second, std::ssize(parts()));
    if (rows.type() != wanted)
      throw fault("state {} of this batch is {}, but is set to {}", key.second, to_string(wanted),
                  to_string(rows.type()));
    mark_read(rows);
    if (!call.context().is_check) rows.storage().force();
    for (int64_t i = 0; i < rows.size(0); ++i) parts()[i].sequence->next[key] = rows.sliced(0, i, 1);
  }

 private:
  std::pair<int64_t, int64_t> key_in(const Call& call) const {
    const int64_t layer = call.integer("layer");
    const int64_t id = call.integer("id");
    if (layer < 0 || layer >= layers_ || id < 0 || id >= std::ssize(initial_))
      throw fault("there is no state {} in layer {}", id, layer);
    return {layer, id};
  }

  TensorType type_of(int64_t id, int64_t batch) const {
    TensorType type = initial_[id].type();
    type.shape.insert(type.shape.begin(), batch);
    return type;
  }

  // Only calls that add one token can be taken back.
  void remember(Sequence& sequence, int64_t count) override {
    sequence.history.push_back(sequence.held);
    const int64_t kept = count > 1 ? 0 : std::min(std::ssize(sequence.history), slots_ - 1);
    sequence.history.erase(sequence.history.begin(), sequence.history.end() - kept);
    if (slots_ > 1) sequence.held.clear();
  }

  void forget(Sequence& sequence, int64_t count) override {
    if (count > std::ssize(sequence.history))
      throw fault("cannot take back {} tokens: the history has {}", count, sequence.history.size());
    for (; count > 0; --count, sequence.history.pop_back()) sequence.held = sequence.history.back();
  }

  int64_t layers_;
  int64_t slots_;
  std::vector<Tensor> initial_;
};

RnnState& rnn_in(const Call& call) { return state_in<RnnState>(call, "rnn", "an RNN state"); }

}  // namespace

std::vector<Op> rnn_state_ops() {
  return {
      {{"packed vm.builtin.rnn_state_create(layers, sequences, history, getters, setters, initial)"},
       "A new RNN state. Each sequence starts with the initial tensors in every layer",
       [](const Call& call) { return std::shared_ptr<Object>(std::make_shared<RnnState>(call)); },
       Op::kStateful},
      {{"packed vm.builtin.rnn_state_get(rnn, layer, id, out?)"},
       "One state of a layer, with a row for each sequence of the batch",
       [](const Call& call) { return rnn_in(call).get(call); },
       Op::kStateful},
      {{"packed vm.builtin.rnn_state_set(rnn, layer, id, x)"},
       "Sets that state for the next call",
       [](const Call& call) {
         rnn_in(call).set(call);
         return call.value("rnn");
       },
       Op::kStateful},
  };
}

}  // namespace assay
