// safetensors: the length of a JSON header, the header, and the tensors end to end.
#include "io/archive.h"
#include "io/json.h"
#include "ir/error.h"

namespace assay {
namespace {

// clang-format off
constexpr std::array<std::pair<std::string_view, DType>, 15> kTypes = {{
    {"BOOL", DType::Bool}, {"I8", DType::I8}, {"I16", DType::I16}, {"I32", DType::I32}, {"I64", DType::I64},
    {"U8", DType::U8}, {"U16", DType::U16}, {"U32", DType::U32}, {"U64", DType::U64}, {"F8_E4M3", DType::F8E4M3},
    {"F8_E5M2", DType::F8E5M2}, {"F16", DType::F16}, {"BF16", DType::BF16}, {"F32", DType::F32}, {"F64", DType::F64}}};
// clang-format on

}  // namespace

Archive read_safetensors(const MappedFile& file) {
  const auto length = file.read<uint64_t>(0);
  file.slice(8, length);
  Archive archive;
  reading_json(file.path, [&] {
    const Json header = parse_json({file.path.string(), std::string(file.text().substr(8, length))});
    for (const auto& [name, entry] : header.items()) {
      if (name == "__metadata__") continue;
      archive[name] = [file, length, dtype = entry.at("dtype").get<std::string>(),
                       shape = entry.at("shape").get<Shape>(),
                       range = entry.at("data_offsets").get<std::array<uint64_t, 2>>()] {
        const auto* type = std::ranges::find(kTypes, dtype, &std::pair<std::string_view, DType>::first);
        if (type == kTypes.end())
          throw bad_input("{} holds a tensor of type {}, which assay lacks", file.path.string(), dtype);
        file.slice(range[0], 0);
        return mapped_tensor(file, 8 + length + range[0], range[1] - range[0], {type->second, shape});
      };
    }
  });
  return archive;
}

void write_safetensors(const fs::path& path, const NamedTensors& tensors) {
  Json header = Json::object();
  int64_t end = 0;
  for (const auto& [name, tensor] : tensors) {
    const int64_t begin = std::exchange(end, end + stored_bytes(tensor));
    header[name] = {
        {"dtype", std::ranges::find(kTypes, tensor.dtype(), &std::pair<std::string_view, DType>::second)->first},
        {"shape", tensor.shape()},
        {"data_offsets", {begin, end}}};
  }
  std::string text = to_text(header, 0);
  text.pop_back();
  text.resize(round_up(std::ssize(text), 8), ' ');
  FileWriter file(path);
  file.append_value<uint64_t>(text.size());
  file.append(text);
  for (const auto& named : tensors) append_elements(file, named.second);
}

}  // namespace assay
