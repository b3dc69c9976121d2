// Looks for races in the kernels that a run launches.
#pragma once

#include <set>

#include "golden/check/report.h"
#include "interp/tir/launch.h"

namespace assay::checking {

// Remembers which kernels have been launched with which sizes.
class SeenLaunches {
 public:
  bool is_new(const tir::Launch& launch);

 private:
  std::set<std::pair<const Kernel*, std::vector<int64_t>>> seen_;
};

class RaceChecker {
 public:
  explicit RaceChecker(Report& report) : report_(report) {}
  void inspect(const tir::Launch& launch);

 private:
  Report& report_;
  SeenLaunches launches_;
  std::set<const Kernel*> reported_;
};

}  // namespace assay::checking
