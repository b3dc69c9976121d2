// Where the results of a resized axis lie on its source.
#pragma once

#include "ops/defs/families.h"

namespace assay {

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
