// Runs a session and writes its golden folder.
#pragma once

#include "golden/manifest.h"

namespace assay {

// Told how far a run has come, as a fraction of its statements.
using Progress = std::function<void(const std::string& step, double fraction)>;

struct Recording {
  std::vector<Output> outputs;
  size_t dumped = 0;
  std::vector<std::string> unmatched_dumps;
};

// With `hashes_only`, the folder gets its manifest and nothing else.
Recording record(Session& session, const fs::path& folder, bool hashes_only, const Progress& progress = {});
// Runs it and writes nothing. The manifest has only the outputs and tensors.
Manifest hashes_of(Session& session);

}  // namespace assay
