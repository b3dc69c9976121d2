// One run of a model: loads it, checks every step on placeholders, and then computes.
#pragma once

#include "golden/plan.h"
#include "golden/supply.h"
#include "interp/ranks.h"

namespace assay {

struct Output {
  std::string name;
  std::string step;  // empty without a plan
  Tensor tensor;
};

// An observer that also hears where each step of a plan begins.
class StepObserver : public Observer {
 public:
  virtual void begin_step(const PlanStep& /*step*/, size_t /*number*/, size_t /*count*/) {}
};

class Session {
 public:
  // Reads and checks everything. Nothing has been computed yet when it returns.
  explicit Session(const RunOptions& options, std::unique_ptr<Cluster> cluster = nullptr);
  Session(RunOptions options, Module module, std::unique_ptr<Cluster> cluster = nullptr);

  // The tensor results of the first local rank, step after step.
  std::vector<Output> run(StepObserver& observer);

  const RunOptions& options() const { return options_; }
  const Module& module() const { return module_; }
  const std::vector<PlanStep>& steps() const { return steps_; }
  const Function& entry(size_t step) const { return *entries_[step]; }
  Cluster& cluster() { return *cluster_; }
  Supply& supply() { return supply_; }
  Runtime& runtime() { return runtime_; }

 private:
  void find_entries();
  std::vector<Output> run_steps(StepObserver& observer, bool is_check);

  RunOptions options_;
  Module module_;
  std::unique_ptr<Cluster> cluster_;
  Dims dims_;
  Assumptions assumptions_;
  Supply supply_;
  Runtime runtime_;
  std::vector<PlanStep> steps_;
  std::deque<Function> kernel_entries_;
  std::vector<const Function*> entries_;  // by step
};

}  // namespace assay
