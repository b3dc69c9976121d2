// Ops that read an image at positions which are data. They interpolate in float64 and round once.
#include "ops/defs/resize.h"

namespace assay {
namespace {

Term both(const Term& a, const Term& b) { return minimum(a, b); }
Term within(const Term& position, double last) { return both(less_equal(0, position), less_equal(position, last)); }

// Reads x, which is [batch, channels, height, width], into a result that is [n, channels, rows, columns].
class Sampler {
 public:
  // `entries` are the batch entries to read, as [n, 1, 1, 1]. `outside` is what lies around the image.
  Sampler(Tensor x, Term entries, Term outside)
      : x_(std::move(x)), entries_(std::move(entries)), outside_(std::move(outside)) {
    if (x_.size(2) == 0 || x_.size(3) == 0) throw bad_input("an empty image cannot be sampled");
  }

  double last(int64_t axis) const { return static_cast<double>(x_.size(axis) - 1); }
  Term is_inside(const Term& y, const Term& x) const { return both(within(y, last(2)), within(x, last(3))); }

  Term nearest(const Term& y, const Term& x) const {
    return pixel(Term::apply(ScalarOp::RoundEven, {y}), Term::apply(ScalarOp::RoundEven, {x}));
  }

  Term bilinear(const Term& y, const Term& x) const {
    const auto blend = [](const Term& position, const std::function<Term(const Term&)>& at) {
      const Term low = Term::apply(ScalarOp::Floor, {position});
      return at(low) * (1 - (position - low)) + at(Term::apply(ScalarOp::Ceil, {position})) * (position - low);
    };
    return blend(y, [&](const Term& row) { return blend(x, [&](const Term& column) { return pixel(row, column); }); });
  }

 private:
  Term pixel(const Term& y, const Term& x) const {
    const Term inside = is_inside(y, x);
    const auto steps = [&](const Term& index, size_t axis) {
      return select(inside, index, index.like(0)).as(DType::I64) * static_cast<double>(x_.strides()[axis]);
    };
    const Term offsets = entries_ * static_cast<double>(x_.strides()[0]) + steps(y, 2) + steps(x, 3);
    const Shape shape = broadcast_shapes(offsets.shape(), {x_.size(1), 1, 1});
    return select(inside, Term::gather(x_.view(shape, {0, x_.strides()[1], 0, 0}, x_.offset()), offsets).as(DType::F64),
                  outside_);
  }

