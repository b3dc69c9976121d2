// Windows that slide over the spatial axes of a tensor that is [batch, channels, spatial...].
#pragma once

#include "ops/defs/families.h"

namespace assay {

struct Window {
  int64_t size = 1;
  int64_t stride = 1;
  int64_t dilation = 1;
  int64_t before = 0;  // padding
  int64_t after = 0;

  int64_t reach() const { return (size - 1) * dilation + 1; }
  int64_t places(int64_t extent) const { return floor_div(extent + before + after - reach(), stride) + 1; }
};

enum class Padding : uint8_t { Valid, Custom, Same, SameLower };

// From the operand `pad_type`.
Padding padding_of(const Call& call);
// From the operands `strides`, `dilations`, `pad_type` and `pad`, for spatial axes of these extents.
std::vector<Window> windows_of(const Call& call, const Shape& extents, const Shape& sizes);

inline Shape spatial_sizes(const Tensor& x) { return {x.shape().begin() + 2, x.shape().end()}; }
// Refuses windows that do not fit even then.
Tensor padded_for(const Tensor& x, const std::vector<Window>& windows, const Term& filler);

}  // namespace assay
