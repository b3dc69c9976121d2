// Counter-based random numbers: any run of a stream can be made on its own.
#pragma once

#include "ops/simd/packets.h"

namespace assay::ASSAY_ISA {

// Golden folders record synthetic tensors by recipe, so this function can never change.
inline void random_words(uint64_t key, uint32_t first, uint32_t* out, int64_t count) {
  Words counter{};
  for (int lane = 0; lane < kLanes<float>; ++lane) counter[lane] = first + lane + static_cast<uint32_t>(key);
  for (int64_t i = 0; i < count; i += kLanes<float>, counter += kLanes<float>) {
    Words x = (counter ^ counter >> 16) * 0x85EBCA6BU;
    x = ((x ^ x >> 13) + static_cast<uint32_t>(key >> 32)) * 0xC2B2AE35U;
    x ^= x >> 16;
    std::memcpy(out + i, &x, sizeof x);
  }
}

inline void scale_shorts(const void* shorts, float scale, float shift, bool to_half, float* out, int64_t count) {
  const auto scaled = [&](int64_t first) {
    const Floats value =
        ei::padd(ei::pmul(load_shorts(static_cast<const char*>(shorts) + 2 * first), splat(scale)), splat(shift));
    return to_half ? round_half(value) : value;
  };
  int64_t i = 0;
#pragma GCC unroll 4
  for (; i + kLanes<float> <= count; i += kLanes<float>) ei::pstoreu(out + i, scaled(i));
  if (i == count) return;
  const Floats tail = scaled(i);
  for (int64_t j = i; j < count; ++j) out[j] = tail[j - i];
}

}  // namespace assay::ASSAY_ISA
