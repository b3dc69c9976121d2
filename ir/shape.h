// Concrete shapes and the arithmetic on them.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace assay {

using Shape = std::vector<int64_t>;
using Strides = std::vector<int64_t>;  // in elements

inline constexpr int64_t kMaxElements = int64_t{1} << 40;

// Refuses negative sizes, and products above kMaxElements, so that offsets cannot overflow.
int64_t element_count(const Shape& shape);
Strides row_major_strides(const Shape& shape);
// NumPy's rule.
Shape broadcast_shapes(const Shape& a, const Shape& b);
// An axis that may count from the end, as a position in [0, rank).
size_t normalize_axis(int64_t axis, size_t rank);
std::string to_string(const Shape& shape);

constexpr int64_t ceil_div(int64_t a, int64_t b) { return (a + b - 1) / b; }
constexpr int64_t round_up(int64_t a, int64_t multiple) { return ceil_div(a, multiple) * multiple; }
constexpr int64_t floor_div(int64_t a, int64_t b) { return a / b - (a % b != 0 && (a < 0) != (b < 0) ? 1 : 0); }

}  // namespace assay
