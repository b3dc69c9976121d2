// The enumerated shapes and ranges that a Core ML model allows for its inputs.
#pragma once

#include "ir/graph.h"

namespace assay {

// What the model allows instead, if it does not allow `shape`; otherwise empty.
std::string objection_to(const Shape& shape, const FlexibleShape& allowed);
// For the parameter `name`, which nobody supplied: the enumerated shape that goes with those that were, or its default.
Shape shape_to_go_with(const Function& function, const std::map<std::string, Shape>& given, const std::string& name);

}  // namespace assay
