// Relax's convolutions and pools, in any layout.
#include "ops/defs/relax/adapters.h"
#include "ops/defs/window.h"

namespace assay {
namespace {

// An operand with one number for each spatial axis, or one for all.
Shape by_axis(const Call& call, std::string_view name, size_t rank) {
  return call.integers(name).size() == 1 ? Shape(rank, call.integer(name)) : call.integers(name, rank, 0);
}

// TVM lists all the margins before, and then all those after. MIL has a pair for each axis.
Shape margins_of(const Call& call, size_t rank) {
  const Shape given =
      call.integers("padding").size() == 2 * rank ? call.integers("padding") : by_axis(call, "padding", rank);
  Shape margins;
  for (size_t i = 0; i < rank; ++i) margins.insert(margins.end(), {given[i], given[given.size() - rank + i]});
  return margins;
}

Tensor channels_first(const Call& call, size_t rank) {
  return relaid(call.tensor("x"), call.text("layout"), with_space("NC", rank));
}

Tensor laid_out(const Call& call, const Tensor& result, size_t rank) {
  return relaid(result, with_space("NC", rank), call.text(call.has("out_layout") ? "out_layout" : "layout"));
}

Value convolution(const Call& call, size_t rank, bool is_transposed) {
  const Tensor x = channels_first(call, rank);
  const Tensor weight =
      relaid(call.tensor("weight"), call.text("kernel_layout"), with_space(is_transposed ? "IO" : "OI", rank));
  const Shape strides = by_axis(call, "strides", rank);
  const Shape dilations = by_axis(call, "dilation", rank);
  const Shape margins = margins_of(call, rank);
  Shape shape = {x.size(0), element_count({weight.size(1), call.integer("groups")})};
  for (size_t i = 0; i < rank && is_transposed; ++i) {
    shape.push_back(element_count({x.shape()[2 + i] - 1, strides[i]}) +
                    element_count({weight.shape()[2 + i] - 1, dilations[i]}) + 1 +
                    element_count({by_axis(call, "output_padding", rank)[i]}) - element_count({margins[2 * i]}) -
                    element_count({margins[2 * i + 1]}));
  }
  const Tensor result = delegated(call, is_transposed ? "conv_transpose" : "conv",
                                  {{"x", x},
                                   {"weight", weight},
                                   {"strides", ShapeValue{strides}},
                                   {"dilations", ShapeValue{dilations}},
                                   {"pad_type", std::string("custom")},
                                   {"pad", ShapeValue{margins}},
                                   {"groups", call.value("groups")},
                                   {"output_shape", ShapeValue{shape}},
                                   {"out_dtype", call.value("out_dtype")}});
  return laid_out(call, result, rank);
}

// A printed call always has `out_layout`, and lacks the flag only if it is from before 2024, when the padding counted.
// In one that was written by hand, the flag has the default of TVM's Python function.
bool counts_padding(const Call& call, size_t rank) {
  return call.has("count_include_pad") ? call.flag("count_include_pad") : call.has("out_layout") || rank != 2;
}

// Integers are pooled as reals, and truncated.
Value pool(const Call& call, size_t rank, const std::string& kind) {
  const Tensor x = channels_first(call, rank);
  const Tensor result = delegated(call, kind,
                                  {{"x", is_float(x.dtype()) ? x : call.term(x).as(DType::F64).tensor()},
                                   {"kernel_sizes", ShapeValue{by_axis(call, "pool_size", rank)}},
                                   {"strides", ShapeValue{by_axis(call, "strides", rank)}},
                                   {"dilations", ShapeValue{by_axis(call, "dilation", rank)}},
                                   {"pad_type", std::string("custom")},
                                   {"pad", ShapeValue{margins_of(call, rank)}},
                                   {"ceil_mode", call.value("ceil_mode")},
                                   {"exclude_padding_from_average", int64_t{!counts_padding(call, rank)}}});
  return laid_out(call, is_float(x.dtype()) ? result : call.term(result).as(x.dtype()).tensor(), rank);
}

// Result i covers [floor(i * from / to), ceil((i + 1) * from / to)).
Value adaptive_pool(const Call& call, size_t rank) {
  Tensor x = channels_first(call, rank);
  const Shape sizes = call.has("size") ? by_axis(call, "size", rank) : spatial_sizes(x);
  for (size_t axis = x.rank(); axis-- > 2;) {
    const int64_t from = x.shape()[axis];
    const int64_t to = sizes[axis - 2];
    if (element_count({from, to}) == 0) throw bad_input("cannot pool {} elements into {}", from, to);
    Shape along(x.rank() - axis + 1, 1);
    along[0] = to;
    along[1] = std::min(from, ceil_div(from, to) + (from % to == 0 ? 0 : 1));
    const auto bound = [&](const Term& cell, int64_t bias) {
      return Term::apply(ScalarOp::FloorDiv, {cell * static_cast<double>(from) + static_cast<double>(bias),
                                              cell.like(static_cast<double>(to))});
    };
    const Term cell = Term::position(along, 0, call.precision());
    const Term place = bound(cell, 0) + Term::position(along, 1, call.precision());
    const Term end = bound(cell + 1, to - 1);
    const Term elements = take_along(with_axis(x, axis), axis + 1, minimum(place, end - 1)).as(DType::F64);
    const Term sums = select(less(place, end), elements, elements.like(0)).reduce(ScalarOp::Add, {axis + 1});
    x = without_axes((sums / (end - bound(cell, 0)).as(DType::F64)).tensor(), {axis + 1});
  }
  return laid_out(call, call.term(x).as(call.tensor("x").dtype()).tensor(), rank);
}

// One entry for 1, 2 and 3 spatial axes. In `spelling`, {0} is their number and {1} their letters.
Op for_each_rank(std::string_view spelling, std::string meaning, std::function<Value(const Call&, size_t rank)> run,
                 int traits = 0) {
  Op op{.meaning = std::move(meaning), .traits = traits};
  for (size_t rank = 1; rank <= 3; ++rank)
    op.spellings.push_back("relax nn." + fmt::format(fmt::runtime(spelling), rank, with_space("", rank)));
  op.run = [run = std::move(run)](const Call& call) {
    const std::string& name = call.node().callee;
    return run(call, name[name.find_first_of("123")] - '0');
  };
  return op;
}

}  // namespace

std::vector<Op> relax_window_ops() {
  const std::string pool_operands =
      "{0}d(data:x, pool_size=1, strides=1, padding=0, dilation=1, ceil_mode=false, count_include_pad?, "
      "layout='NC{1}', out_layout?)";
  return {
      for_each_rank(
          "conv{0}d(data:x, weight, strides=1, padding=0, dilation=1, groups=1, data_layout:layout='NC{1}', "
          "kernel_layout='OI{1}', out_layout?, out_dtype?)",
          "MIL's conv", [](const Call& call, size_t rank) { return convolution(call, rank, false); }, Op::kSums),
      for_each_rank(
          "conv{0}d_transpose(data:x, weight, strides=1, padding=0, output_padding=0, dilation=1, groups=1, "
          "data_layout:layout='NC{1}', kernel_layout='IO{1}', out_layout?, out_dtype?)",
          "MIL's conv_transpose", [](const Call& call, size_t rank) { return convolution(call, rank, true); },
          Op::kSums),
      for_each_rank("max_pool" + pool_operands, "MIL's max_pool",
                    [](const Call& call, size_t rank) { return pool(call, rank, "max_pool"); }),
      for_each_rank("avg_pool" + pool_operands, "MIL's avg_pool",
                    [](const Call& call, size_t rank) { return pool(call, rank, "avg_pool"); }),
      for_each_rank("adaptive_avg_pool{0}d(data:x, output_size:size?, layout='NC{1}', out_layout?)",
                    "The means of a given number of nearly equal windows", adaptive_pool),
  };
}

}  // namespace assay
