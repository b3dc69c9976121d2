// Where the results of a resized axis lie on its source.
#pragma once

#include "ops/defs/families.h"

namespace assay {

// Each of `size` results along an axis is the sum of its taps: a weight times the element at an index.
struct Tap {
  std::vector<int64_t> indices;
  std::vector<Scalar> weights;  // empty if there is one tap, of weight 1
};

using Taps = std::function<std::vector<Tap>(int64_t from, int64_t to)>;

Tensor resized_axis(const Tensor& x, size_t axis, int64_t size, const Taps& taps, Precision precision);

enum class Sampling : uint8_t {
  Starts,         // the starts of the first elements coincide, and so do the ends of the last
  Centres,        // likewise, measured at the elements' centres
  StrictCorners,  // the first elements coincide, and so do the last
  Corners,        // likewise, but a single result lies in the middle
  Cells,          // the centres of equal cells between the first and the last element
};

// From the operand `sampling_mode`.
Sampling sampling_of(const Call& call);
// How far result `index` lies from the source's first element, when the last is `span` from it.
double source_position(Sampling sampling, int64_t index, double span, int64_t results);

}  // namespace assay
