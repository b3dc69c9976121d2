// Moves runs of elements between a storage and the three types that kernels compute in.
#pragma once

#include "ir/scalar.h"
#include "ir/tensor.h"

namespace assay {

enum class Lane : uint8_t {
  Float,    // float32, and narrower types with their rounding applied after each operation
  Double,   // float64
  Integer,  // every integer type and bool, in 64 bits
};

constexpr Lane lane_of(DType dtype) {
  return dtype == DType::F64 ? Lane::Double : is_float(dtype) ? Lane::Float : Lane::Integer;
}
constexpr int64_t bytes_of(Lane lane) { return lane == Lane::Float ? 4 : 8; }

// Whether the storage is in memory, in the very type of these lanes, so that kernels can read it in place.
inline bool holds_lanes(const Storage& storage, Lane lane) {
  const DType dtype = lane == Lane::Float ? DType::F32 : lane == Lane::Double ? DType::F64 : DType::I64;
  return storage.dtype() == dtype && storage.data() &&
         reinterpret_cast<uintptr_t>(storage.data()) % bytes_of(lane) == 0;
}

inline Scalar get_lane(Lane lane, const void* lanes, int64_t index) {
  if (lane == Lane::Integer) return Scalar::of_integer(static_cast<const int64_t*>(lanes)[index]);
  return Scalar::of_real(lane == Lane::Float ? static_cast<const float*>(lanes)[index]
                                             : static_cast<const double*>(lanes)[index]);
}

inline void set_lane(Lane lane, void* lanes, int64_t index, Scalar value) {
  if (lane == Lane::Integer) static_cast<int64_t*>(lanes)[index] = value.integer;
  if (lane == Lane::Float) static_cast<float*>(lanes)[index] = static_cast<float>(value.real);
  if (lane == Lane::Double) static_cast<double*>(lanes)[index] = value.real;
}

void fill_lanes(Lane lane, void* lanes, int64_t count, Scalar value);

// Elements first, first + stride, ... of a storage that is in memory or generated.
void load_lanes(const Storage& from, int64_t first, int64_t stride, int64_t count, Lane lane, void* lanes);
// From a storage in memory, of whole bytes. An address outside it gives zero.
void gather_lanes(const Storage& from, const int64_t* addresses, int64_t count, Lane lane, void* lanes);
// Rounds or wraps to the storage's type.
void store_lanes(const Storage& to, int64_t first, int64_t stride, int64_t count, Lane lane, const void* lanes);
void store_lanes(DType dtype, std::byte* to, int64_t stride, int64_t count, Lane lane, const void* lanes);

// Copies elements of whole bytes, as they are, between strided arrays.
void copy_strided(int64_t bytes, const std::byte* from, int64_t from_stride, std::byte* to, int64_t to_stride,
                  int64_t count);
void transpose_lanes(Lane lane, const void* in, int64_t in_stride, void* out, int64_t out_stride, int64_t rows,
                     int64_t columns);

}  // namespace assay
