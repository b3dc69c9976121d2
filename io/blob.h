// Core ML's weight file: a 64-byte header, then a 64-byte record before each tensor. It stores no shapes.
#pragma once

#include <map>

#include "io/file.h"
#include "ir/tensor.h"

namespace assay {

inline constexpr int64_t kBlobRecordBytes = 64;

struct BlobRecord {
  DType dtype = DType::F16;
  int64_t size = 0;  // in bytes
  int64_t start = 0;
};

BlobRecord read_blob_record(const MappedFile& file, int64_t offset);
// A view of the mapped file. The record must agree with `type`.
Tensor read_blob(const MappedFile& file, int64_t offset, const TensorType& type);

// Puts each tensor's record at its offset. The tensors are row-major, with a whole byte for each packed element.
void write_blobs(const fs::path& path, const std::map<int64_t, Tensor>& tensors);

}  // namespace assay
