// After src/runtime/vm/kv_state.cc.
#include "ops/runtime/sequences.h"

#include <algorithm>
#include <utility>

#include "ops/placeholder.h"

namespace assay {

void SequenceState::add(int64_t id, Sequence sequence) {
  if (!sequences_.emplace(id, std::move(sequence)).second) throw fault("there is a sequence {} already", id);
}

void SequenceState::remove(int64_t id) {
  at(id);
  parts_.clear();
  sequences_.erase(id);
}

void SequenceState::clear() {
  parts_.clear();
  sequences_.clear();
}

SequenceState::Sequence& SequenceState::at(int64_t id) {
  if (!has(id)) throw fault("there is no sequence {}", id);
  return sequences_.at(id);
}

void SequenceState::pop(int64_t id, int64_t count) {
  Sequence& sequence = at(id);
  if (count < 0 || count > sequence.length)
    throw fault("cannot take back {} tokens of a sequence of {}", count, sequence.length);
  forget(sequence, count);
  sequence.length -= count;
}

void SequenceState::begin_forward(const std::vector<int64_t>& ids, const std::vector<int64_t>& lengths) {
  if (ids.size() != lengths.size())
    throw bad_input("there are {} sequences, but {} lengths", ids.size(), lengths.size());
  parts_.clear();
  is_used_ = false;
  for (size_t i = 0; i < ids.size(); ++i) {
    Sequence* sequence = &at(ids[i]);
    if (std::ranges::count(parts_, sequence, &Part::sequence) > 0)
      throw bad_input("sequence {} is in the batch twice", ids[i]);
    if (lengths[i] < 1 || lengths[i] > kMaxElements) throw bad_input("a sequence cannot add {} tokens", lengths[i]);
    sequence->next.clear();
    parts_.push_back({sequence, i == 0 ? 0 : parts_.back().first + parts_.back().count, lengths[i]});
  }
}

void SequenceState::end_forward() {
  for (const Part& part : std::exchange(parts_, {})) {
    if (!is_used_) break;
    Sequence& sequence = *part.sequence;
    remember(sequence, part.count);
    for (auto& [key, tensor] : std::exchange(sequence.next, {})) sequence.held[key] = std::move(tensor);
    sequence.length += part.count;
  }
}

const std::vector<SequenceState::Part>& SequenceState::parts() {
  if (parts_.empty()) {
    throw bad_input("nothing says which sequences this call is for")
        .note("pass the state as an argument of the step, with \"lengths\" if the step has no tensor of tokens");
  }
  is_used_ = true;
  return parts_;
}

const std::vector<SequenceState::Part>& SequenceState::parts(int64_t tokens) {
  const int64_t expected = parts().back().first + parts().back().count;
  if (tokens != expected) {
    throw bad_input("this has {} tokens, but the sequences of the step add {}", tokens, expected)
        .note("give the step of the plan its \"lengths\": how many tokens each sequence adds");
  }
  return parts_;
}

void mark_read(const Tensor& tensor) {
  for (const auto& origin : origins_of(tensor)) origin->is_read = true;
}

namespace {

Op builtin(const std::string& ending, std::string meaning, void (*act)(SequenceState&, const Call&)) {
  return {{"packed vm.builtin.kv_state_" + ending},
          std::move(meaning),
          [act](const Call& call) {
            act(state_in<SequenceState>(call, "state", "a paged KV cache or an RNN state"), call);
            return Value::Tuple();
          },
          Op::kStateful};
}

void fork(SequenceState& state, const Call& call) {
  const SequenceState::Sequence parent = state.at(call.integer("id"));
  state.add(call.integer("child"), parent);
  if (call.integer("position") >= 0) state.pop(call.integer("child"), parent.length - call.integer("position"));
}

}  // namespace

std::vector<Op> sequence_ops() {
  using State = SequenceState&;
  return {
      builtin("clear(state)", "Removes every sequence", [](State state, const Call&) { state.clear(); }),
      builtin("add_sequence(state, id)", "Adds an empty sequence",
              [](State state, const Call& call) { state.add(call.integer("id"), {}); }),
      builtin("remove_sequence(state, id)", "Removes a sequence",
              [](State state, const Call& call) { state.remove(call.integer("id")); }),
      builtin("fork_sequence(state, id, child, position=-1)", "Copies a sequence, or its tokens before a position",
              fork),
      builtin("popn(state, id, count)", "Takes back the last tokens of a sequence",
              [](State state, const Call& call) { state.pop(call.integer("id"), call.integer("count")); }),
      builtin(
          "begin_forward(state, ids, lengths)", "Says how many tokens each sequence adds in the next call",
          [](State state, const Call& call) { state.begin_forward(call.integers("ids"), call.integers("lengths")); }),
      builtin("end_forward(state)", "Keeps what that call added",
              [](State state, const Call&) { state.end_forward(); }),
  };
}

}  // namespace assay
