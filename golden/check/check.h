// `assay check`: runs a model on several kinds of inputs, up to the first kind that shows a problem.
#pragma once

#include "golden/check/report.h"
#include "golden/options.h"

namespace assay::checking {

// Looks for lost precision and for races.
Report check_model(RunOptions options);
// Looks for the first of `others` that gives another answer than the model. `mapping` may be empty.
Report check_against(RunOptions options, const std::vector<fs::path>& others, const fs::path& mapping);

}  // namespace assay::checking
