// Eigen's packets for the instruction set being compiled, and the few operations that Eigen lacks.
// The Makefile sets ASSAY_ISA, and renames Eigen's namespace with it, so that the builds share no inline function.
#pragma once

#define EIGEN_FAST_MATH 0  // or sqrt is approximate
#include <Eigen/Core>
#include <cstring>

#include "ops/simd/kernels.h"

#ifndef ASSAY_ISA
#define ASSAY_ISA baseline
#endif

namespace assay::ASSAY_ISA {

namespace ei = Eigen::internal;

template <class T>
using Packet = typename ei::packet_traits<T>::type;
using Floats = Packet<float>;
using Doubles = Packet<double>;
using Words [[gnu::vector_size(sizeof(Floats))]] = uint32_t;
using Ints [[gnu::vector_size(sizeof(Floats))]] = int32_t;

template <class T>
inline constexpr int kLanes = sizeof(Floats) / sizeof(T);

#if defined(EIGEN_VECTORIZE_FMA) || defined(__aarch64__)
inline constexpr bool kHasFma = true;
#else
inline constexpr bool kHasFma = false;
#endif

template <class T>
inline Packet<T> load(const T* from) {
  return ei::ploadu<Packet<T>>(from);
}

template <class T>
inline Packet<T> splat(T value) {
  return ei::pset1<Packet<T>>(value);
}

template <class T>
inline Packet<T> fused(Packet<T> a, Packet<T> b, Packet<T> c) {
  if constexpr (kHasFma) return ei::pmadd(a, b, c);
  for (int lane = 0; lane < kLanes<T>; ++lane) c[lane] = std::fma(T{a[lane]}, T{b[lane]}, T{c[lane]});
  return c;
}

// Rounds to float16 by the method of `round_to`, with no conversion instruction.
template <class T>
inline Packet<T> round_half_by_anchor(Packet<T> x) {
  const Packet<T> infinity = splat<T>(std::numeric_limits<T>::infinity());
  const Packet<T> magnitude = ei::pabs(x);
  const Packet<T> binade = ei::pmin(ei::pmax(ei::pand(x, infinity), splat<T>(0x1p-14)), splat<T>(0x1p16));
  const Packet<T> anchor = ei::pmul(binade, splat<T>(sizeof(T) == 4 ? 0x1p13 : 0x1p42));
  const Packet<T> rounded = ei::psub(ei::padd(magnitude, anchor), anchor);
  return ei::por(ei::pselect(ei::pcmp_lt(splat<T>(65504), rounded), infinity, rounded), ei::pxor(x, magnitude));
}

// Signed 16-bit integers, as floats.
inline Floats load_shorts(const void* from) {
#if defined(__AVX512F__)
  return _mm512_cvtepi32_ps(_mm512_cvtepi16_epi32(_mm256_loadu_si256(static_cast<const __m256i*>(from))));
#elif defined(__AVX2__)
  return _mm256_cvtepi32_ps(_mm256_cvtepi16_epi32(_mm_loadu_si128(static_cast<const __m128i*>(from))));
#else
  using Shorts [[gnu::vector_size(sizeof(Floats) / 2)]] = int16_t;
  Shorts shorts;
  std::memcpy(&shorts, from, sizeof shorts);
  return __builtin_convertvector(shorts, Floats);
#endif
}

#if defined(__AVX512F__)
inline Floats load_halves(const void* from) {
  return _mm512_cvtph_ps(_mm256_loadu_si256(static_cast<const __m256i*>(from)));
}
inline void store_halves(void* to, Floats x) { _mm256_storeu_si256(static_cast<__m256i*>(to), _mm512_cvtps_ph(x, 0)); }
inline Floats round_half(Floats x) { return _mm512_cvtph_ps(_mm512_cvtps_ph(x, 0)); }
#elif defined(__F16C__)
inline Floats load_halves(const void* from) {
  return _mm256_cvtph_ps(_mm_loadu_si128(static_cast<const __m128i*>(from)));
}
inline void store_halves(void* to, Floats x) { _mm_storeu_si128(static_cast<__m128i*>(to), _mm256_cvtps_ph(x, 0)); }
inline Floats round_half(Floats x) { return _mm256_cvtph_ps(_mm256_cvtps_ph(x, 0)); }
#else
inline Floats load_halves(const void* from) {
  uint16_t bits[kLanes<float>];
  std::memcpy(bits, from, sizeof bits);
  Floats x{};
  for (int lane = 0; lane < kLanes<float>; ++lane) x[lane] = Eigen::numext::bit_cast<Eigen::half>(bits[lane]);
  return x;
}
inline void store_halves(void* to, Floats x) {
  uint16_t bits[kLanes<float>];
  for (int lane = 0; lane < kLanes<float>; ++lane) {
    bits[lane] = Eigen::numext::bit_cast<uint16_t>(Eigen::half(float{x[lane]}));
  }
  std::memcpy(to, bits, sizeof bits);
}
inline Floats round_half(Floats x) { return round_half_by_anchor<float>(x); }
#endif

}  // namespace assay::ASSAY_ISA
