// What the call that creates a paged KV cache says. Its signature has changed often, and so tells its release.
#pragma once

#include "ops/runtime/host.h"

namespace assay {

struct Rotary {
  enum class Mode : uint8_t { None, BeforeStoring, InsideAttention };

  Mode mode = Mode::None;
  // The dump's own kernel, which splits q, k and v and rotates the first two: every variant of rotation lives there.
  Host::Launcher kernel;
  Tensor factors;  // the kernel's last argument, where it takes a tensor
  // With no kernel: the first `width` elements are rotated in two halves, by position * scale / theta^(2i / width).
  int64_t width = 0;
  double scale = 1;
  double theta = 0;
};

struct PagedSettings {
  int64_t layers = 0;
  int64_t query_heads = 0;
  int64_t kv_heads = 0;
  int64_t key_size = 0;
  int64_t value_size = 0;
  bool divides_scale = false;  // up to v0.19, the scale of a call is divided by sqrt(key_size)
  bool supports_windows = false;
  std::vector<bool> slides;  // by layer
  int64_t window = 1024;     // of those layers
  bool states_window = false;
  Rotary rotary;
};

PagedSettings read_paged_settings(const Call& call);
// Likewise, for the placeholder that MLC-LLM replaces in its first pass.
PagedSettings read_generic_settings(const Call& call);

// q, k and v out of (tokens, heads of all three, size), with q and k rotated for `positions`.
std::vector<Tensor> split_and_rotate(const PagedSettings& settings, const Tensor& qkv, const Tensor& positions,
                                     const Context& context);
// `x` is (tokens, heads, size).
Tensor rotated(const Rotary& rotary, const Tensor& x, const Tensor& positions, Precision precision);

}  // namespace assay
