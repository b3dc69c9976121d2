// Vector forms of the scalar operations, and the loops that reduce a strip.
#pragma once

#include <sleef.h>

#include "ops/numeric/elementary.h"
#include "ops/simd/packets.h"

namespace assay::ASSAY_ISA {

template <class Vector>
inline Vector a_if_nan(Vector a, Vector b) {
  return a != a ? a : b;  // NOLINT(misc-redundant-expression): only NaN differs from itself
}

template <ScalarOp kOp, class T>
inline Packet<T> arithmetic(Packet<T> a, Packet<T> b) {
  using enum ScalarOp;
  if constexpr (kOp == Add) return ei::padd(a, b);
  if constexpr (kOp == Sub) return ei::psub(a, b);
  if constexpr (kOp == Mul) return ei::pmul(a, b);
  if constexpr (kOp == Div) return ei::pdiv(a, b);
  if constexpr (kOp == Min) return a < b ? a : b;
  if constexpr (kOp == Max) return a > b ? a : b;
  if constexpr (kOp == MinOrNan) return a < b ? a : a_if_nan(a, b);
  if constexpr (kOp == MaxOrNan) return a > b ? a : a_if_nan(a, b);
  if constexpr (kOp == Neg) return -a;
  if constexpr (kOp == Abs) return ei::pabs(a);
  if constexpr (kOp == Sqrt) return ei::psqrt(a);
  if constexpr (kOp == Rsqrt) return ei::pdiv(splat<T>(1), ei::psqrt(a));
  return a;
}

// Rounding float32 results to float16 is safe: with 24 >= 2 * 11 + 2 bits, these operations cannot round twice.
template <ScalarOp kOp, class T, bool kHalf>
void arithmetic_strip(void* out, const void* a, const void* b, int64_t count) {
  for (int64_t i = 0; i < count; i += kLanes<T>) {
    Packet<T> result = arithmetic<kOp, T>(load(static_cast<const T*>(a) + i), load(static_cast<const T*>(b) + i));
    if constexpr (kHalf) result = round_half(result);
    ei::pstoreu(static_cast<T*>(out) + i, result);
  }
}

template <class T, bool kHalf>
StripKernel arithmetic_kernel(ScalarOp op) {
  using enum ScalarOp;
  switch (op) {
    case Add: return arithmetic_strip<Add, T, kHalf>;
    case Sub: return arithmetic_strip<Sub, T, kHalf>;
    case Mul: return arithmetic_strip<Mul, T, kHalf>;
    case Div: return arithmetic_strip<Div, T, kHalf>;
    case Sqrt: return arithmetic_strip<Sqrt, T, kHalf>;
    case Min: return arithmetic_strip<Min, T, false>;
    case Max: return arithmetic_strip<Max, T, false>;
    case MinOrNan: return arithmetic_strip<MinOrNan, T, false>;
    case MaxOrNan: return arithmetic_strip<MaxOrNan, T, false>;
    case Neg: return arithmetic_strip<Neg, T, false>;
    case Abs: return arithmetic_strip<Abs, T, false>;
    default: return nullptr;
  }
}

template <class From, class To>
void convert_strip(void* __restrict out, const void* __restrict a, const void* /*unused*/, int64_t count) {
  for (int64_t i = 0; i < count; i += kStripPadding) {
    using In = Eigen::Array<From, kStripPadding, 1>;
    using Out = Eigen::Array<To, kStripPadding, 1>;
    Out::Map(static_cast<To*>(out) + i) = In::Map(static_cast<const From*>(a) + i).template cast<To>();
  }
}

inline void double_to_half_strip(void* out, const void* a, const void* /*unused*/, int64_t count) {
  for (int64_t i = 0; i < count; i += kStripPadding) {
    double rounded[kStripPadding];
    for (int j = 0; j < kStripPadding; j += kLanes<double>) {
      ei::pstoreu(rounded + j, round_half_by_anchor<double>(load(static_cast<const double*>(a) + i + j)));
    }
    convert_strip<double, float>(static_cast<float*>(out) + i, rounded, nullptr, kStripPadding);
  }
}

inline StripKernel cast_kernel(DType from, DType to) {
  if (from != DType::F64 && to == DType::F64) return convert_strip<float, double>;
  if (from != DType::F64 && to == DType::F32) return arithmetic_strip<ScalarOp::Cast, float, false>;
  if (from != DType::F64) return to == DType::F16 ? arithmetic_strip<ScalarOp::Cast, float, true> : nullptr;
  if (to == DType::F32) return convert_strip<double, float>;
  return to == DType::F16 ? double_to_half_strip : nullptr;
}

#if defined(__AVX__)
#define ASSAY_SLEEF_VECTOR(name) Sleef_cinz_##name##d4_u10avx
using SleefVector [[gnu::vector_size(32)]] = double;
#elif defined(__SSE2__)
#define ASSAY_SLEEF_VECTOR(name) Sleef_cinz_##name##d2_u10sse2
using SleefVector [[gnu::vector_size(16)]] = double;
#else
#define ASSAY_SLEEF_VECTOR(name) Sleef_cinz_##name##d1_u10purec
using SleefVector = double;
#endif

template <auto kFunction>
void elementary_strip(void* out, const void* a, const void* /*unused*/, int64_t count) {
  for (size_t byte = 0; byte < count * sizeof(double); byte += sizeof(SleefVector)) {
    SleefVector x{};
    std::memcpy(&x, static_cast<const char*>(a) + byte, sizeof x);
    x = kFunction(x);
    std::memcpy(static_cast<char*>(out) + byte, &x, sizeof x);
  }
}

inline SleefVector sigmoid(SleefVector x) { return 1 / (1 + ASSAY_SLEEF_VECTOR(exp)(-x)); }

inline void power_strip(void* out, const void* a, const void* b, int64_t count) {
  for (size_t byte = 0; byte < count * sizeof(double); byte += sizeof(SleefVector)) {
    SleefVector x{};
    SleefVector y{};
    std::memcpy(&x, static_cast<const char*>(a) + byte, sizeof x);
    std::memcpy(&y, static_cast<const char*>(b) + byte, sizeof y);
    x = y == 2 ? x * x : ASSAY_SLEEF_VECTOR(pow)(x, y);
    std::memcpy(static_cast<char*>(out) + byte, &x, sizeof x);
  }
}

inline StripKernel double_kernel(ScalarOp op) {
  switch (op) {
    case ScalarOp::Rsqrt: return arithmetic_strip<ScalarOp::Rsqrt, double, false>;
    case ScalarOp::Pow: return power_strip;
    case ScalarOp::Sigmoid: return elementary_strip<sigmoid>;
#define ASSAY_CASE(op, name) \
  case ScalarOp::op: return elementary_strip<ASSAY_SLEEF_VECTOR(name)>;
      ASSAY_SLEEF_FUNCTIONS(ASSAY_CASE)
#undef ASSAY_CASE
    default: return arithmetic_kernel<double, false>(op);
  }
}

template <class T, class Holds>
void comparison_strip(void* __restrict out, const void* a, const void* b, int64_t count) {
#pragma omp simd
  for (int64_t i = 0; i < count; ++i)
    static_cast<int64_t*>(out)[i] = Holds()(static_cast<const T*>(a)[i], static_cast<const T*>(b)[i]) ? 1 : 0;
}

template <class T>
StripKernel comparison_kernel(ScalarOp op) {
  if (op == ScalarOp::Equal) return comparison_strip<T, std::equal_to<T>>;
  if (op == ScalarOp::NotEqual) return comparison_strip<T, std::not_equal_to<T>>;
  return op == ScalarOp::Less ? comparison_strip<T, std::less<T>> : comparison_strip<T, std::less_equal<T>>;
}

inline StripKernel strip_kernel(ScalarOp op, DType from, DType to) {
  if (is_float(from) && is_comparison(op))
    return from == DType::F64 ? comparison_kernel<double>(op) : comparison_kernel<float>(op);
  if (!is_float(from) || !is_float(to)) return nullptr;
  if (op == ScalarOp::Cast) return cast_kernel(from, to);
  if (from == DType::F16) return arithmetic_kernel<float, true>(op);
  if (from == DType::F32) return arithmetic_kernel<float, false>(op);
  return from == DType::F64 ? double_kernel(op) : nullptr;
}

inline void look_up_by_half(const float* table, const float* keys, float* out, int64_t count) {
  for (int64_t i = 0; i < count; i += kLanes<float>) {
    uint16_t bits[kLanes<float>];
    store_halves(bits, load(keys + i));
    for (int lane = 0; lane < kLanes<float>; ++lane) out[i + lane] = table[bits[lane]];
  }
}

template <ScalarOp kOp>
void fold_with(double* partials, const double* values, int64_t count) {
  constexpr int kWidth = kLanes<double>;
  Doubles folded[kPartials / kWidth];
  std::memcpy(folded, partials, sizeof folded);
  for (int64_t i = 0; i < count; i += kPartials) {
#pragma GCC unroll 8
    for (int64_t j = 0; j < kPartials / kWidth; ++j) {
      folded[j] = arithmetic<kOp, double>(folded[j], load(values + i + j * kWidth));
    }
  }
  std::memcpy(partials, folded, sizeof folded);
}

inline void fold(ScalarOp op, double* partials, const double* values, int64_t count) {
  if (op == ScalarOp::Add) fold_with<ScalarOp::Add>(partials, values, count);
  if (op == ScalarOp::MaxOrNan) fold_with<ScalarOp::MaxOrNan>(partials, values, count);
  if (op == ScalarOp::MinOrNan) fold_with<ScalarOp::MinOrNan>(partials, values, count);
}

}  // namespace assay::ASSAY_ISA
