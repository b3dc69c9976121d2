// Relax's ops that resize or sample images. They interpolate in float64 and round once.
#include <algorithm>
#include <cmath>

#include "ops/assumptions.h"
#include "ops/defs/relax/adapters.h"
#include "ops/defs/resize.h"

namespace assay {
namespace {

// Those of the four elements around a position that lies `t` past the second.
template <class Real>
std::vector<Real> cubic_weights(const Real& t, double alpha) {
  const auto near = [&](const Real& d) { return ((alpha + 2) * d - (alpha + 3)) * d * d + 1; };
  const auto far = [&](const Real& d) { return (((d - 5) * d + 8) * d - 4) * alpha; };
  return {far(t + 1), near(t), near(1 - t), far(2 - t)};
}

// Where each result of one axis lies on its source.
struct Coordinates {
  enum Mode : uint8_t { kHalfPixel, kCorners, kAsymmetric, kPyTorch, kTensorFlow, kCrop };

  size_t mode = kHalfPixel;
  double start = 0;  // of the crop
  double end = 0;

  // What picks an element is computed in float, as TVM does, since the rounding decides ties.
  template <class Real>
  Real position(int64_t index, int64_t extent, int64_t results) const {
    const auto i = static_cast<Real>(index);
    const auto from = static_cast<Real>(extent);
    const auto to = static_cast<Real>(results);
    const Real half = 0.5;
    switch (mode) {
      case kCorners: return results == 1 ? 0 : (from - 1) / (to - 1) * i;
      case kAsymmetric: return from / to * i;
      case kTensorFlow: return (i + half) * (from / to);
      case kCrop:
        return results == 1
                   ? half * static_cast<Real>(start + end) * (from - 1)
                   : static_cast<Real>(start) * (from - 1) + i * static_cast<Real>(end - start) * (from - 1) / (to - 1);
      default: return mode == kPyTorch && results == 1 ? 0 : (i + half) * (from / to) - half;
    }
  }
};

int64_t clamped(double index, int64_t extent) {
  return static_cast<int64_t>(std::fmin(std::fmax(index, 0), static_cast<double>(extent - 1)));
}

Taps nearest_taps(const Call& call, const Coordinates& coordinates) {
  enum Rounding : uint8_t { kDefault, kRound, kPreferFloor, kPreferCeil, kFloor, kCeil };
  size_t rounding =
      choice_of(call, "rounding_method", {"", "round", "round_prefer_floor", "round_prefer_ceil", "floor", "ceil"});
  if (rounding == kDefault) rounding = coordinates.mode == Coordinates::kCorners ? kRound : kFloor;
  return [=, ties = assumed(call.context(), "round")](int64_t from, int64_t to) {
    Tap tap;
    for (int64_t i = 0; i < to; ++i) {
      const auto x = coordinates.position<float>(i, from, to);
      const std::array candidates = {0.0F,
                                     ties == "away" ? std::round(x) : std::nearbyint(x),
                                     std::ceil(x - 0.5F),
                                     std::floor(x + 0.5F),
                                     std::floor(x + 1e-5F),
                                     std::ceil(x - 1e-5F)};
      const bool is_whole_factor = coordinates.mode == Coordinates::kAsymmetric && rounding == kFloor && to % from == 0;
      tap.indices.push_back(is_whole_factor ? i / (to / from) : clamped(candidates[rounding], from));
      if (rounding == kRound && ties.empty() && tap.indices.back() != clamped(std::round(x), from))
        throw ask_for("round");
    }
    return std::vector{tap};
  };
}

Taps blending_taps(const Call& call, const Coordinates& coordinates, bool is_cubic) {
  return [=, alpha = call.real("cubic_alpha"), excludes = is_cubic && call.flag("cubic_exclude")](int64_t from,
                                                                                                  int64_t to) {
    std::vector<Tap> taps(is_cubic ? 4 : 2);
    for (int64_t i = 0; i < to; ++i) {
      const auto x = coordinates.position<double>(i, from, to);
      const double t = x - std::floor(x);
      std::vector<double> weights = is_cubic ? cubic_weights(t, alpha) : std::vector{1 - t, t};
      double total = 0;
      for (size_t k = 0; k < taps.size(); ++k) {
        const double index = std::floor(x) + static_cast<double>(k) - (is_cubic ? 1 : 0);
        taps[k].indices.push_back(clamped(index, from));
        if (excludes && static_cast<double>(taps[k].indices.back()) != index) weights[k] = 0;
        total += weights[k];
      }
      for (size_t k = 0; k < taps.size(); ++k)
        taps[k].weights.push_back(Scalar::of_real(weights[k] / (excludes ? total : 1)));
    }
    return taps;
  };
}

Value resize(const Call& call, size_t rank) {
  const std::string usual = with_space("NC", rank);
  const Tensor given = relaid(call.tensor("x"), call.text("layout"), usual);
  const Shape sizes = call.integers("size", rank, 0);
  const size_t method = choice_of(call, "method", {"nearest_neighbor", "linear", "cubic"});
  Coordinates coordinates{choice_of(call, "coordinates",
                                    {"half_pixel", "align_corners", "asymmetric", "pytorch_half_pixel",
                                     "tf_half_pixel_for_nn", "tf_crop_and_resize"})};
  const bool crops = coordinates.mode == Coordinates::kCrop;
  const std::vector<double> roi = crops ? reals_of(call, "roi", 2 * rank) : std::vector<double>(2 * rank);
  Tensor x = method == 0 ? given : call.term(given).as(DType::F64).tensor();
  Term is_inside = Term::constant(DType::Bool, Scalar::of_integer(1), call.precision());
  for (size_t i = rank; i-- > 0;) {
    const size_t place = rank == 3 ? 2 - i : i;  // TVM lists the width first for a volume, and last for an image
    coordinates.start = roi[place];
    coordinates.end = roi[rank + place];
    x = resized_axis(x, 2 + i, sizes[i],
                     method == 0 ? nearest_taps(call, coordinates) : blending_taps(call, coordinates, method == 2),
                     call.precision());
    if (!crops) continue;
    Shape along(rank - i, 1);
    along[0] = sizes[i];
    const auto mark = [=, from = given.shape()[2 + i]](const Tensor& out) {
      for (int64_t k = 0; k < along[0]; ++k) {
        const auto position = coordinates.position<float>(k, from, along[0]);
        out.data<bool>()[k] = position >= 0 && position <= static_cast<float>(from - 1);
      }
    };
    is_inside = minimum(is_inside, call.term(call.defer({DType::Bool, along}, mark)));
  }
  const Term result =
      crops ? select(is_inside, call.term(x), number(call, "extrapolation_value", x.dtype())) : call.term(x);
  return relaid(result.as(call.dtype("out_dtype", given.dtype())).tensor(), usual, call.text("layout"));
}

// Reads x, which is [batch, channels, space...], at a grid that is [batch, coordinate, places...], last axis first.
class GridSampler {
 public:
  explicit GridSampler(const Call& call)
      : call_(call),
        x_(real_tensor(call, "x", 4)),
        grid_(real_tensor(call, "grid")),
        aligns_(call.flag("align_corners")),
        method_(choice_of(call, "method", {"nearest", "bilinear", "bicubic"})),
        padding_(choice_of(call, "padding_mode", {"zeros", "border", "reflection"})) {
    if (x_.rank() > 5 || grid_.rank() != x_.rank() || grid_.size(0) != x_.size(0) ||
        grid_.size(1) + 2 != std::ssize(x_.shape()) || x_.count() == 0 ||
        call.text("layout") != with_space("NC", x_.rank() - 2)) {
      throw bad_input("cannot sample {} in the layout {} at the grid {}", to_string(x_.shape()), call.text("layout"),
                      to_string(grid_.shape()));
    }
    for (size_t axis = 2; axis < x_.rank(); ++axis) taps_.push_back(taps_along(axis));
  }

