// Cooperative fetches. Run one statement after another, a copy that all the threads of a block share is made in full
// for each of them. All but the first of those write what is there already, unless something has changed it since.
#pragma once

#include <map>

#include "ir/kernel.h"

namespace assay::tir::plain {

struct Fetch {
  int buffer = 0;                  // the only one that it writes
  std::vector<const Stmt*> loops;  // around it, in each turn of which it stores the same values to the same elements
};

// By the outermost loop of each.
std::map<const Stmt*, Fetch> find_fetches(const Kernel& kernel);

}  // namespace assay::tir::plain