  Tensor x_;
  Term entries_;
  Term outside_;
};

const Tensor& image_of(const Call& call) {
  const Tensor& x = real_tensor(call, "x");
  if (x.rank() != 4) throw bad_input("an image must have 4 axes, but is {}", to_string(x.type()));
  return x;
}

// A coordinate as a position among the pixels 0 to `last`, after the padding has led it back inside.
Term in_pixels(const Call& call, Term position, double last) {
  enum Coordinates : uint8_t { kPixels, kSigned, kUnit };
  const size_t coordinates =
      choice_of(call, "coordinates_mode", {"unnormalized", "normalized_minus_one_to_one", "normalized_zero_to_one"});
  if (coordinates == kSigned) position = (position + 1) / 2;
  if (coordinates != kPixels) position = call.flag("align_corners") ? position * last : position * (last + 1) - 0.5;

  enum Padding : uint8_t { kConstant, kBorder, kReflection, kSymmetric };
  const size_t padding = choice_of(call, "padding_mode", {"constant", "border", "reflection", "symmetric"});
  if (padding == kConstant) return position;
  const double margin = padding == kSymmetric ? 0.5 : 0;
  if (const double length = last + 2 * margin; padding != kBorder && length > 0) {
    const Term lap = Term::apply(ScalarOp::FloorMod, {position + margin, position.like(2 * length)});
    position = length - abs(lap - length) - margin;
  }
  return minimum(maximum(position, 0), last);
}

// The coordinates are [batch, 1, rows, columns].
Tensor sample(const Call& call, const Term& y, const Term& x) {
  const Tensor& image = image_of(call);
  const Precision precision = call.precision();
  const Sampler sampler(image, Term::position({image.size(0), 1, 1, 1}, 0, precision), number(call, "padding_value"));
  const Term rows(in_pixels(call, y, sampler.last(2)).tensor(), precision);
  const Term columns(in_pixels(call, x, sampler.last(3)).tensor(), precision);
  const bool is_nearest = choice_of(call, "sampling_mode", {"bilinear", "nearest"}) == 1;
  return (is_nearest ? sampler.nearest(rows, columns) : sampler.bilinear(rows, columns)).as(image.dtype()).tensor();
}

Value resample(const Call& call) {
  const Tensor& given = call.tensor("coordinates");
  const Tensor& pairs = shaped_tensor(call, "coordinates", {image_of(call).size(0), given.size(1), given.size(2), 2});
  const auto part = [&](int64_t i) { return call.term(pairs.sliced(3, i, 1).permuted({0, 3, 1, 2})).as(DType::F64); };
  return sample(call, part(1), part(0));
}

Value affine(const Call& call) {
  const int64_t count = call.tensor("transform_matrix").size(0);
  const Tensor matrices = reshaped(shaped_tensor(call, "transform_matrix", {count, 6}), {count, 6, 1, 1});
  const Shape grid = {call.integer("output_height"), call.integer("output_width")};
  const auto coordinate = [&](size_t axis) {
    const Term index = Term::position(grid, axis, call.precision()).as(DType::F64);
    const auto size = static_cast<double>(grid[axis]);
    return call.flag("align_corners") && size > 1 ? 2 * index / (size - 1) - 1 : (2 * index + 1) / size - 1;
  };
  const auto entry = [&](int64_t i) { return call.term(matrices.sliced(1, i, 1)).as(DType::F64); };
  const auto moved = [&](int64_t i) { return entry(i) * coordinate(1) + entry(i + 1) * coordinate(0) + entry(i + 2); };
  return sample(call, moved(3), moved(0));
}

// Where the results of each box lie along the height (0) or the width (1): [boxes, 1, rows, 1] or [boxes, 1, 1,
// columns].
Term box_positions(const Call& call, const Tensor& boxes, int64_t which, int64_t results) {
  const size_t mode =
      choice_of(call, "box_coordinate_mode",
                {"CORNERS_HEIGHT_FIRST", "CORNERS_WIDTH_FIRST", "CENTER_SIZE_HEIGHT_FIRST", "CENTER_SIZE_WIDTH_FIRST"});
  const auto last = static_cast<double>(call.tensor("x").size(2 + which) - 1);
  const double scale = call.real("spatial_scale") * (call.flag("normalized_coordinates") ? last : 1);
  Shape shape = {boxes.size(0), 1, 1, 1};
  shape[2 + which] = results;
  const auto compute = [=, sampling = sampling_of(call), precision = call.precision()](const Tensor& out) {
    const std::vector<Scalar> numbers = elements_of(Term(boxes, precision).as(DType::F64).tensor());
    std::vector<Scalar> positions;
    for (size_t at = mode % 2 == 0 ? which : 1 - which; at < numbers.size(); at += 4) {
      const double first = numbers[at].real * scale;
      const double second = numbers[at + 2].real * scale;
      const double start = mode < 2 ? first : first - second / 2;
      const double end = mode < 2 ? second : first + second / 2;
      for (int64_t i = 0; i < results; ++i) {
        const double position = start + source_position(sampling, i, end - start, results);
        positions.push_back(Scalar::of_real(std::max(std::min(position, std::max(start, end)), std::min(start, end))));
      }
    }
    Term(tensor_of({DType::F64, shape}, positions), precision).store(out);
  };
  return call.term(call.defer({DType::F64, shape}, compute));
}

// `boxes` is [n, 4], and `entries` is [n].
Tensor crops(const Call& call, const Tensor& boxes, const Term& entries) {
  const Tensor& image = image_of(call);
  const Term outside = number(call, "pad_value");
  const Term each = call.term(reshaped(entries.tensor(), {boxes.size(0), 1, 1, 1})).checked(image.size(0));
  const Sampler sampler(image, each, outside);
  const Term y = box_positions(call, boxes, 0, call.integer("target_height"));
  const Term x = box_positions(call, boxes, 1, call.integer("target_width"));
  return select(sampler.is_inside(y, x), sampler.bilinear(y, x), outside).as(image.dtype()).tensor();
}

Value crop_resize(const Call& call) {
  const int64_t batch = image_of(call).size(0);
  const Precision precision = call.precision();
  if (!call.has("roi")) {
    const int64_t count = call.tensor("boxes").size(0);
    const Tensor& boxes = shaped_tensor(call, "boxes", {count, 4});
    if (!call.has("box_indices")) return crops(call, boxes, Term::position({count}, 0, precision));
    note_use(call.tensor("box_indices"), {Use::Kind::Index, static_cast<double>(batch)});
    return crops(call, boxes, call.term(shaped_tensor(call, "box_indices", {count})));
  }
  // Before ios17, a box starts with its batch entry, or else it is cut from every entry.
  const int64_t count = call.tensor("roi").size(0);
  const int64_t width = call.tensor("roi").size(2) == 5 ? 5 : 4;
  const Tensor roi = reshaped(shaped_tensor(call, "roi", {count, 1, width, 1, 1}), {count, 1, width});
  if (width == 5)
    return with_axis(
        crops(call, reshaped(roi.sliced(2, 1, 4), {count, 4}), call.term(roi.sliced(2, 0, 1)).as(DType::I64)), 1);
  const Term entries = Term::position({count, batch}, 1, precision).broadcast_to({count, batch});
  return split_axis(crops(call, reshaped(roi.broadcast_to({count, batch, 4}), {count * batch, 4}), entries), 0,
                    {count, batch});
}

}  // namespace

std::vector<Op> sampling_ops() {
  return {
      {{"mil resample(x, coordinates, sampling_mode, padding_mode, padding_value, coordinates_mode, align_corners)"},
       "Reads an image at (x, y) coordinates, between pixels or at the nearest one",
       resample},
      {{"mil affine(x, transform_matrix, output_height, output_width, sampling_mode, padding_mode, padding_value, "
        "coordinates_mode, align_corners)"},
       "resample on a grid that a 2 by 3 matrix has moved",
       affine},
      {{"mil crop_resize(x, roi?, boxes?, box_indices?, target_height=1, target_width=1, normalized_coordinates=false, "
        "spatial_scale=1.0, box_coordinate_mode='CORNERS_HEIGHT_FIRST', sampling_mode='DEFAULT', pad_value=0.0)"},
       "Cuts boxes out of images, and resizes each by linear interpolation",
       crop_resize},
  };
}

}  // namespace assay
