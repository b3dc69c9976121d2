// Whether this process is one of several that mpirun started. The Makefile links one of two definitions.
#pragma once

#include <cstdlib>
#include <memory>

#include "interp/ranks.h"

namespace assay::cli {

inline bool is_under_mpirun() {
  return std::getenv("OMPI_COMM_WORLD_SIZE") != nullptr || std::getenv("PMI_SIZE") != nullptr;
}

// Null unless it is.
std::unique_ptr<Cluster> join_processes();
// After a run that has succeeded. A process that exits without this makes mpirun end the others.
void leave_processes();

}  // namespace assay::cli
