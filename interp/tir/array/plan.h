// The array tier: runs each store of a kernel over its whole iteration space at once, on the engines that graph ops
// use. It decides from the kernel's structure and sizes alone, and gives the plain tier's bits or steps aside.
#pragma once

#include <functional>

#include "interp/tir/array/stage.h"
#include "interp/tir/launch.h"
#include "ops/engine/evaluator.h"

namespace assay::tir {

class ArrayPlan {
 public:
  // Throws Unproven. The plan serves any launch with the same sizes and types.
  explicit ArrayPlan(const Launch& launch);

  // The results, by buffer. Throws a fault if a check of data fails, which the plain tier then has to judge.
  std::vector<Tensor> run(const Launch& launch) const;

  struct Step {
    int array = 0;  // that it writes
    std::function<void(Slots)> run;
  };

 private:
  std::vector<Array> arrays_;
  std::vector<Step> steps_;
};

}  // namespace assay::tir
