#include "cli/commands.h"
#include "ir/error.h"

namespace assay::cli {

int check(const Request& /*request*/) { throw bad_input("check is not available"); }

}  // namespace assay::cli
