// How a run is watched: for dumps, progress and comparison.
#pragma once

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

class Observer {
 public:
  virtual ~Observer() = default;
  // Called before each statement of the entry function.
  virtual void progress(size_t /*done*/, size_t /*total*/) {}
  // Called on every process once all ranks have reached a collective, or returned.
  virtual void ranks_met() {}
  // A value that nobody wants may never exist: it is fused into its reader.
  virtual bool wants(const Site& /*site*/) { return false; }
  // The observer may put another value in its place.
  virtual void observe(const Site& /*site*/, Value& /*value*/) {}
};

}  // namespace assay
