// Where the inputs and weights of a run come from: files, or else synthesis.
//
// A run asks for everything twice. During the check, a tensor that has no file is a placeholder, which records how the
// program uses it. During the run itself it is synthesized to suit that use.
#pragma once

#include <set>

#include "golden/files.h"
#include "golden/options.h"
#include "golden/synthesis.h"

namespace assay {

// Where a blob's file is, relative to the folder that @model_path stands for.
fs::path path_in_model(const Constant& blob);

class Supply final : public ConstantSource {
 public:
  Supply(const RunOptions& options, const Module& module);

  TensorFiles& files() { return files_; }
  bool synthesizes() const { return options_.seed.has_value(); }
  const ArgumentHooks& hooks() const { return options_.hooks; }
  // Whether `texture` would change any input.
  bool is_changed_by(Texture texture) const;
  const GivenShape* given_shape(const std::string& name);

  // The record of a tensor that nobody supplied. Its name and `key` identify it from the check to the run.
  std::shared_ptr<Demand> demand(const std::string& name, const std::string& key);
  Tensor stand_in(const std::string& name, const TensorType& type, const Context& context);
  Tensor stand_in(const std::shared_ptr<Demand>& demand, const Context& context);
  // Between the check and the run. Throws if something is needed that is neither supplied nor to be synthesized.
  void settle();

  struct Synthesized {
    std::string name;
    TensorType type;
    Recipe recipe;
    std::optional<int> rank;         // if each rank has its own
    const Constant* blob = nullptr;  // if it stands for one
  };
  std::vector<Synthesized> synthesized() const;
  // What the user should be told: what was chosen for them, and any remarks.
  std::vector<std::string> choices() const;
  void remark(std::string text) { remarks_.insert(std::move(text)); }

  std::optional<TensorType> given_type(const Constant& constant) override;
  Clue clue(const Constant& constant) override;
  bool may_choose(const Constant& constant, const TensorType& choice) override;
  Tensor tensor(const Constant& constant, const TensorType& type, const Context& context) override;

 private:
  Recipe recipe_of(const Demand& demand, int rank) const;
  void settle_ranks();
  void require_complete() const;
  fs::path blob_path(const Constant& constant) const;
  // Null if the weights are to be synthesized.
  const MappedFile* blob_file(const Constant& constant);

  const RunOptions& options_;
  const Module& module_;
  std::map<std::string, GivenShape> shapes_;
  std::set<std::string> used_shapes_;
  TensorFiles files_;
  std::map<std::string, const MappedFile*> blob_files_;  // by the path in the dump
  std::map<std::string, std::shared_ptr<Demand>> demands_;
  Demands in_order_;
  std::map<const Demand*, const Constant*> blobs_;
  std::vector<std::string> chosen_types_;
  std::set<std::string> remarks_;
};

}  // namespace assay
