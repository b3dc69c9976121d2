// Writes a part of a model as a program of its own, with its inputs and the outputs that it should give.
#pragma once

#include "golden/cut/part.h"
#include "golden/session.h"

namespace assay {

struct Cut {
  std::string program;  // its file in the folder
  std::vector<Output> expected;
  std::vector<std::string> choices;  // that synthesis made
};

// The folder appears only if running it gives the bits that the whole model gave.
Cut write_cut(const RunOptions& options, const cutting::Bounds& bounds, const fs::path& folder);

}  // namespace assay
