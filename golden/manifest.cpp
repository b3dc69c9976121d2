#include "golden/manifest.h"

#include "golden/canonical.h"
#include "io/json.h"
#include "io/npy.h"
#include "ir/error.h"

namespace assay {
namespace {

constexpr const char* kManifestName = "manifest.json";
constexpr std::array kDistributions = {"uniform", "integers", "bits", "mask"};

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

DType dtype_in(const Json& name) {
  const auto dtype = parse_dtype(name.get<std::string>());
  if (!dtype) throw bad_input("the manifest names the unknown type {}", name.dump());
  return *dtype;
}

std::vector<TensorEntry> read_entries(const Json& list) {
  std::vector<TensorEntry> entries;
  for (const Json& json : list) {
    const std::optional<int> rank = json.contains("rank") ? std::optional(json["rank"].get<int>()) : std::nullopt;
    entries.push_back({.key = {json.at("name"), json.value("step", ""), rank, json.value("path", ""),
                               json.value("iteration", Shape())},
                       .type = {dtype_in(json.at("dtype")), json.at("shape").get<Shape>()},
                       .declared = dtype_in(json.value("declared_dtype", json.at("dtype"))),
                       .file = json.value("file", ""),
                       .hash = json.at("hash")});
  }
  return entries;
}

Supply::Synthesized read_synthesized(const Json& json) {
  const auto* distribution = std::ranges::find(kDistributions, json.at("distribution").get<std::string>());
  if (distribution == kDistributions.end())
    throw bad_input("the manifest names the unknown distribution {}", json["distribution"].dump());
  const double spread = json.at("spread");
  const bool counts = *distribution == std::string_view("integers");
  const double centre = json.at("centre");
  const bool is_bad_mask =
      *distribution == std::string_view("mask") &&
      !(spread >= 0 && centre >= spread && centre <= kMaxElements && bits_of(dtype_in(json.at("dtype"))) <= 8);
  if (is_bad_mask || (counts && !(spread >= 0 && spread <= 0x1p31)) ||
      is_float(dtype_in(json.at("dtype"))) != (distribution == kDistributions.begin())) {
    throw bad_input("the manifest's recipe for {} does not suit its type", json.at("name").dump());
  }
  return {json.at("name"),
          {dtype_in(json.at("dtype")), json.at("shape").get<Shape>()},
          {json.at("seed"), json.at("stream"), static_cast<Recipe::Distribution>(distribution - kDistributions.begin()),
           json.at("centre"), json.at("spread")}};
}

}  // namespace

std::string to_string(const TensorKey& key) {
  return fmt::format("{}{}{}{}{}", key.step.empty() ? "" : key.step + ": ",
                     key.rank ? fmt::format("rank{}/", *key.rank) : "", key.path.empty() ? "" : key.path + "/",
                     key.name, key.iterations.empty() ? "" : to_string(key.iterations));
}

Manifest read_manifest(const fs::path& folder) {
  const fs::path path = folder / kManifestName;
  if (!fs::exists(path)) throw bad_input("{} is not a golden folder: it has no {}", folder.string(), kManifestName);
  const Json json = read_json(path);
  const fs::path home = fs::canonical(folder);
  const auto reached = [&](const Json& relative) {
    return relative.is_null()
               ? fs::path()
               : (home / relative.get<std::string>()).lexically_normal().lexically_proximate(fs::current_path());
  };
  Manifest manifest;
  reading_json(path, [&] {
    if (json.at("format_version") != kFormatVersion) {
      throw bad_input("{} has format version {}, and this assay reads version {}", path.string(),
                      json["format_version"].dump(), kFormatVersion);
    }
    const Json& given = json.at("options");
    RunOptions& options = manifest.options;
    options.model = reached(json.at("model"));
    for (const Json& link : json.at("links")) options.links.push_back(reached(link));
    options.weights = reached(json.at("weights"));
    options.inputs = reached(json.at("inputs"));
    options.plan = reached(json.at("plan"));
    given.at("func").get_to(options.function);
    given.at("dim").get_to(options.dims);
    given.at("shape").get_to(options.shapes);
    options.assumptions = given.value("assume", options.assumptions);
    if (!given.at("seed").is_null()) options.seed = given["seed"].get<int64_t>();
    options.ranks = std::max(given.at("ranks").get<int>(), 1);
    given.at("per_rank").get_to(options.per_rank);
    options.precision = given.at("precision") == "f64" ? Precision::F64 : Precision::Declared;
    if (given.value("first_block", false)) options.tiers = tir::Tiers::FirstBlock;
    given.at("dump").get_to(options.dumps);
    given.at("dump_taps").get_to(options.dump_taps);
    for (const auto& source : json.at("sources").items()) manifest.sources[reached(source.key())] = source.value();
    for (const Json& entry : json.at("synthetic")) {
      const Supply::Synthesized& tensor = manifest.synthesized.emplace_back(read_synthesized(entry));
      options.recipes[{tensor.recipe.stream, to_string(tensor.type)}] = tensor.recipe;
    }
    manifest.outputs = read_entries(json.at("outputs"));
    manifest.tensors = read_entries(json.at("tensors"));
  });
  return manifest;
}

Tensor read_entry(const fs::path& folder, const TensorEntry& entry) {
  Tensor tensor = read_npy(map_file(folder / entry.file));
  if (tensor.type() != entry.type || hash_elements(prepared(tensor, tensor.dtype())) != entry.hash) {
    throw bad_input("{} is damaged: it is not the tensor that the manifest describes", (folder / entry.file).string());
  }
  return tensor;
}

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
  Json sources = Json::object();
  for (const auto& [path, hash] : manifest.sources) sources[relative(path).get<std::string>()] = hash;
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
        {"assume", options.assumptions},
        {"seed", options.seed ? Json(*options.seed) : Json()},
        {"ranks", options.ranks},
        {"per_rank", options.per_rank},
        {"precision", options.precision == Precision::F64 ? "f64" : "declared"},
        {"first_block", options.tiers == tir::Tiers::FirstBlock},
        {"dump", options.dumps},
        {"dump_taps", options.dump_taps}}},
      {"sources", sources},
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
