// Runs one call of a function on one rank. Its stack is explicit, so that it can stop at a collective and go on later.
//
// A check is the same run on placeholders: ops give the types of their results, and kernels are only matched against
// their arguments.
#pragma once

#include <deque>
#include <map>
#include <set>

#include "interp/constants.h"
#include "interp/liveness.h"
#include "interp/observer.h"
#include "interp/tir/kernels.h"
#include "ops/placeholder.h"
#include "ops/runtime/host.h"

namespace assay {

using Dims = std::map<std::string, Value>;  // numbers for symbols that no argument fixes

// What all the calls and ranks of a run share.
struct Runtime {
  const Module& module;
  Constants constants;
  tir::Kernels kernels;
  std::map<const Function*, Liveness> liveness;
  std::map<const Kernel*, std::vector<BufferRole>> roles;
  // Found by the check: the missing integer inputs that reach each node.
  std::map<const Node*, Demands> synthetic_integers;
};

class Machine final : Host {
 public:
  Machine(Runtime& runtime, const Context& context, Observer& observer)
      : runtime_(runtime), context_(context), observer_(observer) {
    context_.host = this;
  }
  Machine(const Machine&) = delete;
  Machine& operator=(const Machine&) = delete;

  void start(const Function& function, std::vector<Value> arguments, const Dims& dims);
  // Runs until the function returns or reaches a collective.
  void run();

  // The collective that it has stopped at, or null if it has returned.
  const Node* waiting_at() const { return waiting_ ? &waiting_->node() : nullptr; }
  // Its name and settings, on which all ranks must agree.
  std::string collective() const;
  const Tensor& contribution() const;
  // Completes the collective, given the tensors of all ranks.
  void resume(const std::vector<Tensor>& contributions);
  const Value& result() const { return result_; }

 private:
  struct Frame {
    const Function& function;
    const Liveness& liveness;
    Symbols symbols;
    std::vector<Value> variables;
    std::string path;
  };

  // A region in progress. It was entered from the current node of the activation below it.
  struct Activation {
    const Region* region = nullptr;
    size_t next = 0;
    std::vector<Value> carried;  // a loop's variables; in a check, what the other arm of a branch gave
    int64_t iteration = -1;
  };

  const Module& module() const override { return runtime_.module; }
  Launcher launcher(const Kernel& kernel) override;
  void result_follows_from(std::vector<Value> operands, Repeat repeat) override {
    explained_ = {.operands = std::move(operands), .repeat = std::move(repeat)};
  }

  Frame& frame() { return frames_.back(); }
  const Node& current() const { return activations_.back().region->nodes[activations_.back().next]; }
  template <class Action>
  void explaining_errors(const Action& action);

  Value evaluate(const Arg& arg);
  std::vector<Value> evaluate_operands(const Node& node);
  void execute(const Node& node);
  void execute_op(const Node& node);
  void finish_op(Call call);
  void report(Call& call, const Value& result);
  void execute_call(const Node& node);
  Value make_closure(const Arg& arg, Value::Tuple captured);
  const std::vector<BufferRole>& roles_of(const Kernel& kernel);
  std::vector<Value> take_allocations(const Kernel& kernel, std::vector<Value>& values);
  Value call_kernel(const Node& node, const Kernel& kernel, std::vector<Value> values);
  void enter_function(const Function& function, std::vector<Value> arguments, const Dims& dims, std::string path);
  void enter_region(const Region& region, std::vector<Value> carried, int64_t iteration);
  void leave_region();
  void continue_loop(const Node& node, Activation finished, std::vector<Value> results);
  std::optional<bool> truth_of(const Value& condition) const;
  void complete(const Value& value);
  void bind(int variable, Value value);

  // For checks.
  Value as_declared(const Type& type);
  Value as_declared(const Node& node);
  void forget_written(const Node& node, const std::vector<Value>& values);
  void note_reads(const Node& node, const std::vector<Value>& values);

  Runtime& runtime_;
  Context context_;
  Observer& observer_;
  std::deque<Frame> frames_;
  std::vector<Activation> activations_;
  std::optional<Call> waiting_;
  std::optional<Application> explained_;  // by the stateful op in progress
  std::set<const Demand*> read_;
  std::shared_ptr<Demand> last_read_;  // the latest to be read for the first time
  bool has_unknowns_ = false;          // a check has met a value that it cannot type
  Value result_;
};

}  // namespace assay
