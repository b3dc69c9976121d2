// Loops that change how elements are stored: widening, transposing and decoding.
#pragma once

#include "ops/simd/packets.h"

namespace assay::ASSAY_ISA {

inline void widen_half(const void* halves, float* out, int64_t count) {
  const auto* bytes = static_cast<const char*>(halves);
  int64_t i = 0;
#pragma GCC unroll 4
  for (; i + kLanes<float> <= count; i += kLanes<float>) ei::pstoreu(out + i, load_halves(bytes + 2 * i));
  if (i == count) return;
  uint16_t tail[kLanes<float>] = {};
  for (int64_t j = i; j < count; ++j) std::memcpy(tail + (j - i), bytes + 2 * j, 2);
  const Floats wide = load_halves(tail);
  for (int64_t j = i; j < count; ++j) out[j] = wide[j - i];
}

inline void narrow_half(const float* values, void* out, int64_t count) {
  auto* bytes = static_cast<char*>(out);
  int64_t i = 0;
#pragma GCC unroll 4
  for (; i + kLanes<float> <= count; i += kLanes<float>) store_halves(bytes + 2 * i, load(values + i));
  if (i == count) return;
  Floats wide{};
  for (int64_t j = i; j < count; ++j) wide[j - i] = values[j];
  uint16_t tail[kLanes<float>];
  store_halves(tail, wide);
  for (int64_t j = i; j < count; ++j) std::memcpy(bytes + 2 * j, tail + (j - i), 2);
}

inline void transpose_words(const void* in, int64_t in_stride, void* out, int64_t out_stride, int64_t rows,
                            int64_t columns) {
  constexpr int kSide = kLanes<float> < 8 ? kLanes<float> : 8;
  using Row = typename ei::find_best_packet<float, kSide>::type;
  const auto* from = static_cast<const float*>(in);
  auto* to = static_cast<float*>(out);
  const int64_t whole_rows = rows - rows % kSide;
  const int64_t whole_columns = columns - columns % kSide;
  for (int64_t row = 0; row < whole_rows; row += kSide) {
    for (int64_t column = 0; column < whole_columns; column += kSide) {
      ei::PacketBlock<Row, kSide> block;
#pragma GCC unroll 8
      for (int i = 0; i < kSide; ++i) block.packet[i] = ei::ploadu<Row>(from + (row + i) * in_stride + column);
      ei::ptranspose(block);
#pragma GCC unroll 8
      for (int i = 0; i < kSide; ++i) ei::pstoreu(to + (column + i) * out_stride + row, block.packet[i]);
    }
  }
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t column = row < whole_rows ? whole_columns : 0; column < columns; ++column) {
      std::memcpy(to + column * out_stride + row, from + row * in_stride + column, sizeof(float));
    }
  }
}

inline void decode_fields(const FieldPanel& panel, int64_t depth, int64_t lanes, float* out, int64_t out_stride) {
  const FieldPanel in = panel;  // a copy, which the stores below cannot alias
  for (int64_t k = 0; k < depth; ++k) {
    const uint32_t* words = in.words + in.word_rows[k] * in.stride;
    const float* scales = in.scales + in.scale_rows[k] * in.stride;
    const int shift = in.shifts[k];
#pragma GCC unroll 4
    for (int64_t lane = 0; lane < lanes; lane += kLanes<float>) {
      Words word;
      std::memcpy(&word, words + lane, sizeof word);
      const Floats field = __builtin_convertvector(reinterpret_cast<Ints>(word >> shift & in.mask), Floats);
      const Floats value = ei::pmul(ei::padd(field, splat(in.bias)), load(scales + lane));
      ei::pstoreu(out + k * out_stride + lane, in.round_to_half ? round_half(value) : value);
    }
  }
}

