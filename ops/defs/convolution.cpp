// Convolutions. Each result starts from its bias and adds its products by input channel, then by window position.
#include <numeric>

#include "ops/defs/window.h"
#include "ops/engine/product.h"

namespace assay {
namespace {

// `x` has its padding already, `weight` is [groups, outputs, inputs, window...], and `bias` is by channel or null.
Tensor correlate(const Tensor& x, const Tensor& weight, const Tensor& bias, const std::vector<Window>& windows,
                 const Shape& places, DType dtype, Precision precision) {
  const int64_t groups = weight.size(0);
  const int64_t outputs = weight.size(1);
  const int64_t inputs = weight.size(2);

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
  add_axis(groups, x.strides()[1] * inputs, weight.strides()[0]);
  add_axis(outputs, 0, weight.strides()[1]);
  for (size_t i = 0; i < windows.size(); ++i) add_axis(places[i], x.strides()[2 + i] * windows[i].stride, 0);
  add_axis(inputs, x.strides()[1], weight.strides()[2]);
  for (size_t i = 0; i < windows.size(); ++i)
    add_axis(windows[i].size, x.strides()[2 + i] * windows[i].dilation, weight.strides()[3 + i]);

  Shape by_channel = {groups, outputs};
  by_channel.resize(2 + windows.size(), 1);
  Shape result = {x.size(0), groups * outputs};
  result.insert(result.end(), places.begin(), places.end());
  return reshaped(sum_of_products(weight.view(box, weight_strides, weight.offset()), x.view(box, x_strides, x.offset()),
                                  1 + windows.size(), bias ? reshaped(bias, by_channel) : bias, dtype, precision),
                  result);
}

// The weight as [groups, its first axis within a group, ...]. `inputs_axis` is the one that meets the channels of x.
Tensor grouped(const Call& call, const Tensor& x, const Tensor& weight, size_t inputs_axis) {
  const int64_t groups = call.integer("groups");
  if (x.rank() < 3 || weight.rank() != x.rank() || groups < 1 || x.size(1) % groups != 0 ||
      weight.size(0) % groups != 0 || weight.shape()[inputs_axis] != x.size(1) / (inputs_axis == 0 ? 1 : groups)) {
    throw bad_input("cannot convolve {} with weights {} in {} groups", to_string(x.shape()), to_string(weight.shape()),
                    groups);
  }
  return split_axis(weight, 0, {groups, weight.size(0) / groups});
}

// Windows read each element many times, so narrow floats are widened once, on the way into the padding.
Tensor for_windows(const Tensor& x, const Tensor& weight, Precision precision) {
  const bool is_narrow = is_float(x.dtype()) && bits_of(held_as(x.dtype(), precision)) < 32;
  return is_narrow && element_count(spatial_sizes(weight)) > 1 ? Term::fusing(x, precision).as(DType::F32).tensor() : x;
}

Tensor convolve(const Call& call, const Tensor& x, const Tensor& weight) {
  const Tensor by_group = grouped(call, x, weight, 1);
  const std::vector<Window> windows = windows_of(call, spatial_sizes(x), spatial_sizes(weight));
  note_product(x, weight, static_cast<double>(weight.count()) / static_cast<double>(weight.size(0)));
  Shape places;
  for (size_t i = 0; i < windows.size(); ++i) places.push_back(windows[i].places(x.shape()[2 + i]));
  const Tensor wide = for_windows(x, weight, call.precision());
  return correlate(padded_for(wide, windows, call.term(wide).like(0)).declared_as(x.dtype()), by_group,
                   bias_of(call, weight.size(0)), windows, places, call.dtype("out_dtype", x.dtype()),
                   call.precision());
}

Value conv_quantized(const Call& call) {
  choice_of(call, "quantization_type", {"linear"});  // the op has no operand for the table that "lut" would need
  const Tensor& codes = call.tensor("weight");
  const auto by_output = [&](std::string_view name) {
    const Tensor& given = call.tensor(name);
    return call
        .term(given.count() == 1 ? reshaped(given, {})
                                 : spread_along(call, name, codes.shape(), {normalize_axis(0, codes.rank())}))
        .as(DType::F64);
  };
  const Term weight = call.term(codes).as(DType::F64) * by_output("quant_scale") + by_output("quant_bias");
  return convolve(call, call.tensor("x"), weight.as(DType::F32).tensor());
}

// Result i of a transposed convolution takes x[j] * weight[k] wherever j * stride + k * dilation = i + before.
// Results that are `stride` apart use the same ks, so each such phase is an ordinary convolution.
struct Phase {
  int64_t first_tap = 0;
  int64_t tap_step = 1;
  int64_t first_input = 0;  // that the first tap reads for the first result
  int64_t results = 0;
  Window window;

