// Reads the programs of a Core ML model into a module.
#pragma once

#include "ir/graph.h"
#include "parsers/mil/bundle.h"

namespace assay::mil {

// The stages of a pipeline become the functions model0, model1, ..., and `main` calls them in turn.
void parse(Bundle bundle, Module& module);

}  // namespace assay::mil
