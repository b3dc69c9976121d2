#include "ops/defs/window.h"

namespace assay {

Padding padding_of(const Call& call) {
  return static_cast<Padding>(choice_of(call, "pad_type", {"valid", "custom", "same", "same_lower"}));
}

std::vector<Window> windows_of(const Call& call, const Shape& extents, const Shape& sizes) {
  const auto strides = call.integers("strides", sizes.size(), 1);
  const auto dilations = call.integers("dilations", sizes.size(), 1);
  const Padding padding = padding_of(call);
  std::vector<Window> windows;
  for (size_t i = 0; i < sizes.size(); ++i) {
    Window& window = windows.emplace_back(Window{sizes[i], strides[i], dilations[i]});
    if (std::min({window.size, window.stride, window.dilation}) < 1)
      throw bad_input("window sizes, strides and dilations must be positive");
    element_count({window.size, window.stride, window.dilation});
    if (padding == Padding::Custom) {
      const auto pad = call.integers("pad", 2 * sizes.size(), 0);
      window.before = pad[2 * i];
      window.after = pad[2 * i + 1];
      element_count({window.before, window.after});
    } else if (padding != Padding::Valid) {
      const int64_t total =
          std::max<int64_t>(0, (ceil_div(extents[i], window.stride) - 1) * window.stride + window.reach() - extents[i]);
      window.before = padding == Padding::Same ? total / 2 : total - total / 2;
      window.after = total - window.before;
    }
  }
  return windows;
}

Tensor padded_for(const Tensor& x, const std::vector<Window>& windows, const Term& filler) {
  std::vector<int64_t> margins;
  for (size_t i = 0; i < windows.size(); ++i) {
    if (windows[i].places(x.shape()[2 + i]) < 1)
      throw bad_input("a window of {} does not fit in axis {}, of extent {}", windows[i].reach(), 2 + i,
                      x.shape()[2 + i]);
    margins.insert(margins.end(), {windows[i].before, windows[i].after});
  }
  return padded(x, margins, filler);
}

}  // namespace assay
