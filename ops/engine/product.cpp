#include "ops/engine/product.h"

#include <algorithm>

#include "ir/error.h"

namespace assay {
namespace {

Step step_for(DType a, DType b, DType result, Precision precision) {
  if (!is_float(result)) return Step::Integer;
  if (precision == Precision::F16) return Step::Half;
  if (a == DType::F64 || b == DType::F64 || result == DType::F64) return Step::Fused64;
  return a == DType::F16 && b == DType::F16 ? step_for_exact_products() : Step::Fused;
}

Layout layout_of(const Tensor& tensor) { return {tensor.offset(), tensor.strides()}; }

}  // namespace

ProductAxes::ProductAxes(Shape extents, size_t summed, const std::vector<Layout>& left,
                         const std::vector<Layout>& right)
    : extents_(std::move(extents)) {
  for (size_t axis = 0; axis < extents_.size(); ++axis) {
    const auto moves = [&](const Layout& layout) { return layout.strides[axis] != 0; };
    if (axis + summed >= extents_.size()) {
      depth_.push_back(axis);
    } else if (std::ranges::none_of(right, moves)) {
      rows_.push_back(axis);
    } else {
      (std::ranges::any_of(left, moves) ? batches_ : columns_).push_back(axis);
    }
  }
}

Matrices ProductAxes::matrices(const Storage* storage, const Layout& layout, const Axes& rows,
                               const Axes& columns) const {
  const auto offsets = [&](const Axes& axes) {
    Shape extents;
    Strides strides;
    for (const size_t axis : axes) {
      extents.push_back(extents_[axis]);
      strides.push_back(layout.strides[axis]);
    }
    return Offsets(extents, strides);
  };
  return {storage, layout.base, offsets(batches_), offsets(rows), offsets(columns)};
}

Tensor sum_of_products(const Tensor& a, const Tensor& b, size_t summed, const Tensor& bias, DType result,
                       Precision precision) {
  for (const Tensor* operand : {&a, &b, &bias}) {
    if (*operand && is_float(operand->dtype()) != is_float(result)) {
      throw bad_input("a product of {} cannot give {}", name_of(operand->dtype()), name_of(result));
    }
  }
  const Shape shape(a.shape().begin(), a.shape().end() - static_cast<int64_t>(summed));
  const Tensor initial = bias ? bias.broadcast_to(shape) : Tensor();
  return Tensor::defer({result, shape}, precision, [=](const Tensor& out) {
    a.storage().force();
    b.storage().force();
    const ProductAxes axes(a.shape(), summed, {layout_of(a)}, {layout_of(b)});
    Contraction job{.step = step_for(a.dtype(), b.dtype(), out.dtype(), precision),
                    .left = axes.left(&a.storage(), layout_of(a)),
                    .right = axes.right(&b.storage(), layout_of(b)),
                    .out = axes.out(&out.storage(), layout_of(out))};
    if (initial) {
      initial.storage().force();
      job.initial = axes.out(&initial.storage(), layout_of(initial));
    }
    contract(std::move(job));
  });
}

}  // namespace assay
