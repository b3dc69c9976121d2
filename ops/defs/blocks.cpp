// Ops that pad an image, or trade blocks of its pixels for channels or batch entries.
#include <algorithm>

#include "ops/defs/families.h"

namespace assay {
namespace {

Value pad(const Call& call) {
  enum Mode : uint8_t { kConstant, kReflect, kReplicate };
  Tensor x = call.tensor("x");
  const std::vector<int64_t> margins = call.integers("pad");
  const size_t mode = choice_of(call, "mode", {"constant", "reflect", "replicate"});
  const Tensor whole = padded(x, margins, number(call, "constant_val", x.dtype()));
  for (size_t axis = x.rank() - margins.size() / 2, i = 0; mode != kConstant && axis < x.rank(); ++axis, i += 2) {
    const int64_t extent = x.shape()[axis];
    const int64_t widest = std::max(margins[i], margins[i + 1]);
    if (widest == 0) continue;
    if (extent <= (mode == kReflect ? widest : 0))
      throw bad_input("axis {}, of extent {}, is too short to {} by {}", axis, extent, call.text("mode"), widest);
    const int64_t step = mode == kReflect ? -1 : 0;
    x = concatenate({x.sliced(axis, -step * margins[i], margins[i], step), x,
                     x.sliced(axis, extent - 1 + step, margins[i + 1], step)},
                    axis, false, call.precision());
  }
  return mode == kConstant ? whole : x;
}

struct Image {
  Tensor tensor;
  int64_t batch, channels, height, width;

  explicit Image(Tensor x) : tensor(std::move(x)), batch(size(0)), channels(size(1)), height(size(2)), width(size(3)) {}

  // Splits the axes into `parts`, puts those in another order, and joins them into `result`.
  Tensor regrouped(const Shape& parts, const Axes& order, const Shape& result) const {
    if (element_count(parts) != tensor.count())
      throw bad_input("the blocks do not divide {}", to_string(tensor.shape()));
    return reshaped(reshaped(tensor, parts).permuted(order), result);
  }

