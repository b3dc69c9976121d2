#include "cli/commands.h"
#include "ir/error.h"

namespace assay::cli {

int cut(const Request& /*request*/) { throw bad_input("cut is not available"); }

}  // namespace assay::cli
