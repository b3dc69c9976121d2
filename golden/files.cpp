#include "golden/files.h"

#include "io/json.h"
#include "io/npy.h"
#include "ir/error.h"
#include "ir/numerals.h"
#include "ops/engine/term.h"

namespace assay {
namespace {

// Floats are rounded to the declared type, as Core ML rounds its inputs. Integers must keep their values.
Tensor converted(const Tensor& tensor, std::optional<DType> declared, const std::string& origin) {
  const DType dtype = declared.value_or(tensor.dtype());
  if (tensor.dtype() == dtype) return tensor;
  const Term given(tensor, Precision::Declared);
  Tensor result = dense(given.as(dtype).tensor());
  if (is_float(dtype) && is_float(tensor.dtype())) return result;
  const Term now(result, Precision::Declared);
  const Term kept = minimum(equal(now.as(tensor.dtype()), given), equal(less(now, 0), less(given, 0)));
  const Term all = Term(reshaped(kept.tensor(), {tensor.count()}), Precision::Declared).reduce(ScalarOp::MinOrNan, {0});
  if (elements_of(all.tensor())[0].integer == 0) {
    throw bad_input("{} is {}, and has values that {} cannot hold", origin, name_of(tensor.dtype()), name_of(dtype));
  }
  return result;
}

// The element's number, for a name such as `params.3` or `packed_params.3`; otherwise -1.
int64_t weight_number(const std::string& name) {
  const size_t dot = name.rfind('.');
  return dot != std::string::npos && name.substr(0, dot).ends_with("params")
             ? parse_integer(name.substr(dot + 1)).value_or(-1)
             : -1;
}

// MLC-LLM lists its weights, in order, in the JSON text that the function `_metadata` returns.
std::vector<std::string> listed_weights(const Module& module) {
  const Function* function = module.find_function("_metadata");
  if (!function || function->body.results.empty()) return {};
  const Arg& result = function->body.nodes.empty() || function->body.nodes.back().operands.empty()
                          ? function->body.results[0]
                          : function->body.nodes.back().operands[0].arg;
  const auto* text = result.value.get<std::string>();
  const Json json = Json::parse(text ? *text : "", nullptr, false);
  std::vector<std::string> names;
  for (const Json& weight : json.contains("params") ? json["params"] : Json::array()) {
    names.push_back(weight.contains("name") && weight["name"].is_string() ? weight["name"].get<std::string>() : "");
  }
  return names;
}

}  // namespace

std::string mlc_name(const std::string& name) {
  return name.starts_with("params.") && weight_number(name) >= 0 ? fmt::format("param_{}", weight_number(name)) : name;
}

TensorFiles::TensorFiles(std::vector<fs::path> roots, const Module& module)
    : roots_(std::move(roots)), weight_names_(listed_weights(module)) {
  std::erase(roots_, fs::path());
}

const MappedFile& TensorFiles::mapped(const fs::path& path) {
  const auto known = files_.find(path);
  return known != files_.end() ? known->second : files_.emplace(path, map_file(path)).first->second;
}

Tensor TensorFiles::read(const fs::path& npy, std::optional<DType> dtype) {
  Tensor& tensor = found_[{npy, "", dtype}];
  if (!tensor) tensor = converted(read_npy(mapped(npy)), dtype, npy.string());
  return tensor;
}

Tensor TensorFiles::find(const std::string& name, int rank, std::optional<DType> dtype) {
  const std::string own = fmt::format("rank{}", rank);
  for (const fs::path& root : roots_) {
    for (const fs::path& place :
         {fs::is_directory(root) ? root / own : root.parent_path() / own / root.filename(), root}) {
      if (Tensor tensor = fs::exists(place) ? find_in(place, name, dtype) : Tensor()) return tensor;
    }
  }
  return {};
}

Tensor TensorFiles::find_in(const fs::path& place, const std::string& name, std::optional<DType> dtype) {
  const bool is_folder = fs::is_directory(place);
  std::error_code too_long;
  if (const fs::path npy = place / (name + ".npy"); is_folder && fs::exists(fs::symlink_status(npy, too_long)))
    return read(npy, dtype);

  const Mapper map = [this](const fs::path& path) { return mapped(path); };
  if (!archives_.contains(place))
    archives_[place] = is_folder ? open_archives_in(place, map) : open_archive(place, map);
  const Archive& archive = archives_[place];
  std::vector<std::string> aliases = {name};
  if (const int64_t number = weight_number(name); number >= 0) {
    aliases.push_back(fmt::format("param_{}", number));
    if (number < std::ssize(weight_names_)) aliases.push_back(weight_names_[number]);
  }
  for (const std::string& alias : aliases) {
    const auto entry = archive.find(alias);
    if (entry == archive.end()) continue;
    Tensor& tensor = found_[{place, alias, dtype}];
    if (!tensor) tensor = converted(entry->second(), dtype, fmt::format("`{}` in {}", alias, place.string()));
    return tensor;
  }
  return {};
}

}  // namespace assay
