// The list of ops and intrinsics, from their definitions.
#pragma once

#include <string>

namespace assay {

// Markdown, with a table for each family.
std::string op_catalogue();

}  // namespace assay
