// Relax's ops on regions of an image, and on the anchors of a detector.
#include <algorithm>
#include <cmath>

#include "ops/defs/relax/adapters.h"

namespace assay {
namespace {

constexpr double kMostSamples = 1 << 12;  // along one side of a bin

// One channel of one image.
struct Plane {
  const Scalar* pixels;
  std::array<int64_t, 2> sizes;

  double at(int64_t y, int64_t x) const { return pixels[y * sizes[1] + x].real; }

  // Zero more than a pixel outside.
  double between(std::array<double, 2> position) const {
    std::array<int64_t, 2> low{};
    std::array<int64_t, 2> high{};
    for (size_t i = 0; i < 2; ++i) {
      if (!(position[i] >= -1 && position[i] <= static_cast<double>(sizes[i]))) return 0;
      position[i] = std::clamp(position[i], 0.0, static_cast<double>(sizes[i] - 1));
      low[i] = static_cast<int64_t>(position[i]);
      high[i] = std::min(low[i] + 1, sizes[i] - 1);
      position[i] -= static_cast<double>(low[i]);
    }
    const auto row = [&](int64_t y) { return at(y, low[1]) * (1 - position[1]) + at(y, high[1]) * position[1]; };
    return row(low[0]) * (1 - position[0]) + row(high[0]) * position[0];
  }
};

// Along the height, then the width: where a region starts and ends, and which of how many bins a result is.
struct Bin {
  double start;
  double end;
  double index;
  double count;
};

using Pooling = std::function<double(const Plane&, const std::array<Bin, 2>&)>;

// A region is its batch entry, then x and y of two corners.
Value pool_regions(const Call& call, const Pooling& pooling) {
  const Tensor x = relaid(real_tensor(call, "x"), call.text("layout"), "NCHW");
  const Tensor& given = shaped_tensor(call, "rois", {real_tensor(call, "rois").size(0), 5});
  const Shape bins = call.integers("pooled_size", 2, 0);
  const TensorType type{DType::F64, {given.size(0), x.size(1), bins[0], bins[1]}};
  if (x.count() == 0) throw bad_input("an empty image has no regions");
  const Term entries = call.term(given.sliced(1, 0, 1)).as(DType::I64).checked(x.size(0));
  const Term corners = call.term(given.sliced(1, 1, 4)) * call.real("spatial_scale");
  const Tensor pooled = call.defer(type, [=, precision = call.precision()](const Tensor& out) {
    const std::vector<Scalar> pixels = elements_of(x);
    const std::vector<Scalar> entry = elements_of(entries.tensor());
    const std::vector<Scalar> corner = elements_of(corners.tensor());
    const Strides steps = row_major_strides(type.shape);
    std::vector<Scalar> results(out.count());
    for (int64_t i = 0; i < out.count(); ++i) {
      const int64_t region = i / steps[0];
      const Plane plane{&pixels[(entry[region].integer * x.size(1) + i % steps[0] / steps[1]) * x.size(2) * x.size(3)],
                        {x.size(2), x.size(3)}};
      const auto bin = [&](int64_t axis) {
        const int64_t index = i / steps[2 + axis] % bins[axis];
        return Bin{corner[4 * region + 1 - axis].real, corner[4 * region + 3 - axis].real, static_cast<double>(index),
                   static_cast<double>(bins[axis])};
      };
      results[i].real = pooling(plane, {bin(0), bin(1)});
    }
    Term(tensor_of(type, results), precision).store(out);
  });
  return relaid(call.term(pooled).as(x.dtype()).tensor(), "NCHW", call.text("layout"));
}

// Unlike PyTorch's, `aligned` shifts nothing: it only lets a region be smaller than a pixel.
Value roi_align(const Call& call) {
  const bool averages = choice_of(call, "mode", {"avg", "max"}) == 0;
  return pool_regions(call, [averages, is_aligned = call.flag("aligned"), ratio = call.real("sample_ratio")](
                                const Plane& plane, const std::array<Bin, 2>& bins) {
    std::array<std::vector<double>, 2> places;
    for (size_t axis = 0; axis < 2; ++axis) {
      const Bin& bin = bins[axis];
      const double size = std::max(bin.end - bin.start, is_aligned ? -HUGE_VAL : 1.0) / bin.count;
      const double samples = ratio > 0 ? ratio : std::ceil(size);
      if (!(samples <= kMostSamples))
        throw bad_input("a bin of {} samples a side is past the limit of {}", samples, kMostSamples);
      for (int k = 0; k < samples; ++k) places[axis].push_back(bin.start + size * (bin.index + (k + 0.5) / samples));
    }
    const auto count = static_cast<double>(places[0].size() * places[1].size());
    double result = averages ? 0 : -HUGE_VAL;
    for (const double y : places[0]) {
      for (const double x : places[1])
        result = averages ? result + plane.between({y, x}) / count : std::max(result, plane.between({y, x}));
    }
    return result;
  });
}

Value roi_pool(const Call& call) {
  return pool_regions(call, [](const Plane& plane, const std::array<Bin, 2>& bins) {
    // In float, as TVM does, since the rounding decides which pixels a bin has.
    const auto pixels_of = [&](size_t axis) {
      const Bin& bin = bins[axis];
      const double start = std::floor(bin.start + 0.5);
      const float size =
          static_cast<float>(std::max(std::floor(bin.end + 0.5) - start + 1, 1.0)) / static_cast<float>(bin.count);
      const auto inside = [&](float offset) {
        return static_cast<int64_t>(std::fmin(std::fmax(start + offset, 0), static_cast<double>(plane.sizes[axis])));
      };
      return std::pair(inside(std::floor(static_cast<float>(bin.index) * size)),
                       inside(std::ceil(static_cast<float>(bin.index + 1) * size)));
    };
    const auto [top, bottom] = pixels_of(0);
    const auto [left, right] = pixels_of(1);
    double largest = top < bottom && left < right ? -HUGE_VAL : 0;
    for (int64_t y = top; y < bottom; ++y) {
      for (int64_t x = left; x < right; ++x) largest = std::max(largest, plane.at(y, x));
    }
    return largest;
  });
}

// Anchors are corners, x first; offsets are the centre's x and y, the width and the height; boxes are corners, y first.
Value multibox_transform(const Call& call) {
  const Tensor& classes = real_tensor(call, "classes", 3);
  const int64_t count = classes.size(2);
  const Tensor offsets =
      reshaped(shaped_tensor(call, "offsets", {classes.size(0), 4 * count}), {classes.size(0), count, 4});
  const Tensor& anchors = shaped_tensor(call, "anchors", {1, count, 4});
  const std::vector<double> variances =
      call.has("variances") ? reals_of(call, "variances", 4) : std::vector<double>(4, 1);
  const auto part = [&](const Tensor& x, int64_t i) { return call.term(x.sliced(2, i, 1)).as(DType::F64); };
  std::vector<Tensor> corners;
  for (const double side : {-0.5, 0.5}) {
    for (const int64_t axis : {1, 0}) {
      const Term size = part(anchors, axis + 2) - part(anchors, axis);
      const Term centre = part(anchors, axis) + size * (0.5 + part(offsets, axis) * variances[axis]);
      const Term corner = centre + side * size * exp(part(offsets, axis + 2) * variances[axis + 2]);
      corners.push_back((call.flag("clip") ? minimum(maximum(corner, 0), 1) : corner).as(classes.dtype()).tensor());
    }
  }
  const Term scores = call.term(call.flag("apply_softmax") ? softmax(classes, {1}, call.precision()) : classes);
  const Term is_class =
      less_equal(call.flag("keep_background") ? 0 : 1, Term::position(classes.shape(), 1, call.precision()));
  return Value::Tuple{
      concatenate(corners, 2, false, call.precision()),
      select(minimum(is_class, less_equal(call.real("threshold"), scores)), scores, scores.like(0)).tensor()};
}

}  // namespace

std::vector<Op> relax_region_ops() {
  return {
      {{"relax vision.roi_align(data:x, rois, pooled_size, spatial_scale, sample_ratio=-1, aligned=false, "
        "layout='NCHW', mode='avg')"},
       "The mean or the largest of bilinear samples in each bin of each region",
       roi_align},
      {{"relax vision.roi_pool(data:x, rois, pooled_size, spatial_scale, layout='NCHW')"},
       "The largest pixel in each bin of each region",
       roi_pool},
      {{"relax vision.multibox_transform_loc(cls_pred:classes, loc_pred:offsets, anchor:anchors, clip=false, "
        "threshold=0.0, variances?, "
        "keep_background=true, apply_softmax=true)"},
       "SSD's boxes from their anchors and offsets, and the scores that reach a threshold",
       multibox_transform},
  };
}

}  // namespace assay
