#include "golden/synthesis.h"

#include <xxhash.h>

#include <cmath>
#include <cstring>
#include <numeric>

#include "ir/error.h"
#include "ops/engine/lanes.h"
#include "ops/engine/term.h"
#include "ops/numeric/rounding.h"
#include "ops/simd/kernels.h"

namespace assay {
namespace {

using Distribution = Recipe::Distribution;

uint64_t key_of(const Recipe& recipe) {
  return XXH3_64bits_withSeed(recipe.stream.data(), recipe.stream.size(), recipe.seed);
}

// The stream is a sequence of random bytes. Each element takes the next `width_` of them.
class Synthetic final : public Generator {
 public:
  Synthetic(const Recipe& recipe, DType dtype)
      : recipe_(recipe),
        dtype_(dtype),
        bytes_(bytes_for(unpacked(dtype), 1)),
        width_(recipe.distribution == Distribution::Uniform    ? 2
               : recipe.distribution == Distribution::Integers ? 4
                                                               : bytes_),
        key_(key_of(recipe)) {}

  void generate(int64_t first, int64_t count, void* out) const override {
    in_chunks(first, count, [&](const std::byte* random, int64_t done, int64_t size) {
      shape(random, size, static_cast<std::byte*>(out) + done * bytes_);
    });
  }

  int64_t generate_floats(int64_t first, int64_t count, float* out) const override {
    if (dtype_ != DType::F16 && dtype_ != DType::F32) return 0;
    in_chunks(first, count,
              [&](const std::byte* random, int64_t done, int64_t size) { scale(random, size, out + done); });
    return count;
  }

 private:
  static constexpr int64_t kChunk = 1024;
  // After this many bytes the 32-bit counter wraps, and the key changes.
  static constexpr int kEpochBits = 34;

  template <class Visit>
  void in_chunks(int64_t first, int64_t count, const Visit& visit) const {
    for (int64_t done = 0, size = 0; done < count; done += size) {
      const int64_t byte = (first + done) * width_;
      const int64_t epoch = byte >> kEpochBits;
      size =
          std::min({count - done, kChunk, (((epoch + 1) << kEpochBits) - byte) >> std::countr_zero<uint64_t>(width_)});
      alignas(64) uint32_t words[2 * kChunk + 2 * kStripPadding];
      simd_.random_words(key_ + epoch * 0x9E3779B97F4A7C15, static_cast<uint32_t>(byte / 4), words,
                         ceil_div(byte % 4 + size * width_, 4));
      visit(reinterpret_cast<const std::byte*>(words) + byte % 4, done, size);
    }
  }

  void scale(const std::byte* random, int64_t count, float* out) const {
    const auto step = static_cast<float>(recipe_.spread / 32768);
    simd_.scale_shorts(random, step, static_cast<float>(recipe_.centre) + step / 2, dtype_ == DType::F16, out, count);
  }

  void shape(const std::byte* random, int64_t count, std::byte* out) const {
    if (recipe_.distribution == Distribution::Uniform) {
      alignas(64) float values[kChunk];
      scale(random, count, values);
      return store_lanes(dtype_, out, 1, count, Lane::Float, values);
    }
    if (recipe_.distribution == Distribution::Bits && !is_packed(dtype_) && dtype_ != DType::Bool) {
      std::memcpy(out, random, count * bytes_);
      return;
    }
    if (recipe_.distribution == Distribution::Bits && !is_signed_int(dtype_)) {
      const auto mask = static_cast<std::byte>(highest_value(dtype_).integer);
#pragma omp simd
      for (int64_t i = 0; i < count; ++i) out[i] = random[i] & mask;
      return;
    }
    for (int64_t i = 0; i < count; ++i) {
      const int64_t value =
          recipe_.distribution == Distribution::Bits
              ? std::to_integer<int64_t>(random[i])
              : load_element(DType::U32, random, i).integer * static_cast<int64_t>(recipe_.spread) >> 32;
      store_element(unpacked(dtype_), out, i, Scalar::of_integer(wrap_to(dtype_, value)));
    }
  }

  Recipe recipe_;
  DType dtype_;
  int64_t bytes_;
  int64_t width_;
  uint64_t key_;
  const SimdKernels& simd_ = simd();
};

// Bit i is set if (i * step + start) mod n is below the number of ones. The step is coprime to n, so the count is
// exact.
class SyntheticMask final : public Generator {
 public:
  SyntheticMask(const Recipe& recipe, DType dtype)
      : bits_(std::max<int64_t>(static_cast<int64_t>(recipe.centre), 1)),
        ones_(static_cast<int64_t>(recipe.spread)),
        width_(bits_of(dtype)),
        start_(static_cast<int64_t>(key_of(recipe) % bits_)),
        step_(bits_ * 618 / 1000 + start_ / 1000) {
    while (std::gcd(step_, bits_) != 1) ++step_;
    step_ %= bits_;
  }

