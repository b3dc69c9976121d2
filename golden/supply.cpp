#include "golden/supply.h"

#include <algorithm>

#include "io/blob.h"
#include "io/npy.h"
#include "ir/error.h"

namespace assay {
namespace {

constexpr std::string_view kModelPath = "@model_path/";

// Floats are rounded to the declared type, as Core ML rounds its inputs. Integers must keep their values.
Tensor converted(const Tensor& tensor, DType dtype, const std::string& origin) {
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

Supply::Supply(const RunOptions& options, const Module& module) : options_(options), module_(module), shapes_(parse_shapes(options.shapes)) {
  if (!options.inputs.empty() && !fs::is_directory(options.inputs)) throw bad_input("--inputs: there is no folder {}", options.inputs.string());
  if (!options.weights.empty() && !fs::exists(options.weights)) throw bad_input("--weights: there is no {}", options.weights.string());
}

const MappedFile& Supply::mapped(const fs::path& path) {
  const auto known = files_.find(path);
  return known != files_.end() ? known->second : files_.emplace(path, map_file(path)).first->second;
}

Tensor Supply::read(const fs::path& file, std::optional<DType> dtype) {
  const Tensor tensor = read_npy(mapped(file));
  return converted(tensor, dtype.value_or(tensor.dtype()), file.string());
}

Tensor Supply::find(const std::string& name, int rank, std::optional<DType> dtype) {
  if (options_.inputs.empty()) return {};
  for (const fs::path& folder : {options_.inputs / fmt::format("rank{}", rank), options_.inputs}) {
    std::error_code too_long;
    const fs::path file = folder / (name + ".npy");
    if (fs::exists(fs::symlink_status(file, too_long))) return read(file, dtype);
  }
  return {};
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
  if (context.is_check) return placeholder(demand->type, {demand});
  const Recipe recipe = recipe_for(*demand, options_.seed.value_or(0), context.rank);
  Tensor& tensor = stand_ins_[{demand.get(), recipe.stream}];
  if (!tensor && options_.seed) synthesized_.push_back({demand->name, demand->type, recipe});
  if (!tensor) tensor = options_.seed ? synthesize(recipe, demand->type) : placeholder(demand->type);
  return tensor;
}

void Supply::require_complete() const {
  for (const auto& given : shapes_) {
    if (!used_shapes_.contains(given.first)) throw bad_input("--shape names `{}`, which is no input or constant that needs one", given.first);
  }
  if (options_.seed) return;
  std::vector<std::string> inputs;
  std::vector<std::string> files;
  for (const auto& demand : in_order_) {
    if (demand->is_read && !demand->is_constant) inputs.push_back(fmt::format("{}.npy ({})", demand->name, to_string(demand->type)));
  }
  for (const Constant& constant : module_.constants) {
    const auto file = blob_files_.find(constant.path);
    if (file == blob_files_.end() || file->second) continue;
    if (const std::string path = blob_path(constant).string(); std::ranges::count(files, path) == 0) files.push_back(path);
  }
  if (inputs.empty() && files.empty()) return;
  Error error = bad_input("{} missing", files.empty() ? "inputs are" : inputs.empty() ? "the weights are" : "inputs and weights are");
  if (!inputs.empty()) error.note(fmt::format("{} must hold {}", options_.inputs.empty() ? "--inputs DIR" : options_.inputs.string(), listed(inputs)));
  if (!files.empty()) error.note(fmt::format("there is no {}: add --weights PATH", listed(files, 3)));
  throw error.note("or add --seed 1 to synthesize what is missing");
}

std::vector<std::string> Supply::choices() const {
  if (chosen_types_.empty()) return {};
  return {"the text does not force the types of some synthetic weights; chose " + listed(chosen_types_, 4)};
}

fs::path Supply::blob_path(const Constant& constant) const {
  if (fs::is_regular_file(options_.weights)) return options_.weights;
  const fs::path folder = options_.weights.empty() ? options_.model.parent_path() : options_.weights;
  const fs::path path = folder / constant.path.substr(constant.path.starts_with(kModelPath) ? kModelPath.size() : 0);
  const fs::path root = bundle_root(fs::absolute(folder / ".").lexically_normal());
  const fs::path inside = fs::absolute(path).lexically_normal().lexically_relative(root);
  if (inside.empty() || *inside.begin() == "..") {
    throw bad_input("the weight file \"{}\" lies outside {}", constant.path, root.string()).at(constant.span).note("give the file itself with --weights");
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
  if (!options_.weights.empty() || fs::exists(fs::symlink_status(path))) entry->second = &mapped(path);
  return entry->second;
}

std::optional<TensorType> Supply::given_type(const Constant& constant) {
  if (const GivenShape* given = given_shape(constant.name)) {
    if (!given->dtype) throw bad_input("--shape {0} needs a type too, as in --shape {0}=1x64:float16", constant.name);
    return TensorType{*given->dtype, given->shape};
  }
  const Tensor supplied = constant.kind == Constant::Kind::Omitted ? find(constant.name, 0, std::nullopt) : Tensor();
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
    if (other.path == constant.path && room >= 0 && room < clue.most_bytes.value_or(INT64_MAX)) clue = {std::nullopt, room - kBlobRecordBytes + 1, room};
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
    const Tensor supplied = find(constant.name, context.rank, type.dtype);
    return supplied ? supplied : stand_in(constant.name, type, context);
  }
  if (const MappedFile* file = blob_file(constant)) return read_blob(*file, constant.offset, type);
  // Named by its place, since several statements may share one blob.
  const auto wanted = demand(fmt::format("{}@{}", constant.path.substr(constant.path.rfind('/') + 1), constant.offset), constant.path + to_string(type));
  wanted->type = type;
  wanted->is_constant = true;
  return stand_in(wanted, context);
}

}  // namespace assay
