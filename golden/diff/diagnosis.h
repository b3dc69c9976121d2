// Names the kind of a fault, where the pattern of wrong elements shows it.
#pragma once

#include "golden/diff/allowance.h"

namespace assay::diff {

struct Diagnosis {
  std::string kind;  // nan, transposed, shifted, scaled, saturated, flushed, channel, tail, shape, or empty
  std::string text;
};

Diagnosis diagnose(const Allowance& allowance, const Numbers& theirs, const Judgement& judgement);

// The position of an element of a row-major tensor.
Shape index_of(int64_t element, const Shape& shape);

}  // namespace assay::diff
