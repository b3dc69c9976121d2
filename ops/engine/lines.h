// The driver of ops that need a whole line of a tensor at once, such as sorting and running sums.
#pragma once

#include <span>

#include "ops/engine/term.h"

namespace assay {

// Both lines are its own to change, and have room after them for a strip's padding.
using LineFunction = std::function<void(std::span<Scalar> in, std::span<Scalar> out)>;

// Each line of x along `axis` gives one of `length` elements of `dtype`. Threads share out the lines.
Tensor map_lines(const Tensor& x, size_t axis, int64_t length, DType dtype, Precision precision, LineFunction function);

}  // namespace assay
