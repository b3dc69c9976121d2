#include "ops/engine/lines.h"

#include "ops/engine/lanes.h"
#include "ops/engine/parallel.h"
#include "ops/simd/kernels.h"

namespace assay {
namespace {

constexpr double kCyclesPerElement = 10;

Lane widest_lane(DType dtype) { return is_float(dtype) ? Lane::Double : Lane::Integer; }

}  // namespace

Tensor map_lines(const Tensor& x, size_t axis, int64_t length, DType dtype, Precision precision,
                 LineFunction function) {
  Shape shape = x.shape();
  shape[axis] = length;
  return Tensor::defer({dtype, shape}, precision, [=, function = std::move(function)](const Tensor& out) {
    if (out.count() == 0) return;
    const Tensor in = dense(x);
    const int64_t extent = in.shape()[axis];
    const int64_t step = out.strides()[axis];
    parallel_for(
        out.count() / length, kCyclesPerElement * static_cast<double>(in.count()), [&](int64_t first, int64_t last) {
          std::vector<Scalar> from(extent + kStripPadding);
          std::vector<Scalar> to(length + kStripPadding);
          for (int64_t line = first; line < last; ++line) {
            const int64_t outer = line / step * step;
            load_lanes(in.storage(), in.offset() + outer * extent + line % step, step, extent, widest_lane(in.dtype()),
                       from.data());
            function(std::span(from).first(extent), std::span(to).first(length));
            store_lanes(out.storage(), outer * length + line % step, step, length, widest_lane(dtype), to.data());
          }
        });
  });
}

}  // namespace assay
