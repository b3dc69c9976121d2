// Finds the statement that --at names.
#pragma once

#include "ir/graph.h"

namespace assay::cutting {

struct Place {
  const Function* function = nullptr;
  size_t node = 0;  // in its body
  std::vector<int> variables;
};

// The last binding of `name` in the nearest function that `entries` reach, or else the first call of that kernel.
Place find_place(const Module& module, const std::vector<const Function*>& entries, const std::string& name);

}  // namespace assay::cutting
