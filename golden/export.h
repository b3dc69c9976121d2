// Writes a session's synthetic tensors out, so that the back end under test can run on them.
#pragma once

#include "golden/session.h"

namespace assay {

std::vector<std::string> export_formats();
// The folder then serves as both --inputs and --weights. Returns how many tensors it holds.
size_t export_synthetic(Session& session, const fs::path& folder, const std::string& format);

}  // namespace assay
