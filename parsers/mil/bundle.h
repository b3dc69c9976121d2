// The forms in which a Core ML model is stored: an .mlpackage or its model.mlmodel, and a compiled .mlmodelc.
#pragma once

#include <optional>
#include <vector>

#include "io/file.h"
#include "ir/source.h"

namespace assay::mil {

struct Stage {
  Source program;
  std::string folder;  // that its @model_path stands for, within the model's; empty or with a final slash
};

struct Bundle {
  std::vector<Stage> stages;
  bool is_pipeline = false;
  std::vector<std::string> outputs;  // of a pipeline, if it lists them
  std::string default_function;      // if the text does not say
};

// The files that hold the model's programs and describe them: `model` itself, unless it is a folder.
std::vector<fs::path> model_files(const fs::path& model);
// The folder that @model_path stands for.
fs::path model_folder(const fs::path& model);

// Whether these bytes start as a model.mlmodel does.
bool is_specification(std::string_view bytes);
Bundle read_specification(const Source& file);
Bundle read_bundle(const fs::path& folder);

}  // namespace assay::mil
