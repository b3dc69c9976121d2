// MIL text, as in a compiled Core ML model's model.mil.
#pragma once

#include "ir/graph.h"

namespace assay::mil {

// Where `program(VERSION)` starts.
std::optional<size_t> find_program(std::string_view text);
void parse(const Source& source, size_t start, Module& module);

}  // namespace assay::mil
