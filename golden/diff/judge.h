// The verdict on one tensor of the other side.
#pragma once

#include "golden/diff/diff.h"
#include "golden/diff/tape.h"

namespace assay::diff {

// Fills in the status and the evidence. `ours` is assay's result, and `origin` says how it was made.
void judge_by_replay(const Tensor& theirs, const Tensor& ours, const Origin& origin, const Options& options,
                     Comparison& comparison);
void judge_by_tolerance(const Tensor& theirs, const Tensor& ours, const Options& options, Comparison& comparison);

}  // namespace assay::diff
