// The operand `lambda n, c: (n, c // 4, c % 4)` of a layout transform.
#pragma once

#include "ir/expr.h"
#include "ir/value.h"

namespace assay {

struct IndexMap final : Object {
  std::string description() const override { return "an index map"; }

  std::vector<Symbol> indices;
  std::vector<ExprPtr> results;
};

}  // namespace assay
