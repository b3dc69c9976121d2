// State that TVM keeps for each sequence of a batch: the paged KV cache and the RNN state. The host brackets each call
// of the model with begin_forward and end_forward, which say whose tokens the call is given.
#pragma once

#include "ops/runtime/builtins.h"

namespace assay {

class SequenceState : public Object {
 public:
  // By layer, and then by the kind of tensor.
  using ByLayer = std::map<std::pair<int64_t, int64_t>, Tensor>;

  struct Sequence {
    int64_t length = 0;  // before the call in progress
    ByLayer held;
    ByLayer next;                  // what the call in progress has put in the place of some of those
    std::vector<ByLayer> history;  // what was held before each of the last calls, where `forget` needs that
  };

  // The tokens that one sequence has in the call in progress.
  struct Part {
    Sequence* sequence = nullptr;
    int64_t first = 0;
    int64_t count = 0;
  };

  bool has(int64_t id) const { return sequences_.contains(id); }
  void add(int64_t id, Sequence sequence);
  void remove(int64_t id);
  void clear();
  Sequence& at(int64_t id);
  // Takes back the last `count` tokens.
  void pop(int64_t id, int64_t count);

  void begin_forward(const std::vector<int64_t>& ids, const std::vector<int64_t>& lengths);
  void end_forward();
  // For the builtins. A call that never asks adds no tokens.
  const std::vector<Part>& parts();
  // Likewise, for an operand that has a row for each token.
  const std::vector<Part>& parts(int64_t tokens);

 protected:
  virtual void forget(Sequence& sequence, int64_t count) = 0;
  virtual void remember(Sequence& /*sequence*/, int64_t /*count*/) {}

 private:
  std::map<int64_t, Sequence> sequences_;
  std::vector<Part> parts_;
  bool is_used_ = false;
};

// For an op with the trait kStateful.
void mark_read(const Tensor& tensor);

// Operand `name`, which must be a `State`.
template <class State>
State& state_in(const Call& call, std::string_view name, std::string_view wanted) {
  auto* state = call.value(name).object<State>();
  if (state) return *state;
  throw bad_input("{} needs {}, but is given {}", call.node().callee, wanted, describe(call.value(name)))
      .note("the function that creates it must be in the dump, or in a file that --link adds");
}

}  // namespace assay
