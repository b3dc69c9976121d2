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
  const Tensor& x = call.tensor("x");
  Shape shape = x.shape();
  for (const size_t axis : call.axes("axes", x.rank() + call.integers("axes").size())) {
    shape.insert(shape.begin() + static_cast<int64_t>(axis), 1);
  }
  return reshaped(x, shape);
}

Value squeeze(const Call& call) {
  const Tensor& x = call.tensor("x");
  const std::vector<size_t> axes = call.axes("axes", x.rank());
  Shape shape;
  for (size_t axis = 0; axis < x.rank(); ++axis) {
    if (x.shape()[axis] != 1 || !std::ranges::binary_search(axes, axis)) shape.push_back(x.shape()[axis]);
  }
  return reshaped(x, shape);
}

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

Value repeat(const Call& call) {
  const Tensor x = call.has("axis") ? call.tensor("x") : reshaped(call.tensor("x"), {call.tensor("x").count()});
  const auto axis = static_cast<int64_t>(normalize_axis(call.has("axis") ? call.integer("axis") : 0, x.rank()));
  Shape shape = x.shape();
  Strides strides = x.strides();
  shape.insert(shape.begin() + axis + 1, call.integer("repeats"));
  strides.insert(strides.begin() + axis + 1, 0);
  element_count(shape);
  const Tensor spread = x.view(shape, strides, x.offset());
  shape[axis] *= shape[axis + 1];
  shape.erase(shape.begin() + axis + 1);
  return reshaped(spread, shape);
}

}  // namespace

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
      {{"relax full(shape, fill_value:value, dtype?)"},
       "A tensor of one value",
       [](const Call& call) {
         const Term value = call.term("value");
         return value.as(call.dtype("dtype", value.dtype())).broadcast_to(call.integers("shape")).tensor();
       }},
  };
}

}  // namespace assay
