// How a run is watched: for dumps, progress and comparison.
#pragma once

#include <functional>

#include "ir/graph.h"

namespace assay {

// Where in a run a value was bound.
struct Site {
  const Function* function = nullptr;
  const Node* node = nullptr;
  int variable = 0;
  int rank = 0;
  std::string path;                 // the calls that lead there, as the names of their results: "lv3/lv1"
  std::vector<int64_t> iterations;  // of the loops around it
  bool names_parameter = false;

  const std::string& name() const { return function->variables[variable].name; }
};

// One use of an op or a kernel.
struct Application {
  const Function* function = nullptr;
  const Node* node = nullptr;
  const Kernel* kernel = nullptr;  // if it calls one
  std::vector<Value> operands;
  Value result;
  // Does the same to other operands of the same types. The result may be deferred. Null for an op that changes state.
  std::function<Value(std::vector<Value> operands, Precision precision)> repeat;
};

class Observer {
 public:
  virtual ~Observer() = default;
  // Called before each statement of the entry function.
  virtual void progress(size_t /*done*/, size_t /*total*/) {}
  // Called on every process once all ranks have reached a collective, or returned.
  virtual void ranks_met() {}
  // A value that nobody wants may never exist: it is fused into its reader.
  virtual bool wants(const Site& /*site*/) { return false; }
  // If this is true, `applied` is called before the results of each op and kernel are bound.
  virtual bool follows_applications() const { return false; }
  virtual void applied(const Application& /*application*/) {}
  // The observer may put another value in its place.
  virtual void observe(const Site& /*site*/, Value& /*value*/) {}
};

}  // namespace assay
