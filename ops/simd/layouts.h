// Loops that change how elements are stored: widening, transposing and decoding.
#pragma once

#include "ops/simd/convert.h"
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

inline void widen_float(const void* floats, double* out, int64_t count) { convert<float, double>(floats, out, count); }
inline void narrow_double(const double* values, void* out, int64_t count) {
  convert<double, float>(values, out, count);
}
inline void widen_bytes(const void* bytes, bool is_signed, float* out, int64_t count) {
  is_signed ? convert<int8_t, float>(bytes, out, count) : convert<uint8_t, float>(bytes, out, count);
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

#ifdef __AVX2__
// 32 packed codes, a byte each. Reads exactly their bytes.
template <int kBits>
inline __m256i spread_codes(const uint8_t* packed) {
  const __m128i head = _mm_loadu_si128(reinterpret_cast<const __m128i*>(packed));
  if constexpr (kBits == 4) {
    const __m256i pairs = _mm256_cvtepu8_epi16(head);
    return (pairs | _mm256_slli_epi16(pairs, 4)) & _mm256_set1_epi8(15);
  }
  // Three bytes go to each 32-bit lane, 12 bits to each half of it, and 6 to each byte.
  const __m256i bytes = _mm256_set_m128i(_mm_loadu_si128(reinterpret_cast<const __m128i*>(packed + 8)), head);
  const __m256i triples =
      _mm256_shuffle_epi8(bytes, _mm256_setr_epi8(0, 1, 1, 2, 3, 4, 4, 5, 6, 7, 7, 8, 9, 10, 10, 11,  //
                                                  4, 5, 5, 6, 7, 8, 8, 9, 10, 11, 11, 12, 13, 14, 14, 15));
  const __m256i twelves = _mm256_blend_epi16(triples, _mm256_srli_epi16(triples, 4), 0xAA);
  return (twelves & _mm256_set1_epi16(0x3F)) | (_mm256_slli_epi16(twelves, 2) & _mm256_set1_epi16(0x3F00));
}

// Eigen has no byte shuffle. One looks up the low and the high bytes of 32 halves in a part of 16 entries.
template <int kBits>
int64_t shuffle_halves(const void* table, const uint8_t* packed, float* out, int64_t count) {
  constexpr int kParts = (1 << kBits) / 16;
  const __m256i by_byte =
      _mm256_broadcastsi128_si256(_mm_setr_epi8(0, 2, 4, 6, 8, 10, 12, 14, 1, 3, 5, 7, 9, 11, 13, 15));
  __m256i lows[kParts];
  __m256i highs[kParts];
  for (int part = 0; part < kParts; ++part) {
    const __m256i split = _mm256_shuffle_epi8(_mm256_loadu_si256(static_cast<const __m256i*>(table) + part), by_byte);
    lows[part] = _mm256_permute4x64_epi64(split, 0x88);
    highs[part] = _mm256_permute4x64_epi64(split, 0xDD);
  }
  int64_t done = 0;
  for (; done + 32 <= count; done += 32, packed += int64_t{4} * kBits) {
    const __m256i codes = spread_codes<kBits>(packed);
    __m256i low = _mm256_setzero_si256();
    __m256i high = low;
#pragma GCC unroll 4
    for (int part = 0; part < kParts; ++part) {
      // A code of another part gets its top bit set, which the shuffle turns into zero.
      const __m256i own = codes ^ _mm256_set1_epi8(static_cast<char>(16 * part));
      const __m256i index = kParts == 1 ? codes : _mm256_adds_epu8(own, _mm256_set1_epi8(0x70));
      low |= _mm256_shuffle_epi8(lows[part], index);
      high |= _mm256_shuffle_epi8(highs[part], index);
    }
    const __m256i firsts = _mm256_unpacklo_epi8(low, high);
    const __m256i seconds = _mm256_unpackhi_epi8(low, high);
    _mm256_storeu_ps(out + done, _mm256_cvtph_ps(_mm256_castsi256_si128(firsts)));
    _mm256_storeu_ps(out + done + 8, _mm256_cvtph_ps(_mm256_castsi256_si128(seconds)));
    _mm256_storeu_ps(out + done + 16, _mm256_cvtph_ps(_mm256_extracti128_si256(firsts, 1)));
    _mm256_storeu_ps(out + done + 24, _mm256_cvtph_ps(_mm256_extracti128_si256(seconds, 1)));
  }
  return done;
}
#endif

inline int64_t look_up_halves([[maybe_unused]] const void* table, [[maybe_unused]] int bits,
                              [[maybe_unused]] const uint8_t* packed, [[maybe_unused]] float* out,
                              [[maybe_unused]] int64_t count) {
#ifdef __AVX2__
  if (bits == 4) return shuffle_halves<4>(table, packed, out, count);
  if (bits == 6) return shuffle_halves<6>(table, packed, out, count);
#endif
  return 0;
}

}  // namespace assay::ASSAY_ISA