  void generate(int64_t first, int64_t count, void* out) const override {
    int64_t bit = first * width_;
    auto turn = static_cast<int64_t>((static_cast<__int128>(bit) * step_ + start_) % bits_);
    for (int64_t i = 0; i < count; ++i) {
      unsigned element = 0;
      for (int place = 0; place < width_; ++place, ++bit) {
        element |= static_cast<unsigned>(turn < ones_ && bit < bits_) << place;
        turn += turn + step_ >= bits_ ? step_ - bits_ : step_;
      }
      static_cast<uint8_t*>(out)[i] = element;
    }
  }

 private:
  int64_t bits_;
  int64_t ones_;
  int width_;
  int64_t start_;
  int64_t step_;
};

// Integers that index nothing are most often positions or counts.
constexpr double kSmallIntegers = 16;
// A textured tensor is held whole, unlike an ordinary one.
constexpr int64_t kLargestTextured = int64_t{1} << 24;
// Enough to overflow exp in float32, but not a square in float16.
constexpr double kOutlierGain = 64;

}  // namespace

std::string stream_of(const std::string& name, std::optional<int> rank) {
  return rank ? fmt::format("rank{}/{}", *rank, name) : name;
}

Recipe recipe_for(const Demand& demand, int64_t seed, int rank) {
  const DType dtype = demand.type.dtype;
  const Use& use = demand.use;
  Recipe recipe{.seed = seed,
                .stream = stream_of(demand.name, demand.differs_by_rank ? std::optional(rank) : std::nullopt)};
  if (!is_float(dtype)) {
    const bool is_index = use.kind == Use::Kind::Index;
    if (use.kind == Use::Kind::Mask) {
      std::tie(recipe.distribution, recipe.centre, recipe.spread) =
          std::tuple(Distribution::Mask, use.bits, use.amount);
    } else if (!is_index && (use.kind == Use::Kind::Bits || bits_of(dtype) <= 8)) {
      recipe.distribution = Distribution::Bits;
    } else {
      recipe.distribution = Distribution::Integers;
      recipe.spread =
          std::min({is_index ? use.amount : kSmallIntegers, as_double(dtype, highest_value(dtype)) + 1, 0x1p31});
    }
    return recipe;
  }
  const double unit_spread = std::sqrt(3.0);  // gives a variance of 1
  switch (use.kind) {
    case Use::Kind::Addend: recipe.spread = 0.125; break;
    case Use::Kind::Multiplier: std::tie(recipe.centre, recipe.spread) = std::pair(1, 0.25); break;
    case Use::Kind::Positive: std::tie(recipe.centre, recipe.spread) = std::pair(1, 0.5); break;
    case Use::Kind::Weight: recipe.spread = unit_spread / std::sqrt(std::max(use.amount, 1.0)); break;
    default: recipe.spread = unit_spread;
  }
  recipe.centre /= demand.gain;
  recipe.spread /= demand.gain;
  return recipe;
}

Tensor synthesize(const Recipe& recipe, const TensorType& type) {
  std::shared_ptr<Generator> generator = std::make_shared<Synthetic>(recipe, type.dtype);
  if (recipe.distribution == Distribution::Mask) generator = std::make_shared<SyntheticMask>(recipe, type.dtype);
  return {type, std::make_shared<Storage>(unpacked(type.dtype), element_count(type.shape), std::move(generator))};
}

bool takes_texture(const Demand& demand, Texture texture) {
  if (texture == Texture::Ordinary || demand.is_constant || !is_float(demand.type.dtype) ||
      element_count(demand.type.shape) > kLargestTextured)
    return false;
  return demand.use.kind <= (texture == Texture::Ties ? Use::Kind::Multiplier : Use::Kind::Plain);
}

Tensor textured(const Tensor& tensor, const Recipe& recipe, Texture texture) {
  const Term x(tensor, Precision::Declared);
  const double step = std::ldexp(0.5, std::ilogb(recipe.spread));
  return dense((texture == Texture::Ties ? Term::apply(ScalarOp::RoundEven, {x / step}) * step
                                         : select(less(recipe.spread * 15 / 16, abs(x)), x * kOutlierGain, x))
                   .tensor());
}

}  // namespace assay
