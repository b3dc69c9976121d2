#include "parsers/mil/bundle.h"

#include <map>
#include <protozero/exception.hpp>
#include <utility>

#include "io/json.h"
#include "parsers/mil/program_proto.h"
#include "parsers/nesting.h"
#include "parsers/paste.h"

namespace assay::mil {
namespace {

// Fields of a Model in Model.proto, one of which holds the model itself.
constexpr uint32_t kPipelineClassifier = 200;
constexpr uint32_t kPipeline = 202;
constexpr uint32_t kProgram = 502;

Error not_a_program(const std::string& what, uint32_t field) {
  static const std::map<uint32_t, std::string_view> kinds = {{300, "a linear regressor"},
                                                             {301, "a support vector regressor"},
                                                             {302, "a tree ensemble"},
                                                             {303, "a neural network regressor"},
                                                             {304, "a Bayesian probit regressor"},
                                                             {400, "a linear classifier"},
                                                             {401, "a support vector classifier"},
                                                             {402, "a tree ensemble"},
                                                             {403, "a neural network classifier"},
                                                             {404, "a nearest-neighbours classifier"},
                                                             {500, "a neural network"},
                                                             {501, "a recommender"},
                                                             {555, "a custom model"},
                                                             {556, "a link to another model"},
                                                             {610, "a non-maximum suppression model"},
                                                             {3000, "a serialized model"}};
  const auto known = kinds.find(field);
  const std::string_view kind = known != kinds.end() ? known->second
                                : field >= 2000      ? "one of Apple's built-in models"
                                                     : "a feature transformer";
  Error error = bad_input("{} is {}, not an ML program", what, kind);
  if (kind.find("neural") != std::string_view::npos)
    return error.note(
        "that is the older format: convert the source model with ct.convert(..., convert_to=\"mlprogram\")");
  return error.note("give a model that is an ML program, or a pipeline of nothing else");
}

void add_stages(const Message& model, const std::string& name, Bundle& bundle, int& depth) {
  const Nesting nesting(depth, {});
  const auto body =
      std::ranges::find_if(model.fields(), [](const auto& field) { return field.number >= kPipelineClassifier; });
  if (body == model.fields().end()) throw bad_input("{} holds no model; it may be cut short", name);
  if (body->number == kProgram)
    return bundle.stages.push_back({{name + " (as text)", program_text(model[kProgram], model[2])}});
  if (body->number > kPipeline) throw not_a_program(name, body->number);

  if (!std::exchange(bundle.is_pipeline, true)) {
    for (const Message& output : model[2].all(10)) bundle.outputs.emplace_back(output.text(1));
  }
  const std::vector<Message> stages = (body->number == kPipeline ? model[kPipeline] : model[body->number][1]).all(1);
  if (stages.empty()) throw bad_input("{} is a pipeline with no stages", name);
  for (size_t i = 0; i < stages.size(); ++i)
    add_stages(stages[i], fmt::format("stage {} of {}", i, name), bundle, depth);
}

fs::path specification_in(const fs::path& package) {
  const fs::path manifest = package / "Manifest.json";
  fs::path inside;
  reading_json(manifest, [&] {
    const Json json = read_json(manifest);
    inside =
        json.at("itemInfoEntries").at(json.at("rootModelIdentifier").get<std::string>()).at("path").get<std::string>();
  });
  inside = inside.lexically_normal();
  if (inside.empty() || inside.is_absolute() || *inside.begin() == "..")
    throw bad_input("{} names a model outside its package", manifest.string());
  return package / "Data" / inside;
}

bool is_package(const fs::path& folder) { return fs::exists(folder / "Manifest.json"); }

// The model.mil of a compiled model, or of each stage of a compiled pipeline.
void add_programs(const fs::path& folder, std::vector<fs::path>& programs) {
  if (fs::exists(folder / "model.mil")) return programs.push_back(folder / "model.mil");
  if (fs::exists(folder / "model.espresso.net")) throw not_a_program(folder.string(), 500);
  const auto stage = [&](int number) { return folder / fmt::format("model{}", number); };
  if (!fs::is_directory(fs::symlink_status(stage(0)))) {
    throw fs::exists(folder / "coremldata.bin")
        ? bad_input("{} is a compiled model, but not an ML program: it has no model.mil", folder.string())
        : bad_input("{} is a folder, but neither an .mlpackage nor an .mlmodelc", folder.string())
              .note("give the model's own folder, or the file that holds the dump");
  }
  for (int number = 0; fs::is_directory(fs::symlink_status(stage(number))); ++number)
    add_programs(stage(number), programs);
}

}  // namespace

std::vector<fs::path> model_files(const fs::path& model) {
  if (!fs::is_directory(model)) return {model};
  if (is_package(model)) return {specification_in(model)};
  std::vector<fs::path> files;
  add_programs(model, files);
  if (fs::exists(model / "metadata.json")) files.push_back(model / "metadata.json");
  return files;
}

fs::path model_folder(const fs::path& model) {
  if (!fs::is_directory(model)) return model.parent_path();
  return is_package(model) ? specification_in(model).parent_path() : model;
}

// It starts with field 1, the version, and field 2, the description. No text starts with a backspace.
bool is_specification(std::string_view bytes) { return bytes.size() > 2 && bytes[0] == 0x08 && bytes[2] == 0x12; }

Bundle read_specification(const Source& file) {
  Bundle bundle;
  int depth = 0;
  try {
    add_stages(Message(file.text), file.name, bundle, depth);
  } catch (const protozero::exception&) {
    throw bad_input("{} is damaged or cut short: it is not a whole Core ML model", file.name);
  }
  return bundle;
}

Bundle read_bundle(const fs::path& folder) {
  Bundle bundle;
  for (const fs::path& file : model_files(folder)) {
    Source source{file.string(), read_text(file)};
    if (is_package(folder)) return read_specification(source);
    if (file.filename() == "model.mil") {
      const std::string inside = file.lexically_relative(folder).remove_filename().generic_string();
      bundle.is_pipeline |= !inside.empty();
      bundle.stages.push_back({unwrap(std::move(source)), inside});
      continue;
    }
    reading_json(file, [&] {
      const Json described = parse_json(source).at(0);
      bundle.default_function = described.value("defaultFunctionName", "");
      for (const Json& output : described.value("outputSchema", Json::array()))
        bundle.outputs.push_back(output.at("name"));
    });
  }
  return bundle;
}

}  // namespace assay::mil
