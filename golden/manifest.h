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

// "step: rank1/path/name[iteration]", with the parts that apply.
std::string to_string(const TensorKey& key);

struct TensorEntry {
  TensorKey key;
  TensorType type;  // as stored
  DType declared = DType::F32;
  std::string file;
  std::string hash;
};

struct Manifest {
  RunOptions options;
  std::map<fs::path, std::string> sources;  // the hash of each file that the run read
  std::vector<Supply::Synthesized> synthesized;
  std::vector<TensorEntry> outputs;
  std::vector<TensorEntry> tensors;
};

// Paths are written relative to `home`, where the folder will be.
void write_manifest(const Manifest& manifest, const fs::path& folder, const fs::path& home);
// Paths come back as they are reached from here.
Manifest read_manifest(const fs::path& folder);
// The tensor in an entry's file. Throws if it is not the one that the entry describes.
Tensor read_entry(const fs::path& folder, const TensorEntry& entry);
// Throws unless `folder` holds a manifest, and no file that the manifest does not list.
void require_only_a_result(const fs::path& folder);

}  // namespace assay
