// The inner loops. They are compiled once for each instruction set, and one set is picked at start-up.
// All sets give the same bits: lanes run across results, so the vector width never orders a sum.
#pragma once

#include <cstdint>

#include "ir/scalar.h"

namespace assay {

// Strips are padded to a multiple of this many elements, so that their kernels need no tail loops.
inline constexpr int64_t kStripPadding = 16;
// How many partial sums a reduction keeps, on every CPU.
inline constexpr int64_t kPartials = 16;
inline constexpr int kMostTileRows = 6;

// out[i] = f(a[i], b[i]) over a padded strip. Types narrower than float32 are held as floats.
using StripKernel = void (*)(void* out, const void* a, const void* b, int64_t count);

// How a contraction adds one product to its sum.
enum class Step : uint8_t {
  Fused,        // float32, rounded once
  Separate,     // float32, rounded after the product and after the sum
  HalfProduct,  // the product is rounded to float16 and the sum to float32
  Half,         // both are rounded to float16
  Fused64,
  Separate64,
  Integer,  // wraps at 64 bits
};

// sums[row][lane] takes a step with left[row][k] and right[k][lane], for each k in ascending order.
struct Tile {
  const void* left;
  const void* right;
  void* sums;
  int64_t left_stride;
  int64_t right_stride;
  int64_t sums_stride;
  int64_t depth;
};
using TileKernel = void (*)(const Tile&);

// out[k][lane] = (field + bias) * scale, rounded, where field = words[word_rows[k]][lane] >> shifts[k] & mask and
// scale = scales[scale_rows[k]][lane]. All three matrices have rows of `stride` elements.
struct FieldPanel {
  const uint32_t* words;
  const float* scales;
  const int32_t* word_rows;
  const int32_t* shifts;
  const int32_t* scale_rows;
  uint32_t mask;
  float bias;
  bool round_to_half;
  int64_t stride;
};

struct SimdKernels {
  const char* name;
  int vector_bytes;
  int tile_vectors;  // the widest tile of kMostTileRows rows that fits the registers
  bool has_fma;

  // These return null where there is no vector form.
  StripKernel (*strip)(ScalarOp op, DType from, DType to);
  TileKernel (*tile)(Step step, int rows, int vectors);
  // A fused tile of one row and `sums_stride` lanes, whose right operand is [lane][k], in float32 or float16.
  // Its lanes and its depth are multiples of kStripPadding.
  TileKernel (*row_tile)(DType right);

  void (*widen_half)(const void* halves, float* out, int64_t count);
  void (*widen_float)(const void* floats, double* out, int64_t count);
  void (*narrow_double)(const double* values, void* out, int64_t count);
  void (*widen_bytes)(const void* bytes, bool is_signed, float* out, int64_t count);
  void (*narrow_half)(const float* values, void* out, int64_t count);
  void (*look_up_by_half)(const float* table, const float* keys, float* out, int64_t count);  // padded
  // partials[i % kPartials] = op(that, values[i]), for Add, MaxOrNan or MinOrNan and a multiple of kPartials values.
  void (*fold)(ScalarOp op, double* partials, const double* values, int64_t count);
  // The probability of the standard normal distribution below each float64, to a few units in the last place.
  StripKernel normal_probability;
  // out[i] = exp(in[i] - the largest) / their sum, which keeps kPartials partial sums. Both have room for padding.
  // It is exact once it is rounded to `result`.
  void (*softmax)(double* in, double* out, int64_t count, DType result);
  void (*transpose_words)(const void* in, int64_t in_stride, void* out, int64_t out_stride, int64_t rows,
                          int64_t columns);
  void (*decode_fields)(const FieldPanel& panel, int64_t depth, int64_t lanes, float* out, int64_t out_stride);
  // Looks up packed codes in a table of float16. Returns how many it has done, which may be fewer than `count`, or
  // none.
  int64_t (*look_up_halves)(const void* table, int bits, const uint8_t* packed, float* out, int64_t count);
  // out[i] is a hash of the key and first + i. Padded.
  void (*random_words)(uint64_t key, uint32_t first, uint32_t* out, int64_t count);
  // out[i] = shorts[i] * scale + shift, perhaps rounded to float16. `shorts` is padded.
  void (*scale_shorts)(const void* shorts, float scale, float shift, bool to_half, float* out, int64_t count);
};

// The widest set that the CPU runs, or the one that the environment variable ASSAY_SIMD names.
const SimdKernels& simd();

}  // namespace assay
