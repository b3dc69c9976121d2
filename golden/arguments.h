// Gathers the arguments of one call from the plan, the user's files and synthesis.
#pragma once

#include "golden/plan.h"
#include "golden/supply.h"

namespace assay {

struct ArgumentSources {
  const PlanStep& step;
  const std::vector<Value>& earlier_results;  // of the same rank
  const Dims& dims;
  Supply& supply;
};

std::vector<Value> gather_arguments(const Function& function, const ArgumentSources& sources, const Context& context);

}  // namespace assay
