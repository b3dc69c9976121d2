#include "golden/diff/allowance.h"

#include "ops/engine/term.h"
#include "ops/numeric/rounding.h"

namespace assay::diff {
namespace {

// In standard deviations of honest noise. bench/blame measures what they catch and what they let pass.
constexpr double kWorstElement = 9;
constexpr double kWholeTensor = 2;
constexpr double kBias = 6;

constexpr size_t kSmallestPool = 48;
constexpr double kLargestSloppyError = 0.25;  // relative; past it, a narrow variant has overflowed or stalled
constexpr double kInfinity = std::numeric_limits<double>::infinity();

double square(double x) { return x * x; }
double finite_square(double x) { return std::isfinite(x * x) ? x * x : 0; }
bool is_same(double a, double b) { return a == b || (std::isnan(a) && std::isnan(b)); }

double mean_square(const Numbers& values) {
  double sum = 0;
  for (const double value : values) sum += finite_square(value);
  return sum / static_cast<double>(std::max<size_t>(values.size(), 1));
}

double last_place(DType dtype, double x) {
  const FloatFormat format = format_of(dtype);
  return std::ldexp(1.0, std::max(x == 0 || !std::isfinite(x) ? INT32_MIN : std::ilogb(x), format.min_exponent) -
                             format.fraction_bits);
}

}  // namespace

Numbers numbers_of(const Tensor& tensor) {
  const Tensor wide = dense(Term(tensor, Precision::F64).as(DType::F64).tensor());
  return {wide.data<double>(), wide.data<double>() + wide.count()};
}

Allowance::Allowance(const Tensor& exact, const Tensor& declared)
    : type_(declared.type()),
      exact_(numbers_of(exact)),
      declared_(numbers_of(declared)),
      steady_(exact_.size()),
      sloppy_(exact_.size()) {
  if (!is_float(type_.dtype)) lowest_ = highest_ = exact_;
  Numbers unused(exact_.size());
  note(declared_, unused);
}

void Allowance::note(const Numbers& values, Numbers& squares) {
  std::vector<float>& errors = errors_.emplace_back(values.size());
  for (size_t i = 0; i < values.size(); ++i) {
    errors[i] = static_cast<float>(values[i] - exact_[i]);
    squares[i] += finite_square(values[i] - exact_[i]);
    if (!lowest_.empty()) lowest_[i] = std::min(lowest_[i], values[i]), highest_[i] = std::max(highest_[i], values[i]);
  }
}

void Allowance::add(const Tensor& sample, bool may_fail) {
  if (sample.shape() != type_.shape) return;
  const Numbers values = numbers_of(sample);
  double squares = 0;
  for (size_t i = 0; i < values.size(); ++i) squares += finite_square(values[i] - exact_[i]);
  if (may_fail && squares > square(kLargestSloppyError) * mean_square(exact_) * static_cast<double>(values.size()))
    return;
  note(values, may_fail ? sloppy_ : steady_);
  ++(may_fail ? sloppy_count_ : steady_count_);
}

// A few samples say little about one element, so elements of like size and place pool theirs.
void Allowance::fit() {
  Numbers observed(exact_.size());
  for (size_t i = 0; i < observed.size(); ++i) {
    observed[i] = steady_[i] / std::max(steady_count_, 1) +
                  std::max(finite_square(declared_[i] - exact_[i]), sloppy_[i] / std::max(sloppy_count_, 1));
  }
  pool_by_magnitude(observed);
  pool_by_position(observed);
  // Float32 approximations of functions err by a part of the typical value too.
  const double least =
      square(std::ldexp(1.0, -std::max(format_of(type_.dtype).fraction_bits, 23))) * mean_square(exact_);
  for (size_t i = 0; i < observed.size(); ++i) {
    variance_[i] = std::max(variance_[i], observed[i] / 2) + square(0.3 * last_place(type_.dtype, exact_[i])) + least;
  }
}

void Allowance::pool_by_magnitude(const Numbers& observed) {
  constexpr size_t kBinades = 2048;
  const auto binade = [&](size_t i) { return std::bit_cast<uint64_t>(exact_[i]) >> 52 & (kBinades - 1); };
  std::vector<std::pair<double, size_t>> bins(kBinades);
  for (size_t i = 0; i < observed.size(); ++i) bins[binade(i)].first += observed[i], ++bins[binade(i)].second;
  Numbers pooled(kBinades);
  for (size_t bin = 0; bin < kBinades; ++bin) {
    auto [sum, count] = bins[bin];
    for (size_t reach = 1; count > 0 && count < kSmallestPool && reach < kBinades; ++reach) {
      for (const size_t other : {bin - reach, bin + reach}) {
        if (other < kBinades) sum += bins[other].first, count += bins[other].second;
      }
    }
    pooled[bin] = count > 0 ? sum / static_cast<double>(count) : 0;
  }
  variance_.resize(observed.size());
  for (size_t i = 0; i < observed.size(); ++i) variance_[i] = pooled[binade(i)];
}

// A row or channel that is noisier than its values suggest gets that much more.
void Allowance::pool_by_position(const Numbers& observed) {
  const Strides strides = row_major_strides(type_.shape);
  for (size_t axis = 0; axis < strides.size(); ++axis) {
    Numbers seen(type_.shape[axis]);
    Numbers expected(type_.shape[axis]);
    const auto for_each_element = [&](const auto& visit) {
      for (size_t i = 0; i < observed.size();) {
        for (size_t index = 0; index < seen.size(); ++index) {
          for (int64_t inner = 0; inner < strides[axis]; ++inner) visit(i++, index);
        }
      }
    };
    if (seen.size() < 2) continue;
    for_each_element([&](size_t i, size_t index) { seen[index] += observed[i], expected[index] += variance_[i]; });
    for_each_element([&](size_t i, size_t index) {
      variance_[i] *= seen[index] > expected[index] && expected[index] > 0 ? seen[index] / expected[index] : 1;
    });
  }
}

double Allowance::limit(size_t element) const {
  return is_float(type_.dtype) ? kWorstElement * std::sqrt(variance_[element]) : highest_[element] - lowest_[element];
}

double Allowance::excess_of(size_t i, double theirs) const {
  if (is_same(theirs, declared_[i]) || is_same(theirs, exact_[i])) return 0;
  // An integer that floats decide may fall either way at a near-tie, but only as far as some variant does.
  if (!is_float(type_.dtype))
    return theirs >= lowest_[i] && theirs <= highest_[i] ? 0 : 1 + std::fabs(theirs - declared_[i]);
  if (std::isinf(theirs) && std::isinf(round_to(type_.dtype, exact_[i] + std::copysign(limit(i), theirs))) &&
      theirs * exact_[i] > 0)
    return 0;
  const double error = std::fabs(theirs - (std::isfinite(exact_[i]) ? exact_[i] : declared_[i]));
  return std::isfinite(error) ? error / limit(i) : kInfinity;
}

template <class Errors>
std::pair<double, double> Allowance::fit_to(const Numbers& direction, const Errors& error_at) const {
  double along = 0;
  double weight = 0;
  for (size_t i = 0; i < direction.size(); ++i) {
    const double term = error_at(i) * direction[i] / variance_[i];
    if (!std::isfinite(term)) continue;
    along += term;
    weight += square(direction[i]) / variance_[i];
  }
  return {weight > 0 ? along / weight : 0, 1 / std::sqrt(weight)};
}

std::pair<double, bool> Allowance::gain_along(const Numbers& direction, const Numbers& theirs) const {
  const auto [gain, deviation] = fit_to(direction, [&](size_t i) { return theirs[i] - exact_[i]; });
  // Errors that many elements share, such as a row's, do not average out; the variants show how large those get.
  double shared = 0;
  for (const std::vector<float>& errors : errors_) {
    shared = std::max(shared, std::fabs(fit_to(direction, [&](size_t i) { return errors[i]; }).first));
  }
  return {gain, allows_bias_ || std::fabs(gain) <= kBias * deviation + 3 * shared + 2 * last_place(type_.dtype, 1)};
}

Judgement Allowance::judge(const Numbers& theirs) const {
  Judgement judgement{.excess = Numbers(theirs.size())};
  for (size_t i = 0; i < theirs.size(); ++i) {
    const double excess = judgement.excess[i] = excess_of(i, theirs[i]);
    judgement.wrong += excess > 1 || std::isnan(excess);
  }
  judgement.passes = judgement.wrong == 0;
  if (!is_float(type_.dtype)) return judgement;
  const auto [gain, is_unbiased] = gain_along(exact_, theirs);
  judgement.gain = 1 + gain;
  judgement.spread = kWorstElement * std::sqrt(mean_square(judgement.excess));
  judgement.passes &=
      is_unbiased && judgement.spread <= kWholeTensor + kWorstElement / std::sqrt(static_cast<double>(theirs.size()));
  return judgement;
}

}  // namespace assay::diff