  Tensor result() const {
    const Term none = Term::constant(DType::I64, Scalar::of_integer(0), call_.precision());
    return sum(0, none).as(x_.dtype()).tensor();
  }

 private:
  enum Method : uint8_t { kNearest, kLinear, kCubic };
  enum Padding : uint8_t { kZeros, kBorder, kReflection };

  struct Neighbour {
    Term offset;
    Term weight;
    Term is_inside;
  };

  Term padded(Term position, double last) const {
    const double margin = aligns_ ? 0 : 0.5;
    if (const double length = last + 2 * margin; padding_ == kReflection && length > 0)
      position = length -
                 abs(Term::apply(ScalarOp::FloorMod, {position + margin, position.like(2 * length)}) - length) - margin;
    return padding_ == kZeros ? position : minimum(maximum(position, 0), last);
  }

  std::vector<Neighbour> taps_along(size_t axis) const {
    const auto last = static_cast<double>(x_.shape()[axis] - 1);
    const Term unit =
        (call_.term(grid_.sliced(1, static_cast<int64_t>(x_.rank() - 1 - axis), 1)).as(DType::F64) + 1) / 2;
    const Term unpadded = aligns_ ? unit * last : unit * (last + 1) - 0.5;
    const Term position = method_ == kCubic ? unpadded : padded(unpadded, last);
    const Term low = Term::apply(method_ == kNearest ? ScalarOp::RoundEven : ScalarOp::Floor, {position});
    const Term t = position - low;
    const std::vector<Term> weights = method_ == kCubic    ? cubic_weights(t, -0.75)
                                      : method_ == kLinear ? std::vector{1 - t, t}
                                                           : std::vector{t.like(1)};
    std::vector<Neighbour> taps;
    for (const Term& weight : weights) {
      const auto k = static_cast<double>(taps.size());
      const Term index = method_ == kCubic ? padded(low + (k - 1), last) : low + k;
      const Term is_inside = minimum(less_equal(0, index), less_equal(index, last));
      const Term offset =
          select(is_inside, index, index.like(0)).as(DType::I64) * static_cast<double>(x_.strides()[axis]);
      taps.push_back({call_.term(offset.tensor()), call_.term(weight.tensor()), call_.term(is_inside.tensor())});
    }
    return taps;
  }

