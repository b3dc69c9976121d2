// The one home of rounding, wrapping and bit patterns.
#pragma once

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstddef>
#include <limits>

#include "ir/scalar.h"

namespace assay {

struct FloatFormat {
  int fraction_bits;
  int min_exponent;  // of a normal number
  double largest;
};

constexpr FloatFormat format_of(DType dtype) {
  switch (dtype) {
    case DType::F4E2M1: return {1, 0, 6.0};
    case DType::F8E4M3: return {3, -6, 448.0};
    case DType::F8E5M2: return {2, -14, 57344.0};
    case DType::F16: return {10, -14, 65504.0};
    case DType::BF16: return {7, -126, 0x1.fep127};
    case DType::F32: return {23, -126, std::numeric_limits<float>::max()};
    default: return {52, -1022, std::numeric_limits<double>::max()};
  }
}

// To nearest even, in one step. float8_e4m3fn has no infinity, and overflows to NaN. float4_e2m1fn has neither, and
// saturates.
inline double round_to(DType dtype, double x) {
  if (dtype == DType::F64) return x;
  if (dtype == DType::F32) return static_cast<float>(x);
  const FloatFormat format = format_of(dtype);
  // Adding a power of two whose last place is the format's last place makes the FPU do the rounding.
  const int exponent = static_cast<int>(std::bit_cast<uint64_t>(x) >> 52 & 0x7FF) - 1023;
  const int shifted = std::clamp(exponent, format.min_exponent, 128) + 52 - format.fraction_bits;
  const auto anchor = std::bit_cast<double>(static_cast<uint64_t>(shifted + 1023) << 52);
  double magnitude = (std::fabs(x) + anchor) - anchor;
  if (dtype == DType::F4E2M1)
    return std::isnan(x) ? format.largest : std::copysign(std::min(magnitude, format.largest), x);
  if (magnitude > format.largest) {
    magnitude = dtype == DType::F8E4M3 ? std::nan("") : std::numeric_limits<double>::infinity();
  }
  return std::copysign(magnitude, x);
}

// Keeps the low bits, and extends them as the type's sign asks.
inline int64_t wrap_to(DType dtype, int64_t value) {
  const int unused = dtype == DType::Bool ? 63 : 64 - bits_of(dtype);
  const uint64_t high = static_cast<uint64_t>(value) << unused;
  return is_signed_int(dtype) ? static_cast<int64_t>(high) >> unused : static_cast<int64_t>(high >> unused);
}

Scalar lowest_value(DType dtype);   // minus infinity where there is one
Scalar highest_value(DType dtype);  // likewise
Scalar cast(Scalar value, DType from, DType to);
inline Scalar scalar_of(DType dtype, double value) { return cast(Scalar::of_real(value), DType::F64, dtype); }
inline double as_double(DType dtype, Scalar value) { return cast(value, dtype, DType::F64).real; }

// The bits of a value that `dtype` holds exactly. Every NaN gives the same ones.
uint64_t encode(DType dtype, Scalar value);
Scalar decode(DType dtype, uint64_t bits);

// Element `index` of an array of `dtype`. A packed element shares its byte, so two threads must not write neighbours.
Scalar load_element(DType dtype, const std::byte* array, int64_t index);
void store_element(DType dtype, std::byte* array, int64_t index, Scalar value);

}  // namespace assay
