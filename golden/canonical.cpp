#include "golden/canonical.h"

#include <xxhash.h>
#if defined(__x86_64__) && __has_include(<xxh_x86dispatch.h>)
#include <xxh_x86dispatch.h>  // the same hashes, with the widest vectors
#endif

#include <cstring>

#include "ir/error.h"
#include "ops/engine/parallel.h"
#include "ops/engine/term.h"
#include "ops/numeric/rounding.h"

namespace assay {
namespace {

constexpr int64_t kChunkBytes = 256 << 10;

template <class Bits>
bool any_above(const std::byte* bytes, int64_t count, uint64_t infinity) {
  const auto limit = static_cast<Bits>(infinity);
  Bits found = 0;
#pragma omp simd reduction(| : found)
  for (int64_t i = 0; i < count; ++i) {
    Bits bits = 0;
    std::memcpy(&bits, bytes + i * sizeof bits, sizeof bits);
    found |= static_cast<Bits>(limit - (bits & std::numeric_limits<Bits>::max()));  // negative for a NaN
  }
  return found < 0;
}

bool has_nan(DType dtype, const std::byte* bytes, int64_t count) {
  if (!is_float(dtype)) return false;
  const uint64_t largest = encode(dtype, highest_value(dtype));
  switch (bits_of(dtype)) {
    case 8: return any_above<int8_t>(bytes, count, largest);
    case 16: return any_above<int16_t>(bytes, count, largest);
    case 32: return any_above<int32_t>(bytes, count, largest);
    default: return any_above<int64_t>(bytes, count, largest);
  }
}

std::string hexadecimal(const XXH128_hash_t& hash) { return fmt::format("{:016x}{:016x}", hash.high64, hash.low64); }

}  // namespace

Tensor prepared(const Tensor& tensor, DType dtype) {
  Storage& storage = tensor.storage();
  storage.force();
  if (storage.dtype() == dtype && tensor.is_row_major()) return tensor.declared_as(dtype);
  return dense(Term(tensor.declared_as(storage.dtype()), Precision::Declared).as(dtype).tensor());
}

void for_each_chunk(const Tensor& tensor, const std::function<void(const std::byte*, int64_t)>& visit) {
  const DType dtype = tensor.dtype();
  const int64_t total = tensor.count();
  const int64_t per_chunk = kChunkBytes / bytes_for(dtype, 1);
  const Bytes scratch = allocate_bytes(bytes_for(dtype, std::min(total, per_chunk)));
  for (int64_t done = 0; done < total; done += per_chunk) {
    const int64_t count = std::min(per_chunk, total - done);
    const std::byte* bytes = tensor.storage().read(tensor.offset() + done, count, scratch.get());
    if (has_nan(dtype, bytes, count)) {
      for (int64_t i = 0; i < count; ++i) store_element(dtype, scratch.get(), i, load_element(dtype, bytes, i));
      bytes = scratch.get();
    }
    visit(bytes, bytes_for(dtype, count));
  }
}

std::string hash_elements(const Tensor& tensor, FileWriter* file) {
  const std::unique_ptr<XXH3_state_t, decltype(&XXH3_freeState)> state(XXH3_createState(), XXH3_freeState);
  XXH3_128bits_reset(state.get());
  for_each_chunk(tensor, [&](const std::byte* bytes, int64_t size) {
    XXH3_128bits_update(state.get(), bytes, size);
    if (file) file->append(bytes, size);
  });
  return hexadecimal(XXH3_128bits_digest(state.get()));
}

const std::string& FileHashes::of(const MappedFile& file) {
  constexpr int64_t kPiece = 4 << 20;
  constexpr size_t kDigits = 32;
  std::string& hash = known_[fs::canonical(file.path)];
  if (!hash.empty()) return hash;
  std::string digests(ceil_div(file.size, kPiece) * kDigits, ' ');
  parallel_for(ceil_div(file.size, kPiece), static_cast<double>(file.size), [&](int64_t first, int64_t last) {
    for (int64_t piece = first; piece < last; ++piece) {
      const std::string_view bytes = file.text().substr(piece * kPiece, kPiece);
      hexadecimal(XXH3_128bits(bytes.data(), bytes.size())).copy(&digests[piece * kDigits], kDigits);
    }
  });
  return hash = hexadecimal(XXH3_128bits(digests.data(), digests.size()));
}

}  // namespace assay
