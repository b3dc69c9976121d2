// The bytes by which a tensor is stored and compared: row-major, little-endian, with one pattern for all NaNs.
#pragma once

#include <functional>
#include <map>
#include <string>

#include "io/file.h"
#include "ir/tensor.h"

namespace assay {

// The same values, in a row-major storage of `dtype`, that `for_each_chunk` can read on any thread.
Tensor prepared(const Tensor& tensor, DType dtype);
void for_each_chunk(const Tensor& prepared_tensor, const std::function<void(const std::byte*, int64_t size)>& visit);

// The XXH3-128 hash of the canonical bytes, in hexadecimal. If `file` is given, they are appended to it too.
std::string hash_elements(const Tensor& prepared_tensor, FileWriter* file = nullptr);

// Hashes whole files, each only once however many links lead to it. Pieces of 4 MiB are hashed with XXH3-128, on all
// threads, and then the hexadecimal digests are.
class FileHashes {
 public:
  const std::string& of(const MappedFile& file);

 private:
  std::map<fs::path, std::string> known_;
};

}  // namespace assay
