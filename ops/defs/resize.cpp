// Ops that resize whole axes, one after another from the last. They interpolate in float64 and round once.
#include "ops/defs/resize.h"

#include <algorithm>
#include <cmath>
#include <ranges>

namespace assay {
namespace {

Taps nearest(const std::function<int64_t(int64_t i, int64_t from, int64_t to)>& index) {
  return [index](int64_t from, int64_t to) {
    Tap tap;
    for (int64_t i = 0; i < to; ++i) tap.indices.push_back(std::clamp<int64_t>(index(i, from, to), 0, from - 1));
    return std::vector{tap};
  };
}

Taps nearest_to_centres() {
  return nearest([](int64_t i, int64_t from, int64_t to) { return (2 * i + 1) * from / (2 * to); });
}

Taps linear(Sampling sampling) {
  return [sampling](int64_t from, int64_t to) {
    std::vector<Tap> taps(2);
    for (int64_t i = 0; i < to; ++i) {
      const double position = source_position(sampling, i, static_cast<double>(from - 1), to);
      taps[0].indices.push_back(static_cast<int64_t>(std::floor(position)));
      taps[1].indices.push_back(static_cast<int64_t>(std::ceil(position)));
      taps[0].weights.push_back(Scalar::of_real(1 - (position - std::floor(position))));
      taps[1].weights.push_back(Scalar::of_real(position - std::floor(position)));
    }
    return taps;
  };
}

Term weighted_sum(const Tensor& x, size_t axis, const std::vector<Tap>& taps, Precision precision) {
  Shape along(x.rank() - axis, 1);
  along[0] = std::ssize(taps[0].indices);
  std::optional<Term> sum;
  for (const Tap& tap : taps) {
    Term term = take_along(x, axis, Term(integer_tensor({DType::I64, along}, tap.indices), precision));
    if (!tap.weights.empty()) term = term.as(DType::F64) * Term(tensor_of({DType::F64, along}, tap.weights), precision);
    sum = sum ? *sum + term : term;
  }
  return *sum;
}

// The last axes get `sizes`.
Tensor resized(const Call& call, const Shape& sizes, const Taps& taps) {
  const Tensor& x = call.tensor("x");
  if (sizes.size() > x.rank()) throw bad_input("cannot resize {} axes of {}", sizes.size(), to_string(x.shape()));
  TensorType type = x.type();
  std::copy_backward(sizes.begin(), sizes.end(), type.shape.end());
  if (x.count() == 0 && element_count(type.shape) > 0) throw bad_input("an empty tensor cannot be resized");
  return call.defer(type, [x, taps, count = sizes.size(), precision = call.precision()](const Tensor& out) {
    if (out.count() == 0) return;
    Tensor partial = x;
    for (size_t axis = x.rank(); axis-- > x.rank() - count;) {
      const std::vector<Tap> own = taps(x.shape()[axis], out.shape()[axis]);
      const auto is_identity = [&](const Tap& tap) {
        return std::ranges::equal(tap.indices, std::views::iota(int64_t{0}, x.shape()[axis]));
      };
      if (!std::ranges::all_of(own, is_identity)) partial = weighted_sum(partial, axis, own, precision).tensor();
    }
    Term::fusing(partial, precision).as(x.dtype()).store(out);
  });
}

Shape target_sizes(const Call& call) { return {call.integer("target_size_height"), call.integer("target_size_width")}; }

// The product is taken in float32, the type of the factors.
Shape scaled_sizes(const Call& call) {
  const auto scaled = [&](int64_t axis, std::string_view name) {
    const float size = static_cast<float>(call.tensor("x").size(axis)) * static_cast<float>(call.real(name));
    if (!(size >= 0 && size <= kMaxElements)) throw bad_input("`{}` cannot be {}", name, call.real(name));
    return static_cast<int64_t>(size);
  };
  return {scaled(-2, "scale_factor_height"), scaled(-1, "scale_factor_width")};
}

Value upsample_bilinear(const Call& call) {
  const bool aligns = call.flag("align_corners");
  const bool has_centres = call.has("half_pixel_centers") ? call.flag("half_pixel_centers") : !aligns;
  if (aligns && has_centres) throw bad_input("`align_corners` and `half_pixel_centers` exclude each other");
  return resized(call, scaled_sizes(call),
                 linear(aligns        ? Sampling::StrictCorners
                        : has_centres ? Sampling::Centres
                                      : Sampling::Starts));
}

Value resize(const Call& call) {
  Shape sizes = call.integers("shape");
  const int64_t count = call.integer("resized_dims");
  if (count < 0 || count > std::ssize(sizes)) throw bad_input("`shape` does not have {} sizes", count);
  sizes.erase(sizes.begin(), sizes.end() - count);
  for (int64_t i = 0; i < count; ++i) sizes[i] = sizes[i] == 0 ? call.tensor("x").size(i - count) : sizes[i];
  const Sampling sampling = sampling_of(call);
  if (choice_of(call, "interpolation_mode", {"LINEAR", "NEAREST_NEIGHBOR"}) == 0)
    return resized(call, sizes, linear(sampling));
  if (sampling == Sampling::Starts || sampling == Sampling::Centres) return resized(call, sizes, nearest_to_centres());
  return resized(
      call, sizes, nearest([sampling](int64_t i, int64_t from, int64_t to) {
        return static_cast<int64_t>(std::floor(source_position(sampling, i, static_cast<double>(from - 1), to) + 0.5));
      }));
}

}  // namespace

Tensor resized_axis(const Tensor& x, size_t axis, int64_t size, const Taps& taps, Precision precision) {
  TensorType type = x.type();
  type.shape[axis] = size;
  if (x.count() == 0 && element_count(type.shape) > 0) throw bad_input("an empty tensor cannot be resized");
  return Tensor::defer(type, precision, [=](const Tensor& out) {
    if (out.count() > 0) weighted_sum(x, axis, taps(x.shape()[axis], size), precision).as(x.dtype()).store(out);
  });
}

Sampling sampling_of(const Call& call) {
  return static_cast<Sampling>(
      choice_of(call, "sampling_mode",
                {"DEFAULT", "UNALIGN_CORNERS", "STRICT_ALIGN_CORNERS", "ALIGN_CORNERS", "OFFSET_CORNERS"}));
}

double source_position(Sampling sampling, int64_t index, double span, int64_t results) {
  const auto i = static_cast<double>(index);
  const auto count = static_cast<double>(results);
  const double length = std::fabs(span);
  double position = 0;
  switch (sampling) {
    case Sampling::Starts: position = i * (length + 1) / count; break;
    case Sampling::Centres: position = (i + 0.5) * (length + 1) / count - 0.5; break;
    case Sampling::StrictCorners: position = results == 1 ? 0 : i * length / (count - 1); break;
    case Sampling::Corners: position = results == 1 ? length / 2 : i * length / (count - 1); break;
    case Sampling::Cells: position = (i + 0.5) * std::max(length, 1.0) / count; break;
  }
  return std::copysign(std::min(std::max(position, 0.0), length), span);
}

std::vector<Op> resize_ops() {
  return {
      {{"mil resize_bilinear(x, target_size_height=1, target_size_width=1, sampling_mode='DEFAULT')"},
       "Resizes the last two axes by linear interpolation",
       [](const Call& call) { return resized(call, target_sizes(call), linear(sampling_of(call))); }},
      {{"mil upsample_bilinear(x, scale_factor_height=1, scale_factor_width=1, align_corners=true, "
        "half_pixel_centers?)"},
       "Scales the last two axes by linear interpolation",
       upsample_bilinear},
      {{"mil resize_nearest_neighbor(x, target_size_height, target_size_width)"},
       "Resizes the last two axes; each result takes the element under its centre",
       [](const Call& call) { return resized(call, target_sizes(call), nearest_to_centres()); },
       Op::kCarries},
      {{"mil upsample_nearest_neighbor(x, scale_factor_height=1, scale_factor_width=1)"},
       "Scales the last two axes; each result takes the element under its start",
       [](const Call& call) {
         return resized(call, scaled_sizes(call),
                        nearest([](int64_t i, int64_t from, int64_t to) { return i * from / to; }));
       },
       Op::kCarries},
      {{"mil resize(x, shape, resized_dims, interpolation_mode='LINEAR', sampling_mode='DEFAULT')"},
       "Resizes the last axes, linearly or to the nearest element; a size of 0 keeps an axis",
       resize},
  };
}

}  // namespace assay
