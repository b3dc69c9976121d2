// Whether a golden folder still holds.
#pragma once

#include "golden/manifest.h"

namespace assay {

// Each entry is a sentence about one file or tensor.
struct Verification {
  std::vector<std::string> sources;  // the model, weights or inputs that are not those of the golden run
  std::vector<std::string> damage;   // files of the folder that are not what its manifest says
  std::vector<std::string> results;  // tensors that a new run does not reproduce
  size_t tensors = 0;

  bool holds() const { return damage.empty() && results.empty(); }
};

std::vector<std::string> changed_sources(const Manifest& manifest);
std::vector<std::string> damaged_tensors(const Manifest& manifest, const fs::path& folder);
Verification verify(const fs::path& folder);

std::string to_text(const Verification& verification);
std::string to_json(const Verification& verification);

}  // namespace assay
