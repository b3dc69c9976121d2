#include "ir/shape.h"

#include <algorithm>

#include "ir/error.h"

namespace assay {

int64_t element_count(const Shape& shape) {
  int64_t nonzero_product = 1;
  bool empty = false;
  for (const int64_t size : shape) {
    if (size < 0) throw bad_input("the shape {} has a negative size", to_string(shape));
    empty |= size == 0;
    if (__builtin_mul_overflow(nonzero_product, std::max<int64_t>(size, 1), &nonzero_product) ||
        nonzero_product > kMaxElements) {
      throw bad_input("the shape {} is past the limit of 2^40 elements", to_string(shape));
    }
  }
  return empty ? 0 : nonzero_product;
}

Strides row_major_strides(const Shape& shape) {
  Strides strides(shape.size(), 1);
  for (size_t axis = shape.size(); axis-- > 1;) strides[axis - 1] = strides[axis] * shape[axis];
  return strides;
}

Shape broadcast_shapes(const Shape& a, const Shape& b) {
  Shape result = a.size() >= b.size() ? a : b;
  const Shape& shorter = a.size() >= b.size() ? b : a;
  for (size_t i = 0; i < shorter.size(); ++i) {
    int64_t& size = result[result.size() - shorter.size() + i];
    if (size == 1) size = shorter[i];
    if (shorter[i] != 1 && shorter[i] != size) {
      throw bad_input("the shapes {} and {} do not broadcast", to_string(a), to_string(b));
    }
  }
  return result;
}

size_t normalize_axis(int64_t axis, size_t rank) {
  const auto count = static_cast<int64_t>(rank);
  if (axis < -count || axis >= count) throw bad_input("axis {} is out of range for rank {}", axis, rank);
  return axis < 0 ? axis + count : axis;
}

std::string to_string(const Shape& shape) {
  std::string text = "[";
  for (size_t i = 0; i < shape.size(); ++i) text += (i > 0 ? ", " : "") + std::to_string(shape[i]);
  return text + "]";
}

}  // namespace assay
