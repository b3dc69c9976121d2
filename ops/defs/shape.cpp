// Ops that rearrange elements. Most give views.
#include <algorithm>

#include "ops/defs/families.h"

namespace assay {
namespace {

Value reshape(const Call& call) {
  const Tensor& x = call.tensor("x");
  Shape shape = call.integers("shape");
  // A 0 copies a size. MIL aligns the shapes at the right (before ios17 their ranks are equal), Relax at the left.
  const bool is_mil = call.node().opset != 0;
  const int64_t shift = is_mil ? std::ssize(x.shape()) - std::ssize(shape) : 0;
  for (int64_t axis = 0; axis < std::ssize(shape) && !call.value("shape").get<ShapeValue>(); ++axis) {
    if (shape[axis] != 0 || x.count() == 0) continue;
    if (shift != 0 && call.node().opset < 17) throw bad_input("before ios17, a 0 in `shape` needs the rank of x");
    shape[axis] = axis + shift < 0 ? 1 : x.size(axis + shift);
  }
  if (const auto open = std::ranges::find(shape, -1); open != shape.end()) {
    const Shape asked = shape;
    *open = 1;
    const int64_t known = std::ranges::count(shape, -1) > 0 ? 0 : element_count(shape);
    if (known == 0 || x.count() % known != 0)
      throw bad_input("cannot reshape {} to {}", to_string(x.shape()), to_string(asked));
    *open = x.count() / known;
  }
  return reshaped(x, shape);
}

Value transpose(const Call& call) {
  const Tensor& x = call.tensor("x");
  std::vector<size_t> order = call.axes("perm", x.rank());
  if (order.size() != x.rank()) throw bad_input("the permutation must name all {} axes", x.rank());
  std::ranges::reverse(order);
  if (call.has("perm")) {
    std::ranges::transform(call.integers("perm"), order.begin(),
                           [&](int64_t axis) { return normalize_axis(axis, x.rank()); });
  }
  return x.permuted(order);
}

Value expand_dims(const Call& call) {
  Tensor x = call.tensor("x");
  for (const size_t axis : call.axes("axes", x.rank() + call.integers("axes").size())) x = with_axis(x, axis);
  return x;
}

Value squeeze(const Call& call) { return without_axes(call.tensor("x"), call.axes("axes", call.tensor("x").rank())); }

Value concat(const Call& call) {
  std::vector<Tensor> parts = call.tensors("values");
  for (Tensor& part : parts) {
    if (!call.has("axis") || part.rank() == 0) part = reshaped(part, {part.count()});
  }
  const size_t axis = normalize_axis(call.has("axis") ? call.integer("axis") : 0, parts[0].rank());
  return concatenate(parts, axis, call.has("interleave") && call.flag("interleave"), call.precision());
}

// A lost part has the other parts' sizes, but for the one on the axis.
std::vector<TensorType> concat_types(const Call& call, std::string_view name, const Clue& clue) {
  const auto* parts = call.value(name).tuple();
  if (name != "values" || !parts || !clue.most_bytes) return {};
  const auto known = std::ranges::find_if(*parts, [](const Value& part) { return part.get<Tensor>() != nullptr; });
  if (known == parts->end()) return {};
  TensorType type = known->get<Tensor>()->type();
  int64_t& size = type.shape[normalize_axis(call.integer("axis"), type.shape.size())];
  size = 1;
  const int64_t slice = std::max<int64_t>(bytes_for(type.dtype, element_count(type.shape)), 1);
  std::vector<TensorType> types;
  for (size = ceil_div(clue.least_bytes, slice); size * slice <= *clue.most_bytes; ++size) types.push_back(type);
  return types;
}

Value flatten2d(const Call& call) {
  const Tensor& x = call.tensor("x");
  const int64_t axis = call.integer("axis");
  const auto cut =
      x.shape().begin() + (axis == std::ssize(x.shape()) ? axis : static_cast<int64_t>(normalize_axis(axis, x.rank())));
  return reshaped(x, {element_count(Shape(x.shape().begin(), cut)), element_count(Shape(cut, x.shape().end()))});
}

Value reshape_like(const Call& call) {
  const std::vector<Tensor> models = call.tensors("ref_tensors");
  const auto begins = call.integers("begins", models.size(), 0);
  const auto ends = call.integers("ends", models.size(), 0);
  const auto to_the_end = call.integers("end_masks", models.size(), 0);
  Shape shape;
  for (size_t i = 0; i < models.size(); ++i) {
    const int64_t rank = std::ssize(models[i].shape());
    const auto place = [&](int64_t axis) { return std::clamp<int64_t>(axis < 0 ? axis + rank : axis, 0, rank); };
    for (int64_t axis = place(begins[i]); axis < (to_the_end[i] != 0 ? rank : place(ends[i])); ++axis)
      shape.push_back(models[i].size(axis));
  }
  return reshaped(call.tensor("x"), shape);
}

// Each axis several times over: as a whole, or slice by slice.
Tensor repeated(const Tensor& x, const std::vector<int64_t>& times, bool by_slice) {
  Shape spread;
  Strides strides;
  Shape result;
  for (size_t axis = 0; axis < x.rank(); ++axis) {
    const int64_t size = x.shape()[axis];
    spread.insert(spread.end(), {by_slice ? size : times[axis], by_slice ? times[axis] : size});
    strides.insert(strides.end(), {by_slice ? x.strides()[axis] : 0, by_slice ? 0 : x.strides()[axis]});
    result.push_back(element_count({size, times[axis]}));
  }
  return reshaped(x.view(spread, strides, x.offset()), result);
}

Value repeat(const Call& call) {
  const Tensor x = call.has("axis") ? call.tensor("x") : reshaped(call.tensor("x"), {call.tensor("x").count()});
  std::vector<int64_t> times(x.rank(), 1);
  times[call.has("axis") ? axis_of(call, x.rank()) : 0] = call.integer("repeats");
  return repeated(x, times, true);
}

// As in NumPy, the shorter of the shape and the repeats gets leading ones.
Value tile(const Call& call) {
  std::vector<int64_t> times = call.integers("reps");
  Tensor x = call.tensor("x");
  while (x.rank() < times.size()) x = with_axis(x, 0);
  times.insert(times.begin(), x.rank() - times.size(), 1);
  return repeated(x, times, false);
}

}  // namespace

Tensor split_axis(const Tensor& x, size_t axis, const Shape& sizes) {
  Shape shape = x.shape();
  shape.insert(shape.erase(shape.begin() + static_cast<int64_t>(axis)), sizes.begin(), sizes.end());
  return reshaped(x, shape);
}

Tensor without_axes(const Tensor& x, const Axes& axes) {
  Shape shape;
  for (size_t axis = 0; axis < x.rank(); ++axis) {
    if (x.shape()[axis] != 1 || !std::ranges::binary_search(axes, axis)) shape.push_back(x.shape()[axis]);
  }
  return reshaped(x, shape);
}

Tensor with_axis(const Tensor& x, size_t axis) {
  Shape shape = x.shape();
  shape.insert(shape.begin() + static_cast<int64_t>(axis), 1);
  return reshaped(x, shape);
}

Tensor stack(std::vector<Tensor> parts, size_t axis, Precision precision) {
  for (Tensor& part : parts) part = with_axis(part, std::min(axis, part.rank()));
  return concatenate(parts, axis, false, precision);
}

Tensor concatenate(const std::vector<Tensor>& parts, size_t axis, bool interleave, Precision precision) {
  TensorType type = parts[0].type();
  int64_t total = 0;
  for (const Tensor& part : parts) {
    if (part.rank() == type.shape.size() && !interleave) type.shape[axis] = part.shape()[axis];
    if (part.type() != type) {
      throw bad_input("cannot join {} and {} on axis {}", to_string(parts[0].type()), to_string(part.type()), axis);
    }
    total += part.shape()[axis];
  }
  type.shape[axis] = total;
  return Tensor::defer(type, precision, [=](const Tensor& out) {
    int64_t first = 0;
    for (const Tensor& part : parts) {
      const int64_t size = part.shape()[axis];
      Term::fusing(part, precision).store(out.sliced(axis, first, size, interleave ? std::ssize(parts) : 1));
      first += interleave ? 1 : size;
    }
  });
}

std::vector<Op> shape_ops() {
  return {
      {{"mil identity(x)"}, "x itself", [](const Call& call) { return call.value("x"); }, Op::kCarries},
      {{"mil reshape(x, shape)", "relax reshape(x, shape)"},
       "The elements in row-major order under a new shape, where -1 is the rest and 0 copies a size",
       reshape,
       Op::kCarries},
      {{"mil transpose(x, perm)", "relax permute_dims(x, axes:perm?)"},
       "The axes in another order",
       transpose,
       Op::kCarries},
      {{"mil expand_dims(x, axes)", "relax expand_dims(x, axis:axes)"},
       "Inserts axes of size 1",
       expand_dims,
       Op::kCarries},
      {{"mil squeeze(x, axes?)", "relax squeeze(x, axis:axes?)"}, "Drops axes of size 1", squeeze, Op::kCarries},
      {{"mil concat(values, axis, interleave=false)", "relax concat(tensors:values, axis=0)"},
       "Joins tensors along an axis, one after another or a slice of each in turn",
       concat,
       Op::kCarries,
       concat_types},
      {{"relax repeat(data:x, repeats, axis?)"},
       "Each slice along an axis several times in a row",
       repeat,
       Op::kCarries},
      {{"relax broadcast_to(x, shape)"},
       "x repeated along its axes of size 1",
       [](const Call& call) { return call.tensor("x").broadcast_to(call.integers("shape")); },
       Op::kCarries},
      {{"mil tile(x, reps)", "relax tile(data:x, repeats:reps)"},
       "x several times over along each axis",
       tile,
       Op::kCarries},
      {{"mil stack(values, axis)", "relax stack(tensors:values, axis=0)"},
       "Joins tensors along a new axis",
       [](const Call& call) {
         const std::vector<Tensor> parts = call.tensors("values");
         return stack(parts, axis_of(call, parts[0].rank() + 1), call.precision());
       },
       Op::kCarries},
      {{"mil flatten2d(x, axis=1)", "relax nn.batch_flatten(data:x, axis=1)"},
       "A matrix whose columns are the axes from `axis` on",
       flatten2d,
       Op::kCarries},
      {{"mil reshape_like(x, ref_tensors, begins, ends, end_masks)"},
       "reshape to a run of each reference tensor's sizes",
       reshape_like,
       Op::kCarries},
  };
}

}  // namespace assay