  // Over the taps of the spatial axes from `first` on.
  Term sum(size_t first, const Term& offset) const {
    if (first == taps_.size()) {
      Shape shape = grid_.shape();
      shape[1] = x_.size(1);
      Strides strides = {x_.strides()[0], x_.strides()[1]};
      strides.resize(shape.size());
      return Term::gather(x_.view(shape, strides, x_.offset()), offset).as(DType::F64);
    }
    Term total = Term::constant(DType::F64, Scalar::of_real(0), call_.precision());
    for (const Neighbour& tap : taps_[first])
      total = total + select(tap.is_inside, sum(first + 1, offset + tap.offset) * tap.weight, total.like(0));
    return total;
  }

  const Call& call_;
  const Tensor& x_;
  const Tensor& grid_;
  bool aligns_;
  size_t method_;
  size_t padding_;
  std::vector<std::vector<Neighbour>> taps_;  // by spatial axis
};

Value affine_grid(const Call& call) {
  const Shape sizes = call.integers("size");
  const int64_t rank = std::ssize(sizes);
  const Tensor& matrices = shaped_tensor(call, "x", {real_tensor(call, "x").size(0), rank, rank + 1});
  Shape spread = {matrices.size(0), rank};
  spread.resize(2 + sizes.size(), 1);
  const auto column = [&](int64_t i) { return call.term(reshaped(matrices.sliced(2, i, 1), spread)).as(DType::F64); };
  Term grid = column(rank);
  for (int64_t axis = 0; axis < rank; ++axis) {
    const Term index = Term::position(sizes, axis, call.precision()).as(DType::F64);
    const auto size = static_cast<double>(sizes[axis]);
    grid = grid + column(rank - 1 - axis) * (call.flag("align_corners") && size > 1 ? 2 * index / (size - 1) - 1
                                                                                    : (2 * index + 1) / size - 1);
  }
  return grid.as(matrices.dtype()).tensor();
}

Op resizing(size_t rank, std::string_view rounding) {
  return {
      {fmt::format("relax image.resize{}d(data:x, size, roi?, layout='{}', method='linear', "
                   "coordinate_transformation_mode:coordinates='half_pixel', rounding_method='{}', cubic_alpha=-0.75, "
                   "cubic_exclude=0, extrapolation_value=0.0, out_dtype?)",
                   rank, with_space("NC", rank), rounding)},
      "Resizes the spatial axes to the nearest element, linearly or cubically, as in ONNX",
      [rank](const Call& call) { return resize(call, rank); }};
}

}  // namespace

std::vector<Op> relax_image_ops() {
  return {
      resizing(2, "round"),
      resizing(3, ""),
      {{"relax image.grid_sample(data:x, grid, method='bilinear', layout='NCHW', padding_mode='zeros', "
        "align_corners=false)"},
       "Reads an image or a volume at coordinates from -1 to 1, which lie along axis 1 of the grid",
       [](const Call& call) { return GridSampler(call).result(); }},
      {{"relax image.affine_grid(data:x, size, align_corners=true)"},
       "A grid for grid_sample that each matrix has moved",
       affine_grid},
  };
}

}  // namespace assay
