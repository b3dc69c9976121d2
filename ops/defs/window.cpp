// Ops that slide a window over the spatial axes of x, which is [batch, channels, spatial...].
#include "ops/defs/families.h"
#include "ops/engine/product.h"

namespace assay {
namespace {

struct Window {
  int64_t size, stride, dilation, before, after;

  int64_t reach() const { return (size - 1) * dilation + 1; }
  int64_t places(int64_t extent) const { return (extent + before + after - reach()) / stride + 1; }
};

std::vector<Window> windows_of(const Call& call, const Tensor& x, const Shape& sizes) {
  const auto strides = call.integers("strides", sizes.size(), 1);
  const auto dilations = call.integers("dilations", sizes.size(), 1);
  const std::string& pad_type = call.text("pad_type");
  std::vector<Window> windows;
  for (size_t i = 0; i < sizes.size(); ++i) {
    Window window{sizes[i], strides[i], dilations[i], 0, 0};
    const int64_t extent = x.shape()[2 + i];
    if (std::min({window.size, window.stride, window.dilation}) < 1)
      throw bad_input("window sizes, strides and dilations must be positive");
    element_count({window.size, window.stride, window.dilation});
    if (pad_type == "custom") {
      const auto pad = call.integers("pad", 2 * sizes.size(), 0);
      window.before = pad[2 * i];
      window.after = pad[2 * i + 1];
      element_count({window.before, window.after});
    } else if (pad_type == "same" || pad_type == "same_lower") {
      const int64_t total =
          std::max<int64_t>(0, (ceil_div(extent, window.stride) - 1) * window.stride + window.reach() - extent);
      window.before = pad_type == "same" ? total / 2 : total - total / 2;
      window.after = total - window.before;
    } else if (pad_type != "valid") {
      throw bad_input("`pad_type` must be valid, custom, same or same_lower, not \"{}\"", pad_type);
    }
    if (extent + window.before + window.after < window.reach()) {
      throw bad_input("a window of {} does not fit in axis {}, of extent {}", window.reach(), 2 + i, extent);
    }
    windows.push_back(window);
  }
  return windows;
}

Tensor padded(const Call& call, const Tensor& x, const std::vector<Window>& windows, double filler) {
  TensorType type = x.type();
  for (size_t i = 0; i < windows.size(); ++i) type.shape[2 + i] += windows[i].before + windows[i].after;
  if (type == x.type()) return x;
  return call.defer(type, [=, inside = Term::fusing(x, call.precision())](Tensor out) {
    inside.like(filler).store(out);
    for (size_t i = 0; i < windows.size(); ++i) out = out.sliced(2 + i, windows[i].before, x.shape()[2 + i]);
    inside.store(out);
  });
}

Value conv(const Call& call) {
  const Tensor& given = call.tensor("x");
  const Tensor& weight = call.tensor("weight");
  const int64_t groups = call.integer("groups");
  if (given.rank() < 3 || weight.rank() != given.rank() || groups < 1 || given.size(1) % groups != 0 ||
      weight.size(0) % groups != 0 || weight.size(1) != given.size(1) / groups) {
    throw bad_input("cannot convolve {} with weights {} in {} groups", to_string(given.shape()),
                    to_string(weight.shape()), groups);
  }
  const std::vector<Window> windows = windows_of(call, given, Shape(weight.shape().begin() + 2, weight.shape().end()));
  const Tensor x = padded(call, given, windows, 0);
  const int64_t outputs = weight.size(0) / groups;
  const int64_t inputs = weight.size(1);
  note_product(given, weight, static_cast<double>(weight.count()) / static_cast<double>(weight.size(0)));

  // The box is [batch, group, output, places...] for the result, then [input, window...] for the sum.
  Shape box;
  Strides x_strides;
  Strides weight_strides;
  const auto add_axis = [&](int64_t extent, int64_t in_x, int64_t in_weight) {
    box.push_back(extent);
    x_strides.push_back(in_x);
    weight_strides.push_back(in_weight);
  };
  add_axis(x.size(0), x.strides()[0], 0);
  add_axis(groups, x.strides()[1] * inputs, weight.strides()[0] * outputs);
  add_axis(outputs, 0, weight.strides()[0]);
  Shape result = {x.size(0), weight.size(0)};
  for (size_t i = 0; i < windows.size(); ++i) {
    result.push_back(windows[i].places(given.shape()[2 + i]));
    add_axis(result.back(), x.strides()[2 + i] * windows[i].stride, 0);
  }
  add_axis(inputs, x.strides()[1], weight.strides()[1]);
  for (size_t i = 0; i < windows.size(); ++i) {
    add_axis(windows[i].size, x.strides()[2 + i] * windows[i].dilation, weight.strides()[2 + i]);
  }

  Tensor bias = bias_of(call, weight.size(0));
  Shape by_channel = {groups, outputs};
  by_channel.resize(2 + windows.size(), 1);
  if (bias) bias = reshaped(bias, by_channel);
  return reshaped(sum_of_products(weight.view(box, weight_strides, weight.offset()), x.view(box, x_strides, x.offset()),
                                  1 + windows.size(), bias, x.dtype(), call.precision()),
                  result);
}

std::vector<TensorType> conv_types(const Call& call, std::string_view name, const Clue& clue) {
  if (name != "bias" || !call.has("weight")) return {};
  const Tensor& weight = call.tensor("weight");
  return {{clue.dtype.value_or(weight.dtype()), {weight.size(0)}}};
}

}  // namespace

std::vector<Op> window_ops() {
  std::vector<Op> ops = {
      {{"mil conv(x, weight, bias?, strides?, pad_type='valid', pad?, dilations?, groups=1)"},
       "Cross-correlation over any number of spatial axes, in groups of channels",
       conv,
       0,
       conv_types},
  };
  return with_trait(Op::kSums, std::move(ops));
}

}  // namespace assay
