// Repeats each op and kernel of a run in float64 on the same operands, so that each answers only for its own rounding.
#pragma once

#include "golden/check/hazards.h"
#include "golden/session.h"

namespace assay::checking {

class PrecisionChecker final : public StepObserver {
 public:
  explicit PrecisionChecker(Report& report) : report_(report) {}

  // Keeps the launch of a kernel until its results are known.
  void inspect(const tir::Launch& launch);
  bool follows_applications() const override { return true; }
  void applied(const Application& application) override;
  // The ops that lose anything, in the order of the run.
  const std::vector<Loss>& losses() const { return losses_; }

 private:
  struct KeptLaunch {
    Symbols symbols;
    std::vector<Tensor> given;
    std::vector<bool> is_result;
  };

  std::optional<Finding> look_inside(const Application& application, bool is_damaged);

  Report& report_;
  std::optional<KeptLaunch> launch_;
  SeenLaunches launches_;
  std::set<const void*> reported_;  // nodes and kernels
  std::set<const Kernel*> searched_in_vain_;
  std::map<const Node*, size_t> places_;  // in `losses_`
  std::vector<Loss> losses_;
};

}  // namespace assay::checking