 private:
  int64_t size(int64_t axis) const {
    if (tensor.rank() != 4) throw bad_input("an image must have 4 axes, but is {}", to_string(tensor.type()));
    return tensor.size(axis);
  }
};

Shape block_of(const Call& call, size_t count) {
  const Shape block = call.integers("block", count, 1);
  if (std::ranges::min(block) < 1) throw bad_input("the size of a block must be positive");
  element_count({block.front(), block.back()});
  return block;
}

// Within a channel's number, TensorFlow puts the place in the block first, and PyTorch last.
Value channels_to_pixels(const Call& call, bool is_block_first) {
  const Image x(call.tensor("x"));
  const int64_t side = block_of(call, 1)[0];
  const int64_t channels = x.channels / (side * side);
  const Shape result = {x.batch, channels, x.height * side, x.width * side};
  return is_block_first ? x.regrouped({x.batch, side, side, channels, x.height, x.width}, {0, 3, 4, 1, 5, 2}, result)
                        : x.regrouped({x.batch, channels, side, side, x.height, x.width}, {0, 1, 4, 2, 5, 3}, result);
}

Value pixels_to_channels(const Call& call, bool is_block_first) {
  const Image x(call.tensor("x"));
  const int64_t side = block_of(call, 1)[0];
  return x.regrouped({x.batch, x.channels, x.height / side, side, x.width / side, side},
                     is_block_first ? Axes{0, 3, 5, 1, 2, 4} : Axes{0, 1, 3, 5, 2, 4},
                     {x.batch, x.channels * side * side, x.height / side, x.width / side});
}

Value space_to_batch(const Call& call) {
  const Image x(padded(call.tensor("x"), call.integers("paddings", 4, 0), call.term("x").like(0)));
  const Shape block = block_of(call, 2);
  return x.regrouped({x.batch, x.channels, x.height / block[0], block[0], x.width / block[1], block[1]},
                     {3, 5, 0, 1, 2, 4},
                     {x.batch * block[0] * block[1], x.channels, x.height / block[0], x.width / block[1]});
}

// The inverse of `padded`.
Tensor cropped(Tensor x, const std::vector<int64_t>& margins) {
  for (int64_t i = 0; i < std::ssize(margins); i += 2) {
    const size_t axis = normalize_axis((i - std::ssize(margins)) / 2, x.rank());
    const int64_t extent = x.shape()[axis];
    if (std::min(margins[i], margins[i + 1]) < 0 || margins[i] > extent - margins[i + 1])
      throw bad_input("cannot crop {} and {} from axis {}, of extent {}", margins[i], margins[i + 1], axis, extent);
    x = x.sliced(axis, margins[i], extent - margins[i] - margins[i + 1]);
  }
  return x;
}

Value batch_to_space(const Call& call) {
  const Image x(call.tensor("x"));
  const Shape block = block_of(call, 2);
  const int64_t batch = x.batch / (block[0] * block[1]);
  return cropped(x.regrouped({block[0], block[1], batch, x.channels, x.height, x.width}, {2, 3, 4, 0, 5, 1},
                             {batch, x.channels, x.height * block[0], x.width * block[1]}),
                 call.integers("crops", 4, 0));
}

Value crop(const Call& call) {
  const auto height = call.integers("crop_height", 2, 0);
  const auto width = call.integers("crop_width", 2, 0);
  return cropped(call.tensor("x"), {height[0], height[1], width[0], width[1]});
}

}  // namespace

Tensor padded(const Tensor& x, const std::vector<int64_t>& margins, const Term& filler) {
  if (margins.size() % 2 != 0 || margins.size() > 2 * x.rank())
    throw bad_input("{} numbers cannot pad {}", margins.size(), to_string(x.shape()));
  TensorType type = x.type();
  const size_t first_axis = x.rank() - margins.size() / 2;
  for (size_t i = 0; i < margins.size(); ++i) {
    if (margins[i] < 0) throw bad_input("padding cannot be negative").caused_by_data();
    type.shape[first_axis + i / 2] += element_count({margins[i]});
  }
  if (type == x.type()) return x;
  const Precision precision = filler.precision();
  return Tensor::defer(type, precision, [=, inside = Term::fusing(x, precision), shape = x.shape()](Tensor out) {
    filler.store(out);
    for (size_t axis = first_axis; axis < shape.size(); ++axis)
      out = out.sliced(axis, margins[2 * (axis - first_axis)], shape[axis]);
    inside.store(out);
  });
}

std::vector<Op> block_ops() {
  std::vector<Op> ops = {
      {{"mil pad(x, pad, mode='constant', constant_val=0.0)"},
       "Margins before and after each of the last axes: a constant, a mirror image, or the edge repeated",
       pad},
      {{"mil crop(x, crop_height, crop_width)"}, "Cuts margins off the last two axes", crop},
      {{"mil depth_to_space(x, block_size:block)"},
       "Spreads channels over blocks of pixels, in TensorFlow's order",
       [](const Call& call) { return channels_to_pixels(call, true); }},
      {{"mil pixel_shuffle(x, upscale_factor:block)"},
       "Spreads channels over blocks of pixels, in PyTorch's order",
       [](const Call& call) { return channels_to_pixels(call, false); }},
      {{"mil space_to_depth(x, block_size:block)"},
       "The inverse of depth_to_space",
       [](const Call& call) { return pixels_to_channels(call, true); }},
      {{"mil pixel_unshuffle(x, downscale_factor:block)"},
       "The inverse of pixel_shuffle",
       [](const Call& call) { return pixels_to_channels(call, false); }},
      {{"mil space_to_batch(x, block_shape:block, paddings)"},
       "Pads, then makes a batch entry of each place in a block of pixels",
       space_to_batch},
      {{"mil batch_to_space(x, block_shape:block, crops)"}, "The inverse of space_to_batch", batch_to_space},
  };
  return with_trait(Op::kCarries, std::move(ops));
}

}  // namespace assay