template <int kBits>
void unpack_groups(const uint8_t* __restrict packed, int64_t groups, uint8_t* __restrict out) {
  constexpr uint64_t kQuad = (uint64_t{1} << 4 * kBits) - 1;
  constexpr uint64_t kPairs = ((uint64_t{1} << 2 * kBits) - 1) * 0x100000001;
  constexpr uint64_t kSingles = ((uint64_t{1} << kBits) - 1) * 0x1000100010001;
  using Longs [[gnu::vector_size(32)]] = uint64_t;
  const auto spread = [](auto& x) {
    x = (x & kQuad) | (x >> 4 * kBits & kQuad) << 32;
    x = (x & kPairs) | (x >> 2 * kBits & kPairs) << 16;
    x = (x & kSingles) | (x >> kBits & kSingles) << 8;
  };
  const auto group_at = [&](int64_t group, size_t bytes) {
    uint64_t bits = 0;
    std::memcpy(&bits, packed + group * kBits, bytes);
    return bits;
  };
  int64_t group = 0;
  for (; (group + 3) * kBits + 8 <= groups * kBits; group += 4) {  // while reading eight bytes stays inside
    Longs x = {group_at(group, 8), group_at(group + 1, 8), group_at(group + 2, 8), group_at(group + 3, 8)};
    spread(x);
    std::memcpy(out + group * 8, &x, sizeof x);
  }
  for (; group < groups; ++group) {
    uint64_t x = group_at(group, kBits);
    spread(x);
    std::memcpy(out + group * 8, &x, sizeof x);
  }
}

inline void unpack_nibbles(const uint8_t* __restrict packed, int64_t bytes, uint8_t* __restrict out) {
#pragma omp simd
  for (int64_t i = 0; i < bytes; ++i) {
    const auto pair = static_cast<uint16_t>((packed[i] | packed[i] << 4) & 0x0F0F);
    std::memcpy(out + 2 * i, &pair, sizeof pair);
  }
}

inline void unpack_codes(const uint8_t* packed, int bits, int64_t groups, uint8_t* out) {
  if (bits == 1) unpack_groups<1>(packed, groups, out);
  if (bits == 2) unpack_groups<2>(packed, groups, out);
  if (bits == 3) unpack_groups<3>(packed, groups, out);
  if (bits == 4) unpack_nibbles(packed, groups * 4, out);
  if (bits == 6) unpack_groups<6>(packed, groups, out);
}

#ifdef __AVX2__
// Looks up the low and the high bytes in `kParts` tables of 16 entries. Returns how many codes it has done.
template <int kParts>
int64_t shuffle_shorts(const uint16_t* table, const uint8_t* codes, uint16_t* out, int64_t count) {
  const __m256i by_byte = _mm256_broadcastsi128_si256(_mm_setr_epi8(0, 2, 4, 6, 8, 10, 12, 14, 1, 3, 5, 7, 9, 11, 13, 15));
  __m256i lows[kParts];
  __m256i highs[kParts];
  for (int64_t part = 0; part < kParts; ++part) {
    const __m256i split =
        _mm256_shuffle_epi8(_mm256_loadu_si256(reinterpret_cast<const __m256i*>(table + 16 * part)), by_byte);
    lows[part] = _mm256_permute4x64_epi64(split, 0x88);
    highs[part] = _mm256_permute4x64_epi64(split, 0xDD);
  }
  int64_t i = 0;
  for (; i + 32 <= count; i += 32) {
    const __m256i code = _mm256_permute4x64_epi64(_mm256_loadu_si256(reinterpret_cast<const __m256i*>(codes + i)), 0xD8);
    __m256i low = _mm256_setzero_si256();
    __m256i high = low;
#pragma GCC unroll 4
    for (int part = 0; part < kParts; ++part) {
      // A code of another part gets its top bit set, which the shuffle turns into zero.
      const __m256i index =
          _mm256_adds_epu8(code ^ _mm256_set1_epi8(static_cast<char>(16 * part)), _mm256_set1_epi8(0x70));
      low |= _mm256_shuffle_epi8(lows[part], index);
      high |= _mm256_shuffle_epi8(highs[part], index);
    }
    _mm256_storeu_si256(reinterpret_cast<__m256i*>(out + i), _mm256_unpacklo_epi8(low, high));
    _mm256_storeu_si256(reinterpret_cast<__m256i*>(out + i + 16), _mm256_unpackhi_epi8(low, high));
  }
  return i;
}
#endif

inline void look_up_shorts(const uint16_t* table, [[maybe_unused]] int entries, const uint8_t* codes, uint16_t* out,
                           int64_t count) {
  int64_t i = 0;
#ifdef __AVX2__
  if (entries == 16) i = shuffle_shorts<1>(table, codes, out, count);
  if (entries == 64) i = shuffle_shorts<4>(table, codes, out, count);
#endif
  for (; i < count; ++i) out[i] = table[codes[i]];
}

}  // namespace assay::ASSAY_ISA
