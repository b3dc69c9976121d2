// The tensors in the files that a user points to with --inputs and --weights.
#pragma once

#include "io/archive.h"
#include "ir/graph.h"

namespace assay {

class TensorFiles {
 public:
  // Each root is a folder or an archive. Earlier ones win.
  TensorFiles(std::vector<fs::path> roots, const Module& module);

  // The tensor for `name`, from ROOT/rankR if it is there, or null. `dtype` is the type that it is declared with.
  Tensor find(const std::string& name, int rank, std::optional<DType> dtype);
  Tensor read(const fs::path& npy, std::optional<DType> dtype);
  const MappedFile& mapped(const fs::path& path);
  // Every file that has been read.
  const std::map<fs::path, MappedFile>& all() const { return files_; }

 private:
  Tensor find_in(const fs::path& place, const std::string& name, std::optional<DType> dtype);

  std::vector<fs::path> roots_;
  std::vector<std::string> weight_names_;  // by position in the tuple of weights, if the module lists them
  std::map<fs::path, MappedFile> files_;
  std::map<fs::path, Archive> archives_;
  std::map<std::tuple<fs::path, std::string, std::optional<DType>>, Tensor> found_;
};

// MLC's name for `params.3`, which is `param_3`. Other names stay as they are.
std::string mlc_name(const std::string& name);

}  // namespace assay
