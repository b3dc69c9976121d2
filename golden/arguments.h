// Gathers the arguments of one call from the plan, the user's files and synthesis.
#pragma once

#include "golden/plan.h"
#include "golden/supply.h"
#include "ops/state.h"

namespace assay {

// What the MIL states of each name hold, from one step of a plan to the next.
using States = std::map<std::string, std::shared_ptr<State>>;

struct ArgumentSources {
  const PlanStep& step;
  const std::vector<Value>& earlier_results;  // of the same rank
  const Dims& dims;
  Supply& supply;
  States& states;
};

std::vector<Value> gather_arguments(const Function& function, const ArgumentSources& sources, const Context& context);

}  // namespace assay
