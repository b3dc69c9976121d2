// Ops that read at indices which are data. An index out of range is a fault.
#include "ops/defs/families.h"

namespace assay {
namespace {

// result[a..., i..., b...] = x[a..., indices[batch..., i...], b...], where `batch` is the start of `a`.
Tensor gather(const Call& call, const Tensor& x, size_t axis, size_t batch_dims,
              const std::function<Term(Term, double)>& adjust) {
  const Tensor& indices = call.tensor("indices");
  const int64_t extent = x.shape()[axis];
  note_use(indices, {Use::Kind::Index, static_cast<double>(extent)});
  if (!is_int(indices.dtype())) throw bad_input("indices must be integers, not {}", name_of(indices.dtype()));
  if (batch_dims > axis || batch_dims > indices.rank())
    throw bad_input("batch_dims is past the axis or the indices' rank");

  Shape shape;
  Strides strides;
  Shape index_shape;
  const auto add_axis = [&](int64_t size, int64_t stride, int64_t index_size) {
    shape.push_back(size);
    strides.push_back(stride);
    index_shape.push_back(index_size);
  };
  for (size_t i = 0; i < axis; ++i) {
    if (i < batch_dims && indices.shape()[i] != x.shape()[i])
      throw bad_input("x and indices differ on batch axis {}", i);
    add_axis(x.shape()[i], x.strides()[i], i < batch_dims ? x.shape()[i] : 1);
  }
  for (size_t i = batch_dims; i < indices.rank(); ++i) add_axis(indices.shape()[i], 0, indices.shape()[i]);
  for (size_t i = axis + 1; i < x.rank(); ++i) add_axis(x.shape()[i], x.strides()[i], 1);

  const Term index = adjust(call.term(reshaped(indices, index_shape)).as(DType::I64), static_cast<double>(extent));
  const Term offsets = index.checked(extent) * static_cast<double>(x.strides()[axis]);
  return Term::gather(x.view(shape, strides, x.offset()), offsets).tensor();
}

Value mil_gather(const Call& call) {
  const Tensor& x = call.tensor("x");
  const int64_t batch_dims = call.integer("batch_dims");
  const bool wraps = call.node().opset < 17;
  return gather(
      call, x, normalize_axis(call.integer("axis"), x.rank()),
      batch_dims < 0 ? normalize_axis(batch_dims, call.tensor("indices").rank()) : batch_dims,
      [&](const Term& index, double extent) { return wraps ? select(less(index, 0), index + extent, index) : index; });
}

Value take(const Call& call) {
  const Tensor x = call.has("axis") ? call.tensor("x") : reshaped(call.tensor("x"), {call.tensor("x").count()});
  const std::string& mode = call.text("mode");
  if (mode != "fast" && mode != "wrap" && mode != "clip") throw bad_input("take has no mode \"{}\" here", mode);
  return gather(call, x, normalize_axis(call.has("axis") ? call.integer("axis") : 0, x.rank()), 0,
                [&](const Term& index, double extent) {
                  if (mode == "wrap") return Term::apply(ScalarOp::FloorMod, {index, index.like(extent)});
                  return mode == "clip" ? minimum(maximum(index, 0), extent - 1) : index;
                });
}

}  // namespace

std::vector<Op> indexing_ops() {
  return {
      {{"mil gather(x, indices, axis=0, batch_dims=0, validate_indices?)"},
       "The slices of x at `indices` along an axis. Negative indices count from the end before ios17 only",
       mil_gather,
       Op::kCarries},
      {{"relax take(x, indices, axis?, mode='fast')"},
       "The slices of x at `indices` along an axis",
       take,
       Op::kCarries},
  };
}

}  // namespace assay
