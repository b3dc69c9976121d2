// What can be settled only once every source has been read: which names are runtime functions, and what calls write.
#pragma once

#include "ir/graph.h"

namespace assay {

void link(Module& module);

}  // namespace assay
