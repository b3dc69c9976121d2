// Turns a sum of products over any box of axes into a batch of matrix products.
#pragma once

#include "ops/engine/contraction.h"
#include "ops/engine/formula.h"

namespace assay {

// Sorts the axes of a box by which factors move along them. The last `summed` axes are summed, in row-major order.
class ProductAxes {
 public:
  ProductAxes(Shape extents, size_t summed, const std::vector<Layout>& left, const std::vector<Layout>& right);

  Matrices left(const Storage* storage, const Layout& layout) const { return matrices(storage, layout, rows_, depth_); }
  Matrices right(const Storage* storage, const Layout& layout) const {
    return matrices(storage, layout, depth_, columns_);
  }
  Matrices out(const Storage* storage, const Layout& layout) const {
    return matrices(storage, layout, rows_, columns_);
  }

 private:
  using Axes = std::vector<size_t>;
  Matrices matrices(const Storage* storage, const Layout& layout, const Axes& rows, const Axes& columns) const;

  Shape extents_;
  Axes batches_, rows_, columns_, depth_;
};

// bias + the sum of a * b over the last `summed` axes, which is what every graph product comes to. `a` and `b` are
// views of one shape, and `bias`, if not null, broadcasts to the result. Sums are kept in float32 or wider.
Tensor sum_of_products(const Tensor& a, const Tensor& b, size_t summed, const Tensor& bias, DType result,
                       Precision precision);

}  // namespace assay
