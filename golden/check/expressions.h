// Finds the expression in a kernel at which a value goes wrong.
#pragma once

#include "golden/check/report.h"
#include "interp/tir/launch.h"

namespace assay::checking {

struct ExpressionSearch {
  std::optional<Finding> finding;
  bool is_complete = true;
};

// Overflows and casts always count. NaNs and underflows count only if `is_damaged` says that the kernel's results show
// harm, since padding and the tails of exponentials are full of them.
ExpressionSearch find_bad_expression(const tir::Launch& launch, bool is_damaged, int64_t most_stores);

}  // namespace assay::checking
