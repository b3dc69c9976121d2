// Reads dumps of either dialect into one module.
#pragma once

#include "io/file.h"
#include "ir/graph.h"

namespace assay {

// The first source is the model. The others define functions that it calls. Formats are told from the content.
Module parse_module(std::vector<Source> sources);
Module load_module(const fs::path& model, const std::vector<fs::path>& links);

}  // namespace assay
