// For a build without MPI.
#include "cli/launcher.h"
#include "ir/error.h"

namespace assay::cli {

std::unique_ptr<Cluster> join_processes() {
  if (is_under_mpirun())
    throw bad_input("this assay was built without MPI")
        .note("build it with `make MPI=1`, or use --ranks in one process");
  return nullptr;
}

void leave_processes() {}

}  // namespace assay::cli
