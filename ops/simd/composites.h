// Functions of several steps that models spend long in. None uses a fused multiply-add, so all CPUs give the same bits.
#pragma once

#include "ops/simd/strips.h"

namespace assay::ASSAY_ISA {

// With m = |x| and r = 1 / (m + 5), the tail beyond m is exp(-m * m / 2) * r * p(1 - 10 * r). The polynomial p is the
// Chebyshev interpolant for m up to 39, where the tail underflows; its own error is 2e-17.
inline void normal_probability(void* out, const void* a, const void* /*unused*/, int64_t count) {
  static constexpr double kCoefficients[] = {
      0x1.31cb12cf77ad9p-29, 0x1.062dccc1defd7p-27,  -0x1.6cd753cea5632p-27, -0x1.1e5e42a79ececp-24,
      0x1.77e1c63d4552cp-25, 0x1.d279b3f695978p-22,  -0x1.6a62564d31595p-22, -0x1.73d380b9e0e1fp-19,
      0x1.0b2c32ddd0a34p-18, 0x1.17df5f170e097p-16,  -0x1.a170e9d7d7612p-15, -0x1.f214b3a151025p-15,
      0x1.1daf1d3b2fc93p-11, -0x1.a25036f91d279p-11, -0x1.88590ea7de2bcp-9,  0x1.54b4d4f413a0bp-6,
      -0x1.1b1c254c9d2a7p-4, 0x1.51f6329f028cep-3,   -0x1.410ed5f8759f4p-2,  0x1.fb31653876f66p-2,
      -0x1.54ad03f27ca17p-1, 0x1.89d3abe1f95aep-1};
  constexpr int kWidth = kLanes<double>;
  constexpr int kVectors = kStripPadding / kWidth;
  for (int64_t i = 0; i < count; i += kStripPadding) {
    const double* const x = static_cast<const double*>(a) + i;
    Doubles r[kVectors], q[kVectors], q2[kVectors], odd[kVectors], even[kVectors];
    double bell[kStripPadding];
#pragma GCC unroll 8
    for (int j = 0; j < kVectors; ++j) {
      const Doubles m = ei::pabs(load(x + j * kWidth));
      ei::pstoreu(bell + j * kWidth, Doubles(-0.5 * m * m));
      r[j] = 1 / (m + 5);
      q[j] = 1 - 10 * r[j];
      q2[j] = q[j] * q[j];
      odd[j] = splat(kCoefficients[0]);
      even[j] = splat(kCoefficients[1]);
    }
    // Two chains for each vector hide the latency of a step.
#pragma GCC unroll 16
    for (size_t k = 2; k < std::size(kCoefficients); k += 2) {
#pragma GCC unroll 8
      for (int j = 0; j < kVectors; ++j) {
        odd[j] = odd[j] * q2[j] + kCoefficients[k];
        even[j] = even[j] * q2[j] + kCoefficients[k + 1];
      }
    }
    elementary_strip<ASSAY_SLEEF_VECTOR(exp)>(bell, bell, nullptr, kStripPadding);
#pragma GCC unroll 8
    for (int j = 0; j < kVectors; ++j) {
      const Doubles tail = (odd[j] * q[j] + even[j]) * r[j] * load(bell + j * kWidth);
      ei::pstoreu(static_cast<double*>(out) + i + j * kWidth, Doubles(load(x + j * kWidth) < 0 ? tail : 1 - tail));
    }
  }
}

template <ScalarOp kOp>
double folded(const double* values, int64_t count, double identity) {
  double partials[kPartials];
  for (double& partial : partials) partial = identity;
  fold_with<kOp>(partials, values, count);
  for (int64_t half = kPartials / 2; half > 0; half /= 2) {
    for (int64_t i = 0; i < half; ++i)
      partials[i] = arithmetic<kOp, double>(splat(partials[i]), splat(partials[i + half]))[0];
  }
  return partials[0];
}

inline void softmax(double* in, double* out, int64_t count) {
  constexpr double kLowest = -std::numeric_limits<double>::infinity();
  for (; count % kPartials != 0; ++count) in[count] = kLowest;
  // A NaN need not be the largest: it makes the sum NaN, and so every result.
  const double largest = folded<ScalarOp::Max>(in, count, kLowest);
  for (int64_t i = 0; i < count; i += kLanes<double>) ei::pstoreu(out + i, Doubles(load(in + i) - largest));
  elementary_strip<ASSAY_SLEEF_VECTOR(exp)>(out, out, nullptr, count);
  const double sum = folded<ScalarOp::Add>(out, count, 0);
  for (int64_t i = 0; i < count; i += kLanes<double>) ei::pstoreu(out + i, Doubles(load(out + i) / sum));
}

}  // namespace assay::ASSAY_ISA
