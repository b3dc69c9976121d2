// The tensors that the other side of a diff has dumped, and which variable each belongs to.
#pragma once

#include "golden/manifest.h"
#include "io/archive.h"

namespace assay::diff {

class OtherSide {
 public:
  // `mapping` is a JSON object from the model's names to the other side's, or empty.
  OtherSide(const fs::path& path, const fs::path& mapping);

  // Takes the first of `names` that the other side has, or else `key` from a golden folder. A raw file takes the shape
  // of `expected`. Null if there is none.
  Tensor take(const TensorKey& key, const std::vector<std::string>& names, const TensorType& expected);
  // The names under which MLC's debug_chat saved the next call of `kernel` in `folder`, less the argument's number.
  std::optional<std::string> next_call(const std::string& folder, const std::string& kernel);
  std::vector<std::string> untaken() const;

 private:
  void add_golden(const fs::path& folder);
  void add_folder(const fs::path& folder);
  void add_file(const fs::path& path, const std::string& name);
  void pair_calls();

  std::map<std::string, std::function<Tensor(const TensorType&)>> tensors_;
  std::map<TensorKey, std::string> by_key_;
  std::map<std::string, std::string> mapping_;
  std::set<std::string> taken_;
  // By folder and kernel, then by counter.
  std::map<std::pair<std::string, std::string>, std::map<int64_t, std::string>> calls_;
};

}  // namespace assay::diff
