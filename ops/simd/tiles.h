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

// A matrix times a vector is bound by memory. So the matrix is transposed in registers, and each vector lane walks
// through neighbouring rows of it, which the CPU then fetches ahead as one stream.
template <bool kIsHalf, int kSide = kLanes<float>>
void run_row_tile(const Tile& tile) {
  constexpr int64_t kBytes = kIsHalf ? 2 : 4;
  const auto* left = static_cast<const float*>(tile.left);
  const int64_t turns = tile.sums_stride / kSide;
  const int64_t stride = turns * tile.right_stride * kBytes;
  for (int64_t turn = 0; turn < turns; ++turn) {
    const char* const right = static_cast<const char*>(tile.right) + turn * tile.right_stride * kBytes;
    float* const out = static_cast<float*>(tile.sums) + turn;
    Floats sums = ei::pgather<float, Floats>(out, turns);
    for (int64_t k = 0; k < tile.depth; k += kSide) {
      ei::PacketBlock<typename ei::find_best_packet<float, kSide>::type, kSide> block;
#pragma GCC unroll 16
      for (int i = 0; i < kSide; ++i) {
        const char* const from = right + i * stride + k * kBytes;
        block.packet[i] = kIsHalf ? load_halves(from) : load(reinterpret_cast<const float*>(from));
      }
      ei::ptranspose(block);
#pragma GCC unroll 16
      for (int i = 0; i < kSide; ++i) sums = fused<float>(splat(left[k + i]), block.packet[i], sums);
    }
    ei::pscatter(out, sums, turns);
  }
}

inline TileKernel row_tile_kernel(DType right) {
  return right == DType::F32 ? run_row_tile<false> : right == DType::F16 ? run_row_tile<true> : nullptr;
}

}  // namespace assay::ASSAY_ISA
