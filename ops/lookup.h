// An op by its spelling, for one definition to build on another.
#pragma once

#include "ops/op.h"

namespace assay {

// The op must exist.
const Op* find_op(std::string_view dialect, std::string_view name);
// Under their canonical names.
std::vector<Operand> default_operands(std::string_view dialect, std::string_view name);

}  // namespace assay
