// Ops that follow or find an order along one axis. NaN counts as the largest value, and ties keep their order.
#include <algorithm>
#include <numeric>

#include "ops/defs/families.h"
#include "ops/engine/lines.h"
#include "ops/numeric/arithmetic.h"

namespace assay {
namespace {

bool is_below(DType dtype, Scalar a, Scalar b) {
  if (is_float(dtype)) return a.real < b.real || (std::isnan(b.real) && !std::isnan(a.real));
  return integer_function(ScalarOp::Less, dtype, a.integer, b.integer) != 0;
}

// The positions of the first `count` elements of each line, in sorted order.
Tensor ranking(const Tensor& x, size_t axis, int64_t count, bool ascends) {
  return map_lines(x, axis, count, DType::I64, Precision::Declared, [dtype = x.dtype(), ascends](auto line, auto out) {
    std::vector<int64_t> order(line.size());
    std::iota(order.begin(), order.end(), 0);
    const auto precedes = [&](int64_t a, int64_t b) {
      return is_below(dtype, line[ascends ? a : b], line[ascends ? b : a]) ||
             (a < b && !is_below(dtype, line[ascends ? b : a], line[ascends ? a : b]));
    };
    const auto end = order.begin() + std::ssize(out);
    if (end != order.end()) std::nth_element(order.begin(), end, order.end(), precedes);
    std::sort(order.begin(), end, precedes);
    std::transform(order.begin(), end, out.begin(), Scalar::of_integer);
  });
}

Tensor as_indices(const Call& call, const Tensor& positions, int64_t extent) {
  const DType dtype = call.dtype("dtype", DType::I32);
  if (is_int(dtype) && extent > 0 && wrap_to(dtype, extent - 1) != extent - 1)
    throw bad_input("{} cannot hold the indices of an axis of extent {}", name_of(dtype), extent);
  return call.term(positions).as(dtype).tensor();
}

// As in NumPy, the first NaN is both the largest and the smallest element.
Value position_of_extreme(const Call& call, bool is_largest) {
  const Tensor& given = call.tensor("x");
  const Tensor x = call.has("axis") ? given : reshaped(given, {given.count()});
  const size_t axis = call.has("axis") ? axis_of(call, x.rank()) : 0;
  if (x.shape()[axis] == 0) throw bad_input("{} needs at least one element", call.node().callee);
  const Tensor found =
      map_lines(x, axis, 1, DType::I64, call.precision(), [dtype = x.dtype(), is_largest](auto line, auto out) {
        size_t best = 0;
        for (size_t i = 0; i < line.size() && !(is_float(dtype) && std::isnan(line[best].real)); ++i) {
          const bool is_nan = is_float(dtype) && std::isnan(line[i].real);
          if (is_nan || is_below(dtype, line[is_largest ? best : i], line[is_largest ? i : best])) best = i;
        }
        out[0].integer = static_cast<int64_t>(best);
      });
  const Tensor kept = as_indices(call, found, x.shape()[axis]);
  if (!call.flag("keep_dims")) return without_axes(kept, {axis});
  return call.has("axis") ? kept : reshaped(kept, Shape(given.rank(), 1));
}

Value argsort(const Call& call) {
  const Tensor& x = call.tensor("x");
  const size_t axis = axis_of(call, x.rank());
  return as_indices(call, ranking(x, axis, x.shape()[axis], call.flag("ascending")), x.shape()[axis]);
}

Value topk(const Call& call) {
  const Tensor& x = call.tensor("x");
  const size_t axis = axis_of(call, x.rank());
  const int64_t extent = x.shape()[axis];
  const int64_t count = call.integer("k") == -1 ? extent : call.integer("k");
  if (count < 0 || count > extent) throw bad_input("cannot take {} of {} elements", count, extent);
  const Tensor positions = ranking(x, axis, count, call.flag("ascending"));
  const Tensor values = take_along(x, axis, call.term(positions)).tensor();
  if (!call.flag("return_indices")) return values;
  return Value::Tuple{values, as_indices(call, positions, extent)};
}

Value cumsum(const Call& call) {
  const Tensor& x = call.tensor("x");
  const size_t axis = axis_of(call, x.rank());
  const int64_t extent = x.shape()[axis];
  const auto in_order = [&](const Tensor& each) {
    return call.flag("reverse") ? each.sliced(axis, extent - 1, extent, -1) : each;
  };
  const bool multiplies = call.has("multiplies") && call.flag("multiplies");
  Tensor terms = in_order(x);
  if (call.flag("exclusive") && extent > 0) {
    std::vector<int64_t> margins(2 * (x.rank() - axis));
    margins[0] = 1;
    terms = padded(terms.sliced(axis, 0, extent - 1), margins, call.term(x).like(multiplies ? 1 : 0));
  }
  return in_order(running(multiplies ? ScalarOp::Mul : ScalarOp::Add, call.term(terms), axis).as(x.dtype()).tensor());
}

Value non_zero(const Call& call) {
  const Tensor& x = call.tensor("x");
  const Tensor holds = dense(call.term(x).as(DType::Bool).tensor());
  const Strides strides = row_major_strides(x.shape());
  std::vector<int64_t> coordinates;
  int64_t found = 0;
  for (int64_t i = 0, count = x.count(); i < count; ++i) {
    if (holds.data<uint8_t>()[i] == 0) continue;
    for (size_t axis = 0; axis < x.rank(); ++axis) coordinates.push_back(i / strides[axis] % x.shape()[axis]);
    ++found;
  }
  return integer_tensor({DType::I32, {found, std::ssize(x.shape())}}, coordinates);
}

// A label is a number, or the bytes of a string. The dictionary is its values, in the order of the classes.
Value classify(const Call& call) {
  const Tensor& given = real_tensor(call, "probabilities");
  const Tensor flat = reshaped(given, {given.count()});
  const auto* names = call.value("classes").tuple();
  const int64_t classes = names ? std::ssize(*names) : call.tensor("classes").count();
  if (classes != flat.count() || classes == 0)
    throw bad_input("there are {} classes for {} probabilities", classes, flat.count());
  const int64_t best = elements_of(ranking(flat, 0, 1, false))[0].integer;
  const Tensor dictionary = call.term(flat).as(DType::F64).tensor();
  if (!names) return Value::Tuple{integer_tensor({DType::I64, {}}, {call.integers("classes")[best]}), dictionary};
  const auto* name = (*names)[best].get<std::string>();
  if (!name) throw bad_input("`classes` must be strings or integers");
  return Value::Tuple{integer_tensor({DType::U8, {std::ssize(*name)}}, {name->begin(), name->end()}), dictionary};
}

}  // namespace

Term running(ScalarOp op, const Term& x, size_t axis) {
  const DType wide = is_float(x.dtype()) ? DType::F64 : x.dtype();
  const DType held = held_as(wide, x.precision());
  const auto scan = [op, held](std::span<const Scalar> line, std::span<Scalar> out) {
    std::partial_sum(line.begin(), line.end(), out.begin(), [&](Scalar a, Scalar b) {
      if (held != DType::F64) return apply(op, held, held, a, b);
      return Scalar::of_real(op == ScalarOp::Add ? a.real + b.real : a.real * b.real);
    });
  };
  return {map_lines(x.tensor(), axis, x.shape()[axis], wide, x.precision(), scan), x.precision()};
}

std::vector<Op> ordering_ops() {
  return {
      {{"mil reduce_argmax(x, axis=-1, keep_dims=false, output_dtype:dtype='int32')",
        "relax argmax(x, axis?, keepdims:keep_dims=false, dtype='int64')"},
       "The index of the first largest element",
       [](const Call& call) { return position_of_extreme(call, true); }},
      {{"mil reduce_argmin(x, axis=-1, keep_dims=false, output_dtype:dtype='int32')",
        "relax argmin(x, axis?, keepdims:keep_dims=false, dtype='int64')"},
       "The index of the first smallest element",
       [](const Call& call) { return position_of_extreme(call, false); }},
      {{"mil argsort(x, axis=-1, ascending=false)"}, "The indices that sort an axis", argsort},
      {{"mil topk(x, k=1, axis=-1, ascending=false, sort?, return_indices=true, output_indices_dtype:dtype?)"},
       "The k largest or smallest elements along an axis, sorted, and their indices",
       topk},
      {{"mil cumsum(x, axis=0, exclusive=false, reverse=false)"}, "Running sums along an axis", cumsum},
      {{"mil non_zero(x)"}, "A row of coordinates for each element that is not zero", non_zero},
      {{"mil classify(probabilities, classes)"},
       "The likeliest label (a string as its UTF-8 bytes), and the probabilities in the order of the classes",
       classify},
  };
}

}  // namespace assay
