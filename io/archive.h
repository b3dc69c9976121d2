// Files that hold tensors by name: safetensors, NumPy's .npz, TVM's .params, and TVM's tensor caches.
#pragma once

#include <functional>
#include <map>

#include "io/file.h"
#include "ir/tensor.h"

namespace assay {

// Each tensor is read when it is asked for, as a view of the mapped file where the format allows.
using Archive = std::map<std::string, std::function<Tensor()>>;
// Row-major, and ready to read.
using NamedTensors = std::vector<std::pair<std::string, Tensor>>;
using Mapper = std::function<MappedFile(const fs::path&)>;

// The format is told from the content. A tensor cache is opened by its JSON index.
Archive open_archive(const fs::path& path, const Mapper& map = map_file);
// Every archive that lies directly in `folder`, told by its name, as one.
Archive open_archives_in(const fs::path& folder, const Mapper& map = map_file);

Archive read_safetensors(const MappedFile& file);
Archive read_npz(const MappedFile& file);
Archive read_params(const MappedFile& file);
// One tensor as a .params file holds it.
Tensor read_tensor_record(const MappedFile& file);
Archive read_tensor_cache(const fs::path& index, const Mapper& map);

void write_safetensors(const fs::path& path, const NamedTensors& tensors);
void write_npz(const fs::path& path, const NamedTensors& tensors);
void write_params(const fs::path& path, const NamedTensors& tensors);
void write_tensor_cache(const fs::path& index, const NamedTensors& tensors);

inline constexpr uint64_t kParamsMagic = 0xF7E58D4F05049CB7;

// A view of `size` bytes of a file, which must be what `type` takes.
Tensor mapped_tensor(const MappedFile& file, uint64_t offset, uint64_t size, const TensorType& type);
int64_t stored_bytes(const Tensor& tensor);
void append_elements(FileWriter& file, const Tensor& tensor);

}  // namespace assay
