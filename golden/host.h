// What the program around a model does for its paged KV caches and RNN states, which no dump shows.
#pragma once

#include "golden/plan.h"
#include "interp/machine.h"

namespace assay {

// Where `entry` takes such a state and nobody supplied it, puts in a new one from the function that creates it.
void create_states(const Function& entry, std::vector<Value>& arguments, Runtime& runtime, const Context& context);

// Tells each state among the arguments whose tokens the step is given, adding the sequences that are new.
void begin_forward(const PlanStep& step, const std::vector<Value>& arguments);
void end_forward(const std::vector<Value>& arguments);

}  // namespace assay
