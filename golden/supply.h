// Where the inputs and weights of a run come from: files, or else synthesis.
//
// A run asks for everything twice. During the check, a tensor that has no file is a placeholder, which records how the
// program uses it. During the run itself it is synthesized to suit that use.
#pragma once

#include <set>

#include "golden/options.h"
#include "golden/synthesis.h"

namespace assay {

class Supply final : public ConstantSource {
 public:
  Supply(const RunOptions& options, const Module& module);

  // The tensor that the user supplied for `name`, or null. `dtype` is the type that it is declared with, if any.
  Tensor find(const std::string& name, int rank, std::optional<DType> dtype);
  bool has(const std::string& name) { return static_cast<bool>(find(name, 0, std::nullopt)); }
  Tensor read(const fs::path& file, std::optional<DType> dtype);
  bool synthesizes() const { return options_.seed.has_value(); }
  const GivenShape* given_shape(const std::string& name);

  // The record of a tensor that nobody supplied. Its name and `key` identify it from the check to the run.
  std::shared_ptr<Demand> demand(const std::string& name, const std::string& key);
  Tensor stand_in(const std::string& name, const TensorType& type, const Context& context);
  Tensor stand_in(const std::shared_ptr<Demand>& demand, const Context& context);
  // Between the check and the run: throws if something is needed that is neither supplied nor to be synthesized.
  void require_complete() const;

  struct Synthesized {
    std::string name;
    TensorType type;
    Recipe recipe;
  };
  const std::vector<Synthesized>& synthesized() const { return synthesized_; }
  const std::map<fs::path, MappedFile>& files() const { return files_; }
  // What was chosen for the user, who should be told.
  std::vector<std::string> choices() const;

  std::optional<TensorType> given_type(const Constant& constant) override;
  Clue clue(const Constant& constant) override;
  bool may_choose(const Constant& constant, const TensorType& choice) override;
  Tensor tensor(const Constant& constant, const TensorType& type, const Context& context) override;

 private:
  const MappedFile& mapped(const fs::path& path);
  fs::path blob_path(const Constant& constant) const;
  // Null if the weights are to be synthesized.
  const MappedFile* blob_file(const Constant& constant);

  const RunOptions& options_;
  const Module& module_;
  std::map<std::string, GivenShape> shapes_;
  std::set<std::string> used_shapes_;
  std::map<fs::path, MappedFile> files_;
  std::map<std::string, const MappedFile*> blob_files_;  // by the path in the dump
  std::map<std::string, std::shared_ptr<Demand>> demands_;
  Demands in_order_;
  std::map<std::pair<const Demand*, std::string>, Tensor> stand_ins_;  // by stream
  std::vector<Synthesized> synthesized_;
  std::vector<std::string> chosen_types_;
};

}  // namespace assay
