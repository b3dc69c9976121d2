// What a dump holds, told without running it.
#pragma once

#include "ir/graph.h"

namespace assay {

std::string info_text(const Module& module);
std::string info_json(const Module& module);

}  // namespace assay