  Phase(const Window& whole, int64_t extent, int64_t phase)
      : tap_step(whole.stride / std::gcd(whole.stride, whole.dilation)),
        results(ceil_div(extent - phase, whole.stride)) {
    while (first_tap < whole.size && (phase + whole.before - first_tap * whole.dilation) % whole.stride != 0)
      ++first_tap;
    window = {.size = ceil_div(whole.size - first_tap, tap_step),
              .dilation = -whole.dilation * tap_step / whole.stride};
    if (window.size > 0) first_input = (phase + whole.before - first_tap * whole.dilation) / whole.stride;
  }
};

// `weight` is [groups, outputs, inputs, window...], and the windows' padding crops the result.
Tensor convolve_transposed(const Tensor& x, const Tensor& weight, const Tensor& bias,
                           const std::vector<Window>& windows, const TensorType& type, Precision precision) {
  std::vector<int64_t> margins;
  Shape phases;
  for (size_t i = 0; i < windows.size(); ++i) {
    const Window& window = windows[i];
    const int64_t last_input = (type.shape[2 + i] + window.before) / window.stride;
    margins.insert(margins.end(),
                   {window.reach() / window.stride + 1, std::max<int64_t>(0, last_input + 1 - x.shape()[2 + i])});
    phases.push_back(std::min(window.stride, type.shape[2 + i]));
  }
  const Tensor whole = padded(x, margins, Term(x, precision).like(0));
  return Tensor::defer(type, precision, [=](const Tensor& out) {
    const Strides steps = row_major_strides(phases);
    for (int64_t number = 0; number < element_count(phases); ++number) {
      Tensor inputs = whole;
      Tensor taps = weight;
      Tensor results = out;
      std::vector<Window> parts;
      for (size_t i = 0; i < windows.size(); ++i) {
        const int64_t offset = number / steps[i] % phases[i];
        const Phase phase(windows[i], type.shape[2 + i], offset);
        const int64_t start = margins[2 * i] + phase.first_input;
        inputs = inputs.sliced(2 + i, start, whole.shape()[2 + i] - start);
        taps = taps.sliced(3 + i, phase.first_tap, phase.window.size, phase.tap_step);
        results = results.sliced(2 + i, offset, phase.results, windows[i].stride);
        parts.push_back(phase.window);
      }
      Term(correlate(inputs, taps, bias, parts, spatial_sizes(results), type.dtype, precision), precision)
          .store(results);
    }
  });
}

Value conv_transpose(const Call& call) {
  const Tensor& x = call.tensor("x");
  const Tensor& given = call.tensor("weight");
  const Tensor by_input = grouped(call, x, given, 0);
  Axes order(by_input.rank());
  std::iota(order.begin(), order.end(), 0);
  std::swap(order[1], order[2]);

  // The padding is that of the convolution which takes the result back to x.
  const auto strides = call.integers("strides", x.rank() - 2, 1);
  Shape shape = {x.size(0), by_input.size(0) * given.size(1)};
  for (size_t i = 0; i < strides.size(); ++i) shape.push_back(element_count({x.shape()[2 + i], strides[i]}));
  if (call.has("output_shape")) {
    const Shape asked = call.integers("output_shape", x.rank(), 0);
    if (!std::equal(shape.begin(), shape.begin() + 2, asked.begin()))
      throw bad_input("`output_shape` must start with the batch and the channels, {} and {}", shape[0], shape[1]);
    shape = asked;
  }
  const std::vector<Window> windows = windows_of(call, Shape(shape.begin() + 2, shape.end()), spatial_sizes(given));
  for (size_t i = 0; i < windows.size() && !call.has("output_shape") && padding_of(call) < Padding::Same; ++i)
    shape[2 + i] += windows[i].reach() - windows[i].stride - windows[i].before - windows[i].after;

  note_product(x, given, static_cast<double>(given.count()) / static_cast<double>(shape[1] * element_count(strides)));
  return convolve_transposed(for_windows(x, given, call.precision()), by_input.permuted(order), bias_of(call, shape[1]),
                             windows, {call.dtype("out_dtype", x.dtype()), shape}, call.precision());
}

std::vector<TensorType> conv_types(const Call& call, std::string_view name, const Clue& clue) {
  if (name != "bias" || !call.has("weight")) return {};
  const Tensor& weight = call.tensor("weight");
  return {{clue.dtype.value_or(weight.dtype()), {weight.size(0)}}};
}

}  // namespace

std::vector<Op> convolution_ops() {
  std::vector<Op> ops = {
      {{"mil conv(x, weight, bias?, strides?, pad_type='valid', pad?, dilations?, groups=1)"},
       "Cross-correlation over any number of spatial axes, in groups of channels",
       [](const Call& call) { return convolve(call, call.tensor("x"), call.tensor("weight")); },
       0,
       conv_types},
      {{"mil conv_quantized(x, weight, bias?, quantization_type, nbits?, quant_scale, quant_bias, strides?, "
        "pad_type='valid', pad?, dilations?, groups=1)"},
       "conv with weight * quant_scale + quant_bias",
       conv_quantized},
      {{"mil conv_transpose(x, weight, bias?, pad?, output_shape?, pad_type='valid', strides?, dilations?, groups=1)"},
       "The transpose of conv: each element adds a scaled window to the result, and the padding crops it",
       conv_transpose},
  };
  return with_trait(Op::kSums, std::move(ops));
}

}  // namespace assay
