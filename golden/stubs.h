// Writes TVMScript to start from for the functions that a dump calls and does not define.
#pragma once

#include "ir/graph.h"

namespace assay {

// A signature for each. Where the words of its name and its shapes suggest a body, that is proposed and marked for
// review.
std::string stubs_for(const Module& module);

}  // namespace assay
