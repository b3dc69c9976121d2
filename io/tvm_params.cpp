// TVM's two weight formats: the .params file of save_param_dict, and the sharded cache of tvmjs.dump_tensor_cache.
#include "io/archive.h"
#include "io/json.h"
#include "ir/dlpack.h"
#include "ir/error.h"

namespace assay {
namespace {

constexpr uint64_t kTensorMagic = 0xDD5E40F096B4A13F;
constexpr int64_t kShardBytes = 32 << 20;
constexpr int32_t kMostAxes = 64;

class Reader {
 public:
  Reader(const MappedFile& file, uint64_t offset) : file_(file), offset_(offset) {}

  template <class T>
  T next() {
    return file_.read<T>(skip(sizeof(T)));
  }

  std::string next_string() {
    const auto length = next<uint64_t>();
    return std::string(file_.text().substr(skip(length), length));
  }

  Tensor next_tensor() {
    const bool has_magic = next<uint64_t>() == kTensorMagic;
    skip(16);  // reserved, and the device
    const auto rank = next<int32_t>();
    if (!has_magic || rank > kMostAxes) throw bad_input("{} is damaged near byte {}", file_.path.string(), offset_);
    TensorType type{next_dtype(), {}};
    for (int32_t axis = 0; axis < rank; ++axis) type.shape.push_back(next<int64_t>());
    const auto size = next<uint64_t>();
    return mapped_tensor(file_, skip(size), size, type);
  }

 private:
  uint64_t skip(uint64_t count) {
    file_.slice(offset_, count);
    return std::exchange(offset_, offset_ + count);
  }

  DType next_dtype() {
    const auto code = next<uint8_t>();
    const auto bits = next<uint8_t>();
    const auto lanes = next<uint16_t>();
    if (code == 1 && bits == 1 && lanes == 1) return DType::Bool;  // as older releases wrote it
    for (size_t i = 0; i < kDTypes.size() && lanes == 1; ++i) {
      if (dlpack_code(static_cast<DType>(i)) == code && kDTypes[i].bits == bits) return static_cast<DType>(i);
    }
    throw bad_input("{} holds a tensor of type code {} with {} bits and {} lanes, which assay lacks",
                    file_.path.string(), code, bits, lanes);
  }

  const MappedFile& file_;
  uint64_t offset_;
};

}  // namespace

Tensor read_tensor_record(const MappedFile& file) { return Reader(file, 0).next_tensor(); }

Archive read_params(const MappedFile& file) {
  Reader reader(file, 16);
  std::vector<std::string> names;
  for (auto count = reader.next<uint64_t>(); count > 0; --count) names.push_back(reader.next_string());
  if (reader.next<uint64_t>() != names.size())
    throw bad_input("{} is damaged: it has not one tensor for each name", file.path.string());
  Archive archive;
  for (const std::string& name : names) archive[name] = [tensor = reader.next_tensor()] { return tensor; };
  return archive;
}

void write_params(const fs::path& path, const NamedTensors& tensors) {
  FileWriter file(path);
  file.append_value(std::array<uint64_t, 3>{kParamsMagic, 0, tensors.size()});
  for (const auto& named : tensors) {
    file.append_value<uint64_t>(named.first.size());
    file.append(named.first);
  }
  file.append_value<uint64_t>(tensors.size());
  for (const auto& [name, tensor] : tensors) {
    file.append_value(std::array<uint64_t, 2>{kTensorMagic, 0});
    file.append_value(std::array<int32_t, 3>{1, 0, static_cast<int32_t>(tensor.rank())});  // CPU number 0
    file.append_value(
        std::array<uint8_t, 4>{dlpack_code(tensor.dtype()), static_cast<uint8_t>(bits_of(tensor.dtype())), 1, 0});
    for (const int64_t size : tensor.shape()) file.append_value(size);
    file.append_value(stored_bytes(tensor));
    append_elements(file, tensor);
  }
}

Archive read_tensor_cache(const fs::path& index, const Mapper& map) {
  Archive archive;
  const Json json = read_json(index);
  reading_json(index, [&] {
    for (const Json& shard : json.at("records")) {
      const fs::path relative = fs::path(shard.at("dataPath").get<std::string>()).lexically_normal();
      if (relative.empty() || relative.is_absolute() || *relative.begin() == "..") {
        throw bad_input("{} names the shard \"{}\", which lies outside its folder", index.string(), relative.string());
      }
      for (const Json& record : shard.at("records")) {
        // The format is stamped on every record, but narrows only those of float32.
        const bool is_narrowed = record.value("format", "raw") == "f32-to-bf16" && record.at("dtype") == "float32";
        archive[record.at("name").get<std::string>()] =
            [=, path = index.parent_path() / relative, name = record.at("dtype").get<std::string>(),
             shape = record.at("shape").get<Shape>(), size = record.at("nbytes").get<uint64_t>(),
             offset = record.at("byteOffset").get<uint64_t>()] {
              const auto dtype = parse_dtype(name);
              if (!dtype) throw bad_input("{} holds a tensor of type {}, which assay lacks", index.string(), name);
              return mapped_tensor(map(path), offset, size, {is_narrowed ? DType::BF16 : *dtype, shape})
                  .declared_as(*dtype);
            };
      }
    }
  });
  return archive;
}

void write_tensor_cache(const fs::path& index, const NamedTensors& tensors) {
  Json shards = Json::array();
  std::optional<FileWriter> file;
  for (const auto& [name, tensor] : tensors) {
    if (!file || file->size() + stored_bytes(tensor) > kShardBytes) {
      const std::string path = fmt::format("params_shard_{}.bin", shards.size());
      shards.push_back({{"dataPath", path}, {"format", "raw-shard"}, {"nbytes", 0}, {"records", Json::array()}});
      file.emplace(index.parent_path() / path);
    }
    shards.back()["records"].push_back({{"name", name},
                                        {"shape", tensor.shape()},
                                        {"dtype", name_of(tensor.dtype())},
                                        {"format", "raw"},
                                        {"nbytes", stored_bytes(tensor)},
                                        {"byteOffset", file->size()}});
    append_elements(*file, tensor);
    shards.back()["nbytes"] = file->size();
  }
  FileWriter(index).append(to_text({{"metadata", {{"ParamSize", tensors.size()}}}, {"records", shards}}, 4));
}

}  // namespace assay
