// The values in and around a part, as a run of the whole model gives them.
#pragma once

#include "golden/cut/part.h"
#include "golden/session.h"

namespace assay::cutting {

struct Captured {
  std::vector<Value> inputs;  // as in Part::inputs. A KV cache is a copy from before the part changed it.
  std::map<int, Value> variables;
  std::map<int, Value> constants;
  std::map<int, Value> symbols;
};

// Observers see only bindings, so parameters, constants and sizes are each bound to one more variable: a probe.
class Probes final : public StepObserver {
 public:
  // Adds them to the part's function in `module`. They change neither results nor synthesis.
  Probes(Module& module, const Part& part);

  // Runs a session of that module until rank 0 has been through the part once.
  const Captured& capture(Session& session);

  bool wants(const Site& site) override;
  void observe(const Site& site, Value& value) override;

 private:
  void add(Function& function, Arg arg, Value& target);
  void add_around(Function& function, const Part& part, size_t place);

  std::string function_;
  Captured captured_;
  std::map<int, Value*> pending_;  // by variable
};

}  // namespace assay::cutting
