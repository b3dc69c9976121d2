#include "golden/supply.h"

#include <fnmatch.h>

#include <algorithm>

#include "io/blob.h"
#include "ir/error.h"
#include "ir/numerals.h"
#include "parsers/mil/bundle.h"

namespace assay {
namespace {

constexpr std::string_view kModelPath = "@model_path/";

// "params[164..484], x": runs of a tuple's elements are folded.
std::string folded(const std::vector<std::string>& names) {
  std::map<std::string, std::set<int64_t>> elements;
  std::vector<std::string> parts;
  for (const std::string& name : names) {
    const auto index = parse_integer(name.substr(name.rfind('.') + 1));
    index ? void(elements[name.substr(0, name.rfind('.'))].insert(*index)) : parts.push_back(name);
  }
  for (const auto& [tuple, indices] : elements) {
    for (const int64_t first : indices) {
      if (indices.contains(first - 1)) continue;
      int64_t last = first;
      while (indices.contains(last + 1)) ++last;
      parts.push_back(last == first ? fmt::format("{}[{}]", tuple, first)
                                    : fmt::format("{}[{}..{}]", tuple, first, last));
    }
  }
  return listed(parts, 20);
}

// `pattern` is a glob, or a run of a tuple's elements as `folded` writes it.
bool matches(const std::string& pattern, const std::string& name) {
  const size_t open = pattern.find('[');
  if (open != std::string::npos && pattern.ends_with(']') && name.starts_with(pattern.substr(0, open) + ".")) {
    const std::string range = pattern.substr(open + 1, pattern.size() - open - 2);
    const auto first = parse_integer(range.substr(0, range.find('.')));
    const auto last = parse_integer(range.substr(range.rfind('.') + 1));
    const auto index = parse_integer(name.substr(open + 1));
    if (first && last && index) return *index >= *first && *index <= *last;
  }
  return fnmatch(pattern.c_str(), name.c_str(), 0) == 0;
}

bool has_blobs(const Module& module) {
  return std::ranges::count(module.constants, Constant::Kind::Blob, &Constant::kind) > 0;
}

// The outermost bundle that holds `folder`, or else the folder itself.
fs::path bundle_root(const fs::path& folder) {
  fs::path root;
  for (const fs::path& part : folder) {
    root /= part;
    if (part.extension() == ".mlmodelc" || part.extension() == ".mlpackage") break;
  }
  return root;
}

}  // namespace

fs::path path_in_model(const Constant& blob) {
  return blob.path.substr(blob.path.starts_with(kModelPath) ? kModelPath.size() : 0);
}

Supply::Supply(const RunOptions& options, const Module& module)
    : options_(options),
      module_(module),
      shapes_(parse_shapes(options.shapes)),
      files_({options.inputs, has_blobs(module) ? fs::path() : options.weights}, module) {
  if (!options.inputs.empty() && !fs::exists(options.inputs))
    throw bad_input("--inputs: there is no {}", options.inputs.string());
  if (!options.weights.empty() && !fs::exists(options.weights))
    throw bad_input("--weights: there is no {}", options.weights.string());
}

const GivenShape* Supply::given_shape(const std::string& name) {
  const auto found = shapes_.find(name);
  if (found == shapes_.end()) return nullptr;
  used_shapes_.insert(name);
  return &found->second;
}

std::shared_ptr<Demand> Supply::demand(const std::string& name, const std::string& key) {
  std::shared_ptr<Demand>& known = demands_[name + " " + key];
  if (!known) in_order_.push_back(known = std::make_shared<Demand>(Demand{.name = name}));
  return known;
}

Tensor Supply::stand_in(const std::string& name, const TensorType& type, const Context& context) {
  const auto wanted = demand(name, to_string(type));
  wanted->type = type;
  return stand_in(wanted, context);
}

Tensor Supply::stand_in(const std::shared_ptr<Demand>& demand, const Context& context) {
  if (context.is_check || !options_.seed) return placeholder(demand->type, {demand});
  const Recipe recipe = recipe_of(*demand, context.rank);
  const Tensor tensor = synthesize(recipe, demand->type);
  return takes_texture(*demand, options_.texture) ? textured(tensor, recipe, options_.texture) : tensor;
}

Recipe Supply::recipe_of(const Demand& demand, int rank) const {
  for (const std::string& stream : {stream_of(demand.name, rank), stream_of(demand.name, std::nullopt)}) {
    const auto recorded = options_.recipes.find({stream, to_string(demand.type)});
    if (recorded != options_.recipes.end()) return recorded->second;
  }
  return recipe_for(demand, options_.seed.value_or(0), rank);
}

bool Supply::is_changed_by(Texture texture) const {
  return std::ranges::any_of(in_order_,
                             [&](const auto& demand) { return demand->is_read && takes_texture(*demand, texture); });
}

std::vector<Supply::Synthesized> Supply::synthesized() const {
  std::vector<Synthesized> all;
  for (const auto& demand : in_order_) {
    const auto blob = blobs_.find(demand.get());
    for (int rank = 0; options_.seed && demand->is_read && rank < (demand->differs_by_rank ? options_.ranks : 1);
         ++rank) {
      all.push_back({demand->name, demand->type, recipe_of(*demand, rank),
                     demand->differs_by_rank ? std::optional(rank) : std::nullopt,
                     blob == blobs_.end() ? nullptr : blob->second});
    }
  }
  return all;
}

void Supply::settle() {
  settle_ranks();
  require_complete();
}

void Supply::settle_ranks() {
  const auto is_named = [&](const Demand& demand, const std::string& pattern) { return matches(pattern, demand.name); };
  for (const std::string& pattern : options_.per_rank) {
    if (pattern == "none" ||
        std::ranges::any_of(in_order_, [&](const auto& demand) { return is_named(*demand, pattern); }))
      continue;
    throw bad_input("--per-rank '{}' matches no synthetic tensor", pattern);
  }
  for (const auto& demand : in_order_) {
    if (!options_.per_rank.empty()) {
      demand->differs_by_rank = std::ranges::any_of(
          options_.per_rank, [&](const std::string& pattern) { return is_named(*demand, pattern); });
    }
    demand->differs_by_rank &= options_.ranks > 1;
  }
}

void Supply::require_complete() const {
  for (const auto& given : shapes_) {
    if (!used_shapes_.contains(given.first))
      throw bad_input("--shape names `{}`, which is no input or constant that needs one", given.first);
  }
  if (options_.seed) return;
  std::vector<std::string> inputs;
  std::vector<std::string> files;
  for (const auto& demand : in_order_) {
    if (demand->is_read && !demand->is_constant)
      inputs.push_back(fmt::format("{}.npy ({})", demand->name, to_string(demand->type)));
  }
  for (const Constant& constant : module_.constants) {
    const auto file = blob_files_.find(constant.path);
    if (file == blob_files_.end() || file->second) continue;
    if (const std::string path = blob_path(constant).string(); std::ranges::count(files, path) == 0)
      files.push_back(path);
  }
  if (inputs.empty() && files.empty()) return;
  Error error = bad_input("{} missing", files.empty()    ? "inputs are"
                                        : inputs.empty() ? "the weights are"
                                                         : "inputs and weights are");
  if (!inputs.empty())
    error.note(fmt::format("{} must hold {}", options_.inputs.empty() ? "--inputs DIR" : options_.inputs.string(),
                           listed(inputs)));
  if (!files.empty()) error.note(fmt::format("there is no {}: add --weights PATH", listed(files, 3)));
  throw error.note("or add --seed 1 to synthesize what is missing");
}

std::vector<std::string> Supply::choices() const {
  std::vector<std::string> choices(remarks_.begin(), remarks_.end());
  if (!chosen_types_.empty())
    choices.push_back("the text does not force the types of some synthetic weights; chose " + listed(chosen_types_, 4));
  std::vector<std::string> own;
  std::vector<std::string> inputs;
  for (const Synthesized& tensor : synthesized()) {
    if (tensor.rank == 0) own.push_back(tensor.name);
    if (!tensor.blob && tensor.rank.value_or(0) == 0) inputs.push_back(tensor.name);
  }
  if (!inputs.empty() && (!options_.inputs.empty() || (!options_.weights.empty() && !has_blobs(module_)))) {
    choices.push_back("not in the given files, so synthesized: " + folded(inputs));
  }
  if (options_.ranks > 1 && !inputs.empty()) {
    choices.push_back(fmt::format("synthetic tensors that differ by rank: {}; the rest are replicated{}",
                                  own.empty() ? "none" : folded(own),
                                  options_.per_rank.empty() ? " (--per-rank overrides this)" : ""));
  }
  return choices;
}

fs::path Supply::blob_path(const Constant& constant) const {
  if (fs::is_regular_file(options_.weights)) return options_.weights;
  const fs::path folder = mil::model_folder(options_.weights.empty() ? options_.model : options_.weights);
  const fs::path path = folder / path_in_model(constant);
  const fs::path root = bundle_root(fs::absolute(folder / ".").lexically_normal());
  const fs::path inside = fs::absolute(path).lexically_normal().lexically_relative(root);
  if (inside.empty() || *inside.begin() == "..") {
    throw bad_input("the weight file \"{}\" lies outside {}", constant.path, root.string())
        .at(constant.span)
        .note("give the file itself with --weights");
  }
  return path;
}

const MappedFile* Supply::blob_file(const Constant& constant) {
  const auto [entry, is_new] = blob_files_.try_emplace(constant.path);
  if (!is_new) return entry->second;
  if (fs::is_regular_file(options_.weights) && blob_files_.size() > 1) {
    throw bad_input("the dump reads several weight files, so --weights must be the folder that @model_path stands for");
  }
  const fs::path path = blob_path(constant);
  if (!options_.weights.empty() || fs::exists(fs::symlink_status(path))) entry->second = &files_.mapped(path);
  return entry->second;
}

std::optional<TensorType> Supply::given_type(const Constant& constant) {
  if (const GivenShape* given = given_shape(constant.name)) {
    if (!given->dtype) throw bad_input("--shape {0} needs a type too, as in --shape {0}=1x64:float16", constant.name);
    return TensorType{*given->dtype, given->shape};
  }
  const Tensor supplied =
      constant.kind == Constant::Kind::Omitted ? files_.find(constant.name, 0, std::nullopt) : Tensor();
  return supplied ? std::optional(supplied.type()) : std::nullopt;
}

Clue Supply::clue(const Constant& constant) {
  if (constant.kind != Constant::Kind::Blob) return {};
  if (const MappedFile* file = blob_file(constant)) {
    const BlobRecord record = read_blob_record(*file, constant.offset);
    return {record.dtype, record.size, record.size};
  }
  // Records are aligned, and each one's data follows it at once, so the next offset tells the size to within a record.
  Clue clue;
  for (const Constant& other : module_.constants) {
    const int64_t room = other.offset - constant.offset - kBlobRecordBytes;
    if (other.path == constant.path && room >= 0 && room < clue.most_bytes.value_or(INT64_MAX))
      clue = {std::nullopt, room - kBlobRecordBytes + 1, room};
  }
  return clue;
}

bool Supply::may_choose(const Constant& constant, const TensorType& choice) {
  if (constant.kind == Constant::Kind::Blob && blob_file(constant)) return false;
  chosen_types_.push_back(fmt::format("{} for {}", to_string(choice), constant.name));
  return true;
}

Tensor Supply::tensor(const Constant& constant, const TensorType& type, const Context& context) {
  if (constant.kind == Constant::Kind::Omitted) {
    const Tensor supplied = files_.find(constant.name, context.rank, type.dtype);
    return supplied ? supplied : stand_in(constant.name, type, context);
  }
  if (const MappedFile* file = blob_file(constant)) return read_blob(*file, constant.offset, type);
  // Named by its place, since several statements may share one blob.
  const auto wanted = demand(fmt::format("{}@{}", constant.path.substr(constant.path.rfind('/') + 1), constant.offset),
                             constant.path + to_string(type));
  wanted->type = type;
  wanted->is_constant = wanted->is_read = true;
  blobs_[wanted.get()] = &constant;
  return stand_in(wanted, context);
}

}  // namespace assay
