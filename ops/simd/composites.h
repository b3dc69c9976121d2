// Functions of several steps that models spend long in.
#pragma once

#include "ops/simd/strips.h"

namespace assay::ASSAY_ISA {

// These functions are long chains of steps. Each step is taken on several vectors, to hide its latency.
inline constexpr int kFew = sizeof(Doubles) == 64 ? 2 : 4;
inline constexpr int kFewLanes = kFew * kLanes<double>;
static_assert(kStripPadding % kFewLanes == 0);

struct Few {
  Doubles vectors[kFew];

  Doubles operator[](int i) const { return vectors[i]; }
};

template <class Make>
inline Few each(const Make& make) {
  Few few{};
#pragma GCC unroll 4
  for (int i = 0; i < kFew; ++i) few.vectors[i] = make(i);
  return few;
}

inline Few load_few(const double* from) {
  return each([&](int i) { return load(from + i * kLanes<double>); });
}

inline void store_few(double* to, const Few& few) {
#pragma GCC unroll 4
  for (int i = 0; i < kFew; ++i) ei::pstoreu(to + i * kLanes<double>, few[i]);
}

// The coefficients are given from the highest power down.
template <size_t kCount>
inline Few polynomial(const double (&coefficients)[kCount], const Few& x) {
  Few sum = each([&](int /*i*/) { return splat(coefficients[0]); });
#pragma GCC unroll 32
  for (size_t k = 1; k < kCount; ++k)
    sum = each([&](int i) { return fused<double>(sum[i], x[i], splat(coefficients[k])); });
  return sum;
}

// exp(x) for x <= 0, to two units in the last place, and 0 in the place of a subnormal.
inline Few quick_exp(const Few& x) {
  using Longs [[gnu::vector_size(sizeof(Doubles))]] = uint64_t;
  // 1 + r + r * r * the Chebyshev interpolant of the rest, for |r| up to log(2) / 2.
  static constexpr double kCoefficients[] = {0x1.af38a9b0ec855p-26,
                                             0x1.289185613a3d6p-22,
                                             0x1.71de0dae63bb3p-19,
                                             0x1.a019b90d2ae7ap-16,
                                             0x1.a01a01a7c41d5p-13,
                                             0x1.6c16c1788bd90p-10,
                                             0x1.11111111109b3p-7,
                                             0x1.5555555553d63p-5,
                                             0x1.5555555555556p-3,
                                             0x1.0000000000001p-1,
                                             1,
                                             1};
  constexpr double kRounder = 0x1.8p52 + 1023;  // adding it leaves a biased exponent in the low bits
  const Few rounded = each([&](int i) { return fused<double>(x[i], splat(0x1.71547652b82fep0), splat(kRounder)); });
  const Few twos = each([&](int i) { return rounded[i] - kRounder; });
  const Few coarse = each([&](int i) { return fused<double>(twos[i], splat(-0x1.62e42feep-1), x[i]); });
  const Few r = each([&](int i) { return fused<double>(twos[i], splat(-0x1.a39ef35793c76p-33), coarse[i]); });
  const Few near = polynomial(kCoefficients, r);
  return each([&](int i) {
    const auto power = reinterpret_cast<Doubles>(reinterpret_cast<Longs>(rounded[i]) << 52);
    return x[i] < -708 ? Doubles{} : near[i] * power;
  });
}

// With m = |x| and r = 1 / (m + 5), the tail beyond m is exp(-m * m / 2) * r * p(1 - 10 * r). The polynomial p is the
// Chebyshev interpolant for m up to 39, where the tail underflows; its own error is 2e-17.
[[gnu::flatten]] inline void normal_probability(void* out, const void* a, const void* /*unused*/, int64_t count) {
  static constexpr double kCoefficients[] = {
      0x1.31cb12cf77ad9p-29, 0x1.062dccc1defd7p-27,  -0x1.6cd753cea5632p-27, -0x1.1e5e42a79ececp-24,
      0x1.77e1c63d4552cp-25, 0x1.d279b3f695978p-22,  -0x1.6a62564d31595p-22, -0x1.73d380b9e0e1fp-19,
      0x1.0b2c32ddd0a34p-18, 0x1.17df5f170e097p-16,  -0x1.a170e9d7d7612p-15, -0x1.f214b3a151025p-15,
      0x1.1daf1d3b2fc93p-11, -0x1.a25036f91d279p-11, -0x1.88590ea7de2bcp-9,  0x1.54b4d4f413a0bp-6,
      -0x1.1b1c254c9d2a7p-4, 0x1.51f6329f028cep-3,   -0x1.410ed5f8759f4p-2,  0x1.fb31653876f66p-2,
      -0x1.54ad03f27ca17p-1, 0x1.89d3abe1f95aep-1};
  for (int64_t first = 0; first < count; first += kFewLanes) {
    const Few x = load_few(static_cast<const double*>(a) + first);
    const Few r = each([&](int i) { return 1 / (ei::pabs(x[i]) + 5); });
    const Few bell = quick_exp(each([&](int i) { return -0.5 * x[i] * x[i]; }));
    const Few ratio = polynomial(kCoefficients, each([&](int i) { return 1 - 10 * r[i]; }));
    const Few tail = each([&](int i) { return bell[i] * r[i] * ratio[i]; });
    store_few(static_cast<double*>(out) + first, each([&](int i) { return x[i] < 0 ? tail[i] : 1 - tail[i]; }));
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

// Softmax by quick_exp. True if every result is so far from a tie that the definition's rounds to the same number.
template <class Round>
[[gnu::flatten]] bool try_quick_softmax(const double* in, double largest, double* out, int64_t count,
                                        const Round& round) {
  for (int64_t first = 0; first < count; first += kFewLanes) {
    const Few logits = load_few(in + first);
    store_few(out + first, quick_exp(each([&](int i) { return logits[i] - largest; })));
  }
  const double scale = 1 / folded<ScalarOp::Add>(out, count, 0);
  // Each side errs by a few units in its exponentials and quotient, and by half a unit in each step of a partial sum.
  const double doubt = 0x1p-52 * (32 + static_cast<double>(count) / kPartials);
  decltype(round(Doubles{}) != round(Doubles{})) differs{};
  for (int64_t i = 0; i < count; i += kLanes<double>) {
    const Doubles low = load(out + i) * (scale * (1 - doubt));
    differs |= round(low) != round(load(out + i) * (scale * (1 + doubt)));
    ei::pstoreu(out + i, low);
  }
  for (int lane = 0; lane < kLanes<double>; ++lane) {
    if (differs[lane] != 0) return false;
  }
  return true;
}

inline void softmax(double* in, double* out, int64_t count, DType result) {
  using Narrow [[gnu::vector_size(sizeof(Doubles) / 2)]] = float;
  constexpr double kLowest = -std::numeric_limits<double>::infinity();
  for (; count % kPartials != 0; ++count) in[count] = kLowest;
  // A NaN need not be the largest: it makes the sum NaN, and so every result.
  const double largest = folded<ScalarOp::Max>(in, count, kLowest);
  const auto to_float = [](Doubles x) { return __builtin_convertvector(x, Narrow); };
  const auto to_half = [](Doubles x) { return round_half_by_anchor<double>(x); };
  if (kHasFma && result == DType::F32 && try_quick_softmax(in, largest, out, count, to_float)) return;
  if (kHasFma && result == DType::F16 && try_quick_softmax(in, largest, out, count, to_half)) return;

  for (int64_t i = 0; i < count; i += kLanes<double>) ei::pstoreu(out + i, Doubles(load(in + i) - largest));
  elementary_strip<ASSAY_SLEEF_VECTOR(exp)>(out, out, nullptr, count);
  const double sum = folded<ScalarOp::Add>(out, count, 0);
  for (int64_t i = 0; i < count; i += kLanes<double>) ei::pstoreu(out + i, Doubles(load(out + i) / sum));
}

}  // namespace assay::ASSAY_ISA
