// Quick tests, on the vector engine, that settle most tensors. Each allows no more than the measured allowance would; a
// tensor that fails them is not yet wrong.
#pragma once

#include "golden/diff/tape.h"

namespace assay::diff {

// Whether `theirs` is within one rounding of `ours` everywhere. Integers must be equal.
bool is_within_a_rounding(const Tensor& theirs, const Tensor& ours);
// Whether the rest could come from the other side's having used wider operands than it dumped. Only for one op.
bool is_explained_by_operands(const Tensor& theirs, const Tensor& ours, const Origin& origin);

}  // namespace assay::diff
