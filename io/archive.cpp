#include "io/archive.h"

#include <set>

#include "ir/error.h"

namespace assay {

Archive open_archive(const fs::path& path, const Mapper& map) {
  const MappedFile file = map(path);
  const std::string_view text = file.text();
  if (text.starts_with("PK")) return read_npz(file);
  if (file.size > 8 && file.read<uint64_t>(0) == kParamsMagic) return read_params(file);
  if (file.size > 8 && text[8] == '{' && text[7] == 0) return read_safetensors(file);
  if (text.find("\"records\"") != std::string_view::npos) return read_tensor_cache(path, map);
  throw bad_input("{} is not a .safetensors, .npz or .params file, nor the index of a tensor cache", path.string());
}

Archive open_archives_in(const fs::path& folder, const Mapper& map) {
  std::set<fs::path> paths;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
    const fs::path extension = entry.path().extension();
    const bool is_hidden = entry.path().filename().string().starts_with('.');
    if (!is_hidden && (extension == ".safetensors" || extension == ".npz" || extension == ".params"))
      paths.insert(entry.path());
  }
  // The two names are the old and the new one for the same thing.
  for (const char* index : {"tensor-cache.json", "ndarray-cache.json"}) {
    if (fs::exists(folder / index) && paths.insert(folder / index).second) break;
  }
  Archive all;
  for (const fs::path& path : paths) {
    for (auto& [name, read] : open_archive(path, map)) {
      if (all.emplace(name, std::move(read)).second) continue;
      all[name] = [name = name, folder]() -> Tensor {
        throw bad_input("several files in {} hold `{}`; name the one to use", folder.string(), name);
      };
    }
  }
  return all;
}

Tensor mapped_tensor(const MappedFile& file, uint64_t offset, uint64_t size, const TensorType& type) {
  const int64_t count = element_count(type.shape);
  if (size != static_cast<uint64_t>(bytes_for(type.dtype, count))) {
    throw bad_input("{} is damaged: it gives {} bytes for a tensor of {}", file.path.string(), size, to_string(type));
  }
  return {type, std::make_shared<Storage>(type.dtype, count, file.slice(offset, size))};
}

int64_t stored_bytes(const Tensor& tensor) { return bytes_for(tensor.dtype(), tensor.count()); }

void append_elements(FileWriter& file, const Tensor& tensor) {
  constexpr int64_t kChunk = 1 << 16;
  const Bytes scratch = allocate_bytes(kChunk * 8);
  for (int64_t done = 0, total = tensor.count(); done < total; done += kChunk) {
    const int64_t count = std::min(kChunk, total - done);
    file.append(tensor.storage().read(tensor.offset() + done, count, scratch.get()), bytes_for(tensor.dtype(), count));
  }
}

}  // namespace assay
