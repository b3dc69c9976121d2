// What manifest.json says of a golden folder. docs/golden.md describes the format.
#pragma once

#include "golden/session.h"

namespace assay {

inline constexpr int kFormatVersion = 1;

// Which tensor of a run this is.
struct TensorKey {
  std::string name;
  std::string step;
  std::optional<int> rank;  // if there are several
  std::string path;
  std::vector<int64_t> iterations;

  auto operator<=>(const TensorKey&) const = default;
};

struct TensorEntry {
  TensorKey key;
  TensorType type;  // as stored
  DType declared = DType::F32;
  std::string file;
  std::string hash;
};

struct Manifest {
  RunOptions options;
  std::vector<Supply::Synthesized> synthesized;
  std::vector<TensorEntry> outputs;
  std::vector<TensorEntry> tensors;
};

// Paths are written relative to `home`, where the folder will be.
void write_manifest(const Manifest& manifest, const fs::path& folder, const fs::path& home);
// Throws unless `folder` holds a manifest, and no file that the manifest does not list.
void require_only_a_result(const fs::path& folder);

}  // namespace assay
