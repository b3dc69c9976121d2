// Ops that read or write at indices which are data. An index out of range is a fault.
#include <cstring>

#include "ops/defs/families.h"
#include "ops/numeric/arithmetic.h"

namespace assay {
namespace {

// Some elements of a tensor: each lies `offsets` beyond its place in `view`.
struct Selection {
  Tensor view;
  Term offsets;
};

using Selector = Selection (*)(const Call& call, const Tensor& x);

// Where the indices lead along an axis of x.
Term offsets_along(const Call& call, const Tensor& indices, const Tensor& x, size_t axis) {
  const auto extent = static_cast<double>(x.shape()[axis]);
  note_use(call.tensor("indices"), {Use::Kind::Index, extent});
  if (!is_int(indices.dtype())) throw bad_input("indices must be integers, not {}", name_of(indices.dtype()));
  Term index = call.term(indices).as(DType::I64);
  const bool counts_from_end =
      call.node().opset == 0 ? call.node().callee == "scatter_elements" : call.node().opset < 17;
  if (counts_from_end) index = select(less(index, 0), index + extent, index);
  if (call.has("out_of_range")) {
    enum Mode : uint8_t { kFast, kWrap, kClip };
    const size_t mode = choice_of(call, "out_of_range", {"fast", "wrap", "clip"});
    if (mode == kWrap) index = Term::apply(ScalarOp::FloorMod, {index, index.like(extent)});
    if (mode == kClip) index = minimum(maximum(index, 0), extent - 1);
  }
  return index.checked(x.shape()[axis]) * static_cast<double>(x.strides()[axis]);
}

// How many leading axes x and the indices walk together.
size_t batch_axes(const Call& call, const Tensor& x, size_t most) {
  const Tensor& indices = call.tensor("indices");
  const int64_t given = call.has("batch_dims") ? call.integer("batch_dims") : 0;
  const size_t count = given < 0 ? normalize_axis(given, indices.rank()) : given;
  if (count > most || count > indices.rank()) throw bad_input("batch_dims is past the axis or the indices' rank");
  for (size_t i = 0; i < count; ++i) {
    if (indices.shape()[i] != x.shape()[i]) throw bad_input("x and indices differ on batch axis {}", i);
  }
  return count;
}

// The view that has `index_shape` in the place of axes [first, end) of x, and the shape in which the indices broadcast
// to it.
std::pair<Tensor, Shape> spread(const Tensor& x, size_t batch, size_t first, size_t end, const Shape& index_shape) {
  Shape shape;
  Strides strides;
  Shape aligned;
  const auto add_axis = [&](int64_t size, int64_t stride, int64_t index_size) {
    shape.push_back(size);
    strides.push_back(stride);
    aligned.push_back(index_size);
  };
  for (size_t i = 0; i < first; ++i) add_axis(x.shape()[i], x.strides()[i], i < batch ? x.shape()[i] : 1);
  for (size_t i = batch; i < index_shape.size(); ++i) add_axis(index_shape[i], 0, index_shape[i]);
  for (size_t i = end; i < x.rank(); ++i) add_axis(x.shape()[i], x.strides()[i], 1);
  element_count(shape);
  return {x.view(shape, strides, x.offset()), aligned};
}

// x[a..., indices[batch..., i...], b...], where `batch` is the start of `a`.
Selection slices(const Call& call, const Tensor& x) {
  const Tensor& indices = call.tensor("indices");
  const size_t axis = axis_of(call, x.rank());
  const auto [view, aligned] = spread(x, batch_axes(call, x, axis), axis, axis + 1, indices.shape());
  return {view, offsets_along(call, reshaped(indices, aligned), x, axis)};
}

// x[a..., indices[a..., i, b...], b...]
Selection elements(const Call& call, const Tensor& x) {
  const Tensor& indices = call.tensor("indices");
  const size_t axis = axis_of(call, x.rank());
  bool fits = indices.rank() == x.rank();
  for (size_t i = 0; fits && i < x.rank(); ++i) fits = i == axis || indices.shape()[i] <= x.shape()[i];
  if (!fits) throw bad_input("indices {} do not fit {}", to_string(indices.shape()), to_string(x.shape()));
  Strides strides = x.strides();
  strides[axis] = 0;
  return {x.view(indices.shape(), strides, x.offset()), offsets_along(call, indices, x, axis)};
}

// x[batch..., indices[batch..., i..., 0], indices[batch..., i..., 1], ..., b...]
Selection coordinates(const Call& call, const Tensor& x) {
  const Tensor& indices = call.tensor("indices");
  const size_t last = normalize_axis(-1, indices.rank());
  const size_t batch = batch_axes(call, x, std::min(last, x.rank()));
  const size_t depth = indices.shape()[last];
  if (batch + depth > x.rank()) throw bad_input("{} coordinates are too many for {}", depth, to_string(x.shape()));
  const auto [view, aligned] =
      spread(x, batch, batch, batch + depth, {indices.shape().begin(), indices.shape().end() - 1});
  Term offsets = Term::constant(DType::I64, Scalar::of_integer(0), call.precision());
  for (size_t i = 0; i < depth; ++i) {
    const Tensor along = reshaped(indices.sliced(last, static_cast<int64_t>(i), 1), aligned);
    offsets = offsets + offsets_along(call, along, x, batch + i);
  }
  return {view, offsets};
}

Op gathering(std::vector<std::string> spellings, std::string meaning, Selector selector) {
  return {std::move(spellings), std::move(meaning),
          [selector](const Call& call) {
            const Selection selection = selector(call, call.tensor("x"));
            return Term::gather(selection.view, selection.offsets).tensor();
          },
          Op::kCarries};
}

// Updates apply in row-major order. With an `op`, floats are combined in float64 and rounded once. If it
// `halves`, each update leaves the mean of itself and what was there.
Tensor scatter(const Term& data, const Selection& selection, const Term& updates, std::optional<ScalarOp> op,
               bool halves) {
  const Shape& shape = selection.view.shape();
  const Precision precision = data.precision();
  if (updates.shape() != shape || updates.dtype() != data.dtype()) {
    throw bad_input("the updates must be {}, not {}", to_string(selection.view.type()),
                    to_string(TensorType{updates.dtype(), updates.shape()}));
  }
  Term addresses = selection.offsets;
  for (size_t axis = 0; axis < shape.size(); ++axis)
    addresses =
        addresses + Term::position(shape, axis, precision) * static_cast<double>(selection.view.strides()[axis]);
  const DType wide = op && is_float(data.dtype()) ? DType::F64 : data.dtype();
  const Tensor combined = Tensor::defer({wide, data.shape()}, precision, [=](const Tensor& out) {
    data.as(wide).store(out);
    const Tensor where = dense(addresses.broadcast_to(shape).tensor());
    const Tensor values = dense(updates.as(wide).tensor());
    const DType held = out.storage().dtype();
    std::byte* const to = out.data<std::byte>();
    const int64_t bytes = bytes_for(held, 1);
    const int64_t* const address = where.data<int64_t>();
    const std::byte* const from = values.data<std::byte>();
    for (int64_t i = 0, run = 1, count = values.count(); i < count; i += run) {
      if (op) {
        const Scalar both = apply(*op, held, held, load_element(held, to, address[i]), load_element(held, from, i));
        store_element(held, to, address[i], halves ? apply(ScalarOp::Div, held, held, both, scalar_of(held, 2)) : both);
        continue;
      }
      for (run = 1; i + run < count && address[i + run] == address[i] + run;) ++run;
      std::memcpy(to + address[i] * bytes, from + i * bytes, run * bytes);
    }
  });
  return wide == data.dtype() ? combined : Term(combined, precision).as(data.dtype()).tensor();
}

Op scattering(std::vector<std::string> spellings, std::string meaning, Selector selector) {
  return {std::move(spellings), std::move(meaning), [selector](const Call& call) {
            using enum ScalarOp;
            constexpr std::array<std::optional<ScalarOp>, 8> kOps = {std::nullopt, Add,      Sub,      Mul,
                                                                     Div,          MaxOrNan, MinOrNan, Add};
            const size_t mode = choice_of(call, "mode", {"update", "add", "sub", "mul", "div", "max", "min", "mean"});
            const Tensor& data = call.tensor("data");
            const Tensor like_result = data.view(data.shape(), row_major_strides(data.shape()), 0);
            return scatter(call.term(data), selector(call, like_result), call.term("updates"), kOps[mode],
                           mode + 1 == kOps.size());
          }};
}

Value reverse_sequence(const Call& call) {
  const Tensor& x = call.tensor("x");
  const size_t axis = axis_of(call, x.rank(), "seq_axis");
  const size_t batch = axis_of(call, x.rank(), "batch_axis");
  if (axis == batch) throw bad_input("`seq_axis` and `batch_axis` must differ");
  note_use(call.tensor("lengths"), {Use::Kind::Index, static_cast<double>(x.shape()[axis] + 1)});
  const Term length = call.term(spread_along(call, "lengths", x.shape(), {batch})).checked(x.shape()[axis] + 1);
  const Term position = Term::position(x.shape(), axis, call.precision());
  return take_along(x, axis, select(less(position, length), length - 1 - position, position)).tensor();
}

}  // namespace

Term take_along(const Tensor& x, size_t axis, const Term& indices) {
  Shape shape = x.shape();
  Strides strides = x.strides();
  shape[axis] = 1;
  shape = broadcast_shapes(shape, indices.shape());
  for (size_t i = 0; i < x.rank(); ++i) strides[i] = i == axis || x.shape()[i] == 1 ? 0 : strides[i];
  return Term::gather(x.view(shape, strides, x.offset()), indices * static_cast<double>(x.strides()[axis]));
}

std::vector<Op> indexing_ops() {
  return {
      gathering({"mil gather(x, indices, axis=0, batch_dims=0, validate_indices?)"},
                "The slices of x at `indices` along an axis", slices),
      gathering({"mil gather_along_axis(x, indices, axis=0, validate_indices?)",
                 "relax gather_elements(data:x, indices, axis=0)"},
                "For each index, the element of x that has it on one axis, and its place on the others", elements),
      gathering({"mil gather_nd(x, indices, batch_dims=0, validate_indices?)",
                 "relax gather_nd(data:x, indices, batch_dims=0)"},
                "The slices of x at the coordinates in the last axis of `indices`", coordinates),
      scattering({"mil scatter(data, indices, updates, axis=0, mode='add', validate_indices?)"},
                 "Replaces the slices that gather would take, or combines them with the updates", slices),
      scattering({"mil scatter_along_axis(data, indices, updates, axis=0, mode='add', validate_indices?)",
                  "relax scatter_elements(data, indices, updates, axis=0, reduction:mode='update')"},
                 "Replaces the elements that gather_along_axis would take, or combines them with the updates",
                 elements),
      scattering({"mil scatter_nd(data, indices, updates, mode='add', validate_indices?)",
                  "relax scatter_nd(data, indices, updates, reduction:mode='update')"},
                 "Replaces the slices that gather_nd would take, or combines them with the updates", coordinates),
      {{"mil reverse_sequence(x, lengths, seq_axis=0, batch_axis=0)",
        "relax reverse_sequence(data:x, seq_lengths:lengths, seq_axis=1, batch_axis=0)"},
       "Reverses the first `lengths` elements of each sequence of a batch",
       reverse_sequence,
       Op::kCarries},
  };
}

}  // namespace assay
