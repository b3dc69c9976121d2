#include "io/blob.h"

#include "ir/error.h"

namespace assay {
namespace {

constexpr uint32_t kSentinel = 0xDEADBEEF;

// By their code in a record, from 1.
constexpr std::array kBlobTypes = {DType::F16, DType::F32, DType::U8,  DType::I8,  DType::BF16,   DType::I16,
                                   DType::U16, DType::I4,  DType::U1,  DType::U2,  DType::U4,     DType::U3,
                                   DType::U6,  DType::I32, DType::U32, DType::F8E4M3, DType::F8E5M2};

constexpr const char* kOtherModel = "these may be the weights of another model";

}  // namespace

BlobRecord read_blob_record(const MappedFile& file, int64_t offset) {
  file.slice(offset, kBlobRecordBytes);
  const auto code = file.read<uint32_t>(offset + 4);
  if (file.read<uint32_t>(offset) != kSentinel || code < 1 || code > kBlobTypes.size()) {
    throw bad_input("{} has no tensor at offset {}", file.path.string(), offset).note(kOtherModel);
  }
  const BlobRecord record{kBlobTypes[code - 1], file.read<int64_t>(offset + 8), file.read<int64_t>(offset + 16)};
  file.slice(record.start, record.size);
  return record;
}

Tensor read_blob(const MappedFile& file, int64_t offset, const TensorType& type) {
  const BlobRecord record = read_blob_record(file, offset);
  const int64_t count = element_count(type.shape);
  if (record.dtype != type.dtype || record.size != bytes_for(type.dtype, count)) {
    throw bad_input("{} has {} bytes of {} at offset {}, but {} takes {}", file.path.string(), record.size,
                    name_of(record.dtype), offset, to_string(type), bytes_for(type.dtype, count))
        .note(kOtherModel);
  }
  if (record.start < offset + kBlobRecordBytes) {
    throw bad_input("the record at offset {} of {} puts its data at {}, before its own end", offset, file.path.string(), record.start);
  }
  return {type, std::make_shared<Storage>(type.dtype, count, file.slice(record.start, record.size))};
}

}  // namespace assay
