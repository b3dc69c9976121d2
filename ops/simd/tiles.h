// The register tiles of the contraction driver.
#pragma once

#include "ops/simd/packets.h"

namespace assay::ASSAY_ISA {

inline constexpr int kTileVectors = sizeof(Floats) == 64 ? 4 : 2;

template <Step kStep, class T>
inline Packet<T> take_step(Packet<T> a, Packet<T> b, Packet<T> sum) {
  if constexpr (kStep == Step::Fused) return fused<T>(a, b, sum);
  if constexpr (kStep == Step::HalfProduct) return ei::padd(sum, round_half(ei::pmul(a, b)));
  if constexpr (kStep == Step::Half) return round_half(ei::padd(sum, round_half(ei::pmul(a, b))));
  return ei::padd(sum, ei::pmul(a, b));
}

template <Step kStep, class T, int kRows, int kVectors>
void run_tile(const Tile& tile) {
  const auto* left = static_cast<const T*>(tile.left);
  const auto* right = static_cast<const T*>(tile.right);
  auto* const out = static_cast<T*>(tile.sums);
  const int64_t left_stride = tile.left_stride;
  const int64_t right_stride = tile.right_stride;
  const int64_t out_stride = tile.sums_stride;
  Packet<T> sums[kRows * kVectors];
#pragma GCC unroll 32
  for (int i = 0; i < kRows * kVectors; ++i) sums[i] = load(out + i / kVectors * out_stride + i % kVectors * kLanes<T>);
#pragma GCC unroll 4
  for (const T* const end = left + tile.depth; left != end; ++left, right += right_stride) {
#pragma GCC unroll 32
    for (int i = 0; i < kRows * kVectors; ++i) {
      sums[i] =
          take_step<kStep, T>(splat(left[i / kVectors * left_stride]), load(right + i % kVectors * kLanes<T>), sums[i]);
    }
  }
#pragma GCC unroll 32
  for (int i = 0; i < kRows * kVectors; ++i) {
    ei::pstoreu(out + i / kVectors * out_stride + i % kVectors * kLanes<T>, sums[i]);
  }
}

template <Step kStep, class T, int kRows = kMostTileRows, int kVectors = 8>
TileKernel find_tile(int rows, int vectors) {
  if constexpr (kRows == 0) {
    return nullptr;
  } else if constexpr (kVectors == 0) {
    return find_tile<kStep, T, kRows - 1>(rows, vectors);
  } else {
    if constexpr (kRows * kVectors <= kMostTileRows * kTileVectors) {
      if (rows == kRows && vectors == kVectors) return run_tile<kStep, T, kRows, kVectors>;
    }
    return find_tile<kStep, T, kRows, kVectors / 2>(rows, vectors);
  }
}

inline TileKernel tile_kernel(Step step, int rows, int vectors) {
  switch (step) {
    case Step::Fused: return find_tile<Step::Fused, float>(rows, vectors);
    case Step::Separate: return find_tile<Step::Separate, float>(rows, vectors);
    case Step::HalfProduct: return find_tile<Step::HalfProduct, float>(rows, vectors);
    case Step::Half: return find_tile<Step::Half, float>(rows, vectors);
    case Step::Fused64: return find_tile<Step::Fused, double>(rows, vectors);
    case Step::Separate64: return find_tile<Step::Separate, double>(rows, vectors);
    default: return nullptr;
  }
}

}  // namespace assay::ASSAY_ISA
