// Ops on evenly spaced parts of a tensor. Taking one gives a view.
#include <algorithm>

#include "ops/defs/families.h"

namespace assay {
namespace {

// x[begin:end:step] on one axis, as Python has it.
Tensor python_slice(const Tensor& x, size_t axis, std::optional<int64_t> begin, std::optional<int64_t> end,
                    int64_t step) {
  if (step == 0) throw bad_input("the stride of a slice cannot be 0");
  const int64_t size = x.shape()[axis];
  step = std::clamp(step, -size - 1, size + 1);
  const int64_t lowest = step > 0 ? 0 : -1;
  const int64_t highest = size + lowest;
  const auto place = [&](int64_t index) { return std::clamp(index < 0 ? index + size : index, lowest, highest); };
  const int64_t first = begin ? place(*begin) : step > 0 ? lowest : highest;
  const int64_t last = end ? place(*end) : step > 0 ? highest : lowest;
  const int64_t distance = step > 0 ? last - first : first - last;
  return x.sliced(axis, first, ceil_div(std::max<int64_t>(distance, 0), std::abs(step)), step);
}

Tensor sliced_by_index(const Call& call, Tensor x) {
  const auto by_axis = [&](std::string_view name, int64_t absent = 0) { return call.integers(name, x.rank(), absent); };
  const auto begin = by_axis("begin");
  const auto end = by_axis("end");
  const auto stride = by_axis("stride", 1);
  const auto begin_mask = by_axis("begin_mask");
  const auto end_mask = by_axis("end_mask");
  const auto squeeze_mask = by_axis("squeeze_mask");
  Shape shape;
  for (size_t axis = 0; axis < x.rank(); ++axis) {
    const auto unless = [&](const auto& mask, const auto& at) {
      return mask[axis] ? std::nullopt : std::optional(at[axis]);
    };
    if (squeeze_mask[axis] == 0) {
      x = python_slice(x, axis, unless(begin_mask, begin), unless(end_mask, end), stride[axis]);
      shape.push_back(x.shape()[axis]);
      continue;
    }
    const int64_t size = x.shape()[axis];
    const int64_t index = unless(begin_mask, begin).value_or(0);
    if (index < -size || index >= size) {
      throw fault("index {} is out of bounds: axis {} has extent {}", index, axis, size).caused_by_data();
    }
    x = x.sliced(axis, index < 0 ? index + size : index, 1);
  }
  return x.try_reshape(shape);
}

Value slice_update(const Call& call) {
  const Tensor& x = call.tensor("x");
  const Term update = call.term("update");
  // A view of a row-major tensor of this shape, which says where the update goes.
  const Tensor part = sliced_by_index(call, x.view(x.shape(), row_major_strides(x.shape()), 0));
  if (update.dtype() != x.dtype() || update.shape() != part.shape())
    throw bad_input("the slice is {}, but the update is {}", to_string(part.type()),
                    to_string(call.tensor("update").type()));
  return call.defer(x.type(), [update, part, old = call.term(x)](const Tensor& out) {
    old.store(out);
    update.store(out.view(part.shape(), part.strides(), part.offset()));
  });
}

Value slice_by_size(const Call& call) {
  Tensor x = call.tensor("x");
  const auto begin = call.integers("begin", x.rank(), 0);
  const auto sizes = call.integers("size", x.rank(), 0);
  for (size_t axis = 0; axis < x.rank(); ++axis) {
    const int64_t extent = x.shape()[axis];
    const int64_t first = begin[axis] < 0 ? begin[axis] + extent : begin[axis];
    const int64_t size = sizes[axis] == -1 && first >= 0 ? extent - first : sizes[axis];
    if (first < 0 || size < 0 || size > extent - first) {
      throw fault("{} elements from index {} are out of bounds: axis {} has extent {}", sizes[axis], begin[axis], axis,
                  extent)
          .caused_by_data();
    }
    x = x.sliced(axis, first, size);
  }
  return x;
}

Value strided_slice(const Call& call) {
  Tensor x = call.tensor("x");
  const auto axes = call.integers("axes");
  const auto begin = call.integers("begin", axes.size(), 0);
  const auto end = call.integers("end", axes.size(), 0);
  const auto strides = call.integers("strides", axes.size(), 1);
  for (size_t i = 0; i < axes.size(); ++i)
    x = python_slice(x, normalize_axis(axes[i], x.rank()), begin[i], end[i], strides[i]);
  return x;
}

Value split_at(const Call& call) {
  const Tensor& x = call.tensor("x");
  const size_t axis = normalize_axis(call.integer("axis"), x.rank());
  const int64_t extent = x.shape()[axis];
  std::vector<int64_t> cuts;
  if (const auto* sections = call.value("at").get<int64_t>()) {
    if (*sections < 1 || *sections > std::max<int64_t>(extent, 1))
      throw bad_input("cannot split {} into {} sections", extent, *sections);
    for (int64_t i = 1; i < *sections; ++i) cuts.push_back(i * ceil_div(extent, *sections));
  } else {
    cuts = call.integers("at");
  }
  cuts.push_back(extent);
  Value::Tuple parts;
  for (size_t i = 0; i < cuts.size(); ++i)
    parts.emplace_back(python_slice(x, axis, i == 0 ? 0 : cuts[i - 1], cuts[i], 1));
  return parts;
}

Value split_by_sizes(const Call& call) {
  const Tensor& x = call.tensor("x");
  const size_t axis = axis_of(call, x.rank());
  const int64_t extent = x.shape()[axis];
  const bool is_even = !call.has("split_sizes");
  const int64_t count = is_even ? call.integer("num_splits") : 0;
  if (is_even && (count < 1 || count > std::max<int64_t>(extent, std::ssize(call.node().results))))
    throw bad_input("cannot split {} into {} parts", extent, count);
  const Shape sizes = is_even ? Shape(count, extent / count) : call.integers("split_sizes");
  Value::Tuple parts;
  int64_t first = 0;
  for (const int64_t size : sizes) {
    parts.emplace_back(x.sliced(axis, first, size));
    first += element_count({size});
  }
  if (first != extent) throw bad_input("parts of {} do not make up {}", to_string(sizes), extent).caused_by_data();
  return parts;
}

Value reverse(const Call& call) {
  Tensor x = call.tensor("x");
  for (const size_t axis : call.axes("axes", x.rank())) x = python_slice(x, axis, std::nullopt, std::nullopt, -1);
  return x;
}

Value sliding_windows(const Call& call) {
  const Tensor& x = call.tensor("x");
  const size_t axis = axis_of(call, x.rank());
  const int64_t size = call.integer("size");
  const int64_t stride = call.integer("stride");
  if (size < 1 || stride < 1 || size > x.shape()[axis])
    throw bad_input("windows of {} at a stride of {} do not fit in {}", size, stride, x.shape()[axis]);
  const Tensor starts = x.sliced(axis, 0, (x.shape()[axis] - size) / stride + 1, stride);
  Shape shape = starts.shape();
  Strides strides = starts.strides();
  shape.insert(shape.begin() + static_cast<int64_t>(axis) + 1, size);
  strides.insert(strides.begin() + static_cast<int64_t>(axis) + 1, x.strides()[axis]);
  return x.view(shape, strides, x.offset());
}

}  // namespace

std::vector<Op> slicing_ops() {
  return {
      {{"mil slice_by_index(x, begin, end, stride?, begin_mask?, end_mask?, squeeze_mask?)"},
       "x[begin:end:stride] on each axis, as in Python; a mask omits a bound or drops the axis",
       [](const Call& call) { return sliced_by_index(call, call.tensor("x")); },
       Op::kCarries},
      {{"mil slice_update(x, update, begin, end, stride?, begin_mask?, end_mask?, squeeze_mask?)"},
       "x with `update` in the place of what slice_by_index would take",
       slice_update,
       Op::kCarries},
      {{"mil slice_by_size(x, begin, size)"},
       "`size` elements from `begin` on each axis; -1 is the rest",
       slice_by_size,
       Op::kCarries},
      {{"relax dynamic_strided_slice(x, begin, end, strides:stride)"},
       "x[begin:end:strides] on each axis, with bounds that are tensors",
       [](const Call& call) { return sliced_by_index(call, call.tensor("x")); },
       Op::kCarries},
      {{"relax strided_slice(x, axes, begin, end, strides?, assume_inbound?)"},
       "x[begin:end:strides] on some axes, as in Python",
       strided_slice,
       Op::kCarries},
      {{"relax split(x, indices_or_sections:at, axis=0)"},
       "Cuts an axis at given indices, or into sections",
       split_at,
       Op::kCarries},
      {{"mil split(x, num_splits?, split_sizes?, axis)"},
       "Cuts an axis into equal parts, or parts of given sizes",
       split_by_sizes,
       Op::kCarries},
      {{"mil reverse(x, axes?)", "relax flip(data:x, axis:axes?)"}, "Reverses some axes", reverse, Op::kCarries},
      {{"mil sliding_windows(x, axis, size, stride=1)"},
       "The windows along an axis, each on a new axis after it",
       sliding_windows,
       Op::kCarries},
  };
}

}  // namespace assay
