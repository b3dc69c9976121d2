#include "golden/manifest.h"

#include "io/json.h"
#include "ir/error.h"

namespace assay {
namespace {

constexpr const char* kManifestName = "manifest.json";
constexpr std::array kDistributions = {"uniform", "integers", "bits"};

Json to_json(const TensorEntry& entry) {
  const TensorKey& key = entry.key;
  Json json = {{"name", key.name}};
  if (!key.step.empty()) json["step"] = key.step;
  if (key.rank) json["rank"] = *key.rank;
  if (!key.path.empty()) json["path"] = key.path;
  if (!key.iterations.empty()) json["iteration"] = key.iterations;
  if (!entry.file.empty()) json["file"] = entry.file;
  json["dtype"] = name_of(entry.type.dtype);
  if (entry.declared != entry.type.dtype) json["declared_dtype"] = name_of(entry.declared);
  json["shape"] = entry.type.shape;
  json["hash"] = entry.hash;
  return json;
}

Json to_json(const Supply::Synthesized& tensor) {
  const Recipe& recipe = tensor.recipe;
  return {{"name", tensor.name},        {"dtype", name_of(tensor.type.dtype)},
          {"shape", tensor.type.shape}, {"seed", recipe.seed},
          {"stream", recipe.stream},    {"distribution", kDistributions[static_cast<size_t>(recipe.distribution)]},
          {"centre", recipe.centre},    {"spread", recipe.spread}};
}

template <class Item>
Json to_json(const std::vector<Item>& items) {
  Json list = Json::array();
  for (const Item& item : items) list.push_back(to_json(item));
  return list;
}

}  // namespace

void write_manifest(const Manifest& manifest, const fs::path& folder, const fs::path& home) {
  const RunOptions& options = manifest.options;
  // The last part of a path stays as it was given, even if it is a link.
  const auto relative = [&](const fs::path& path) {
    if (path.empty()) return Json();
    const fs::path full = fs::absolute(path);
    return Json((fs::weakly_canonical(full.parent_path()) / full.filename())
                    .lexically_normal()
                    .lexically_relative(home)
                    .generic_string());
  };
  Json links = Json::array();
  for (const fs::path& link : options.links) links.push_back(relative(link));
  const Json json = {
      {"format_version", kFormatVersion},
      {"model", relative(options.model)},
      {"links", links},
      {"weights", relative(options.weights)},
      {"inputs", relative(options.inputs)},
      {"plan", relative(options.plan)},
      {"options",
       {{"func", options.function},
        {"dim", options.dims},
        {"shape", options.shapes},
        {"seed", options.seed ? Json(*options.seed) : Json()},
        {"ranks", options.ranks},
        {"per_rank", options.per_rank},
        {"precision", options.precision == Precision::F64 ? "f64" : "declared"},
        {"dump", options.dumps},
        {"dump_taps", options.dump_taps}}},
      {"outputs", to_json(manifest.outputs)},
      {"tensors", to_json(manifest.tensors)},
      {"synthetic", to_json(manifest.synthesized)},
  };
  FileWriter(folder / kManifestName).append(to_text(json));
}

void require_only_a_result(const fs::path& folder) {
  std::set<fs::path> own;
  if (fs::is_regular_file(folder / kManifestName)) {
    const Json json = Json::parse(read_text(folder / kManifestName), nullptr, false);
    for (const char* list : {"outputs", "tensors"}) {
      if (!json.contains("format_version") || !json.contains("synthetic") || !json.contains(list)) break;
      own.insert(kManifestName);
      for (const Json& entry : json[list]) {
        if (!entry.contains("file") || !entry["file"].is_string()) continue;
        for (fs::path path = entry["file"].get<std::string>(); path.has_relative_path(); path = path.parent_path())
          own.insert(path);
      }
    }
  }
  for (const fs::directory_entry& entry : fs::recursive_directory_iterator(folder)) {
    if (own.contains(entry.path().lexically_relative(folder))) continue;
    throw bad_input("{} holds {}, which assay did not write", folder.string(),
                    entry.path().lexically_relative(folder).string())
        .note("-o replaces only an earlier result or an empty folder; name another");
  }
}

}  // namespace assay
