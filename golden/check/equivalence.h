// Compares dumps on the same inputs. What decides is a run in float64, where the order of a sum hardly matters.
#pragma once

#include "golden/check/binding.h"
#include "golden/session.h"

namespace assay::checking {

inline std::string label_of(const Output& output) {
  return output.step.empty() ? output.name : output.step + ": " + output.name;
}

// Runs the model, then each of `others` up to the first that disagrees with it. `model` must be in float64, and have
// the recording hooks of `inputs`.
void compare_dumps(Session& model, const std::vector<fs::path>& others, const RunOptions& options, const NameMap& map,
                   SharedInputs& inputs, Report& report);

}  // namespace assay::checking
