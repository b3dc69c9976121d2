#include "io/blob.h"

#include "io/archive.h"
#include "ir/error.h"

namespace assay {
namespace {

constexpr uint32_t kSentinel = 0xDEADBEEF;

// By their code in a record, from 1.
constexpr std::array kBlobTypes = {DType::F16, DType::F32, DType::U8,  DType::I8,     DType::BF16,  DType::I16,
                                   DType::U16, DType::I4,  DType::U1,  DType::U2,     DType::U4,    DType::U3,
                                   DType::U6,  DType::I32, DType::U32, DType::F8E4M3, DType::F8E5M2};

constexpr const char* kOtherModel = "these may be the weights of another model";

void append_packed(FileWriter& file, const Tensor& tensor) {
  constexpr int64_t kChunk = 1 << 16;
  const int bits = bits_of(tensor.dtype());
  std::vector<uint8_t> scratch(kChunk);
  for (int64_t done = 0, total = tensor.count(); done < total; done += kChunk) {
    const int64_t count = std::min(kChunk, total - done);
    const std::byte* codes = tensor.storage().read(tensor.offset() + done, count, scratch.data());
    std::vector<uint8_t> packed(bytes_for(tensor.dtype(), count) + 1);
    for (int64_t i = 0; i < count; ++i) {
      const unsigned field = (std::to_integer<unsigned>(codes[i]) & ((1U << bits) - 1)) << (i * bits % 8);
      packed[i * bits / 8] |= field;
      packed[i * bits / 8 + 1] |= field >> 8;
    }
    file.append(packed.data(), std::ssize(packed) - 1);
  }
}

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
    throw bad_input("the record at offset {} of {} puts its data at {}, before its own end", offset, file.path.string(),
                    record.start);
  }
  return {type, std::make_shared<Storage>(type.dtype, count, file.slice(record.start, record.size))};
}

void write_blobs(const fs::path& path, const std::map<int64_t, Tensor>& tensors) {
  constexpr uint32_t kVersion = 2;
  FileWriter file(path);
  file.append_value(std::array<uint32_t, 16>{static_cast<uint32_t>(tensors.size()), kVersion});
  for (const auto& [offset, tensor] : tensors) {
    const auto code = static_cast<uint32_t>(std::ranges::find(kBlobTypes, tensor.dtype()) - kBlobTypes.begin() + 1);
    if (offset < file.size()) throw bad_input("the weight at offset {} overlaps what comes before it", offset);
    if (code > kBlobTypes.size()) throw bad_input("a weight file cannot hold {}", name_of(tensor.dtype()));
    const int64_t size = stored_bytes(tensor);
    file.skip(offset - file.size());
    file.append_value(std::array{kSentinel, code});
    file.append_value(
        std::array<int64_t, 7>{size, offset + kBlobRecordBytes, size * 8 - tensor.count() * bits_of(tensor.dtype())});
    is_packed(tensor.dtype()) ? append_packed(file, tensor) : append_elements(file, tensor);
  }
}

}  // namespace assay
