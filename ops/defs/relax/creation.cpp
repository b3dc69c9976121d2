// Relax's ops that make a tensor from sizes and a few values.
#include <algorithm>
#include <numbers>

#include "ops/defs/relax/adapters.h"

namespace assay {
namespace {

// It has the operands `shape` and `dtype`, or takes what it lacks of those from `like`.
TensorType type_in(const Call& call) {
  if (!call.has("like")) return {call.dtype("dtype"), call.integers("shape")};
  return {call.dtype("dtype", call.tensor("like").dtype()), call.tensor("like").shape()};
}

Value filled(const Call& call) {
  const TensorType type = type_in(call);
  return number(call, "value", type.dtype).broadcast_to(type.shape).tensor();
}

// How far each element of a matrix lies above diagonal k.
Term above_diagonal(const Call& call, const Shape& shape) {
  const auto position = [&](int64_t axis) {
    return Term::position(shape, normalize_axis(axis, shape.size()), call.precision());
  };
  return position(-1) - position(-2) - number(call, "k", DType::I64);
}

Value eye(const Call& call) {
  const TensorType type =
      call.has("like") ? type_in(call)
                       : TensorType{call.dtype("dtype"), {call.integer("n"), call.integer(call.has("m") ? "m" : "n")}};
  return equal(above_diagonal(call, type.shape), 0).as(type.dtype).broadcast_to(type.shape).tensor();
}

Value triangle(const Call& call, bool is_upper) {
  const Term x = call.term("x");
  const Term above = above_diagonal(call, x.shape());
  return select(is_upper ? less_equal(0, above) : less_equal(above, 0), x, x.like(0)).tensor();
}

Value arange(const Call& call) {
  const bool has_start = call.has("end");
  const bool is_real = std::ranges::any_of(std::array{"start", "end", "step"},
                                           [&](const char* name) { return call.value(name).get<double>(); });
  return delegate(call, "range_1d",
                  {{"start", has_start ? call.value("start") : Value(int64_t{0})},
                   {"end", call.value(has_start ? "end" : "start")},
                   {"step", call.value("step")},
                   {"dtype", std::string(name_of(call.dtype("dtype", is_real ? DType::F32 : DType::I64)))}});
}

Value hamming_window(const Call& call) {
  const Shape shape = {call.integer("size")};
  const Term position = Term::position(shape, 0, call.precision()).as(DType::F64);
  const auto period = static_cast<double>(shape[0] - (call.flag("periodic") ? 0 : 1));
  const Term wave = Term::apply(ScalarOp::Cos, {position * (2 * std::numbers::pi / period)});
  const Term window = shape[0] == 1 ? position.like(1) : call.real("alpha") - call.real("beta") * wave;
  return window.as(call.dtype("dtype")).broadcast_to(shape).tensor();
}

Value one_hot(const Call& call) {
  return delegate(call, "one_hot",
                  {{"indices", call.value("indices")},
                   {"depth", call.value("depth")},
                   {"axis", call.value("axis")},
                   {"on_value", call.value("on_value")},
                   {"off_value", call.value("off_value")},
                   {"dtype", std::string(name_of(scalar_dtype(call, "on_value")))}});
}

Value meshgrid(const Call& call) {
  const std::vector<Tensor> lines = call.tensors("tensors");
  const bool swaps = call.has("indexing") && choice_of(call, "indexing", {"ij", "xy"}) == 1 && lines.size() > 1;
  const auto axis_for = [&](size_t i) { return swaps && i < 2 ? 1 - i : i; };
  Shape shape;
  for (size_t i = 0; i < lines.size(); ++i) shape.push_back(lines[axis_for(i)].count());
  Value::Tuple grids;
  for (size_t i = 0; i < lines.size(); ++i) {
    Shape along(lines.size(), 1);
    along[axis_for(i)] = lines[i].count();
    grids.emplace_back(reshaped(lines[i], along).broadcast_to(shape));
  }
  return grids;
}

}  // namespace

std::vector<Op> relax_creation_ops() {
  return {
      {{"relax zeros(shape, dtype, value=0)", "relax ones(shape, dtype, value=1)",
        "relax zeros_like(x:like, dtype?, value=0)", "relax ones_like(x:like, dtype?, value=1)",
        "relax full_like(x:like, fill_value:value, dtype?)"},
       "A tensor of one value",
       filled},
      {{"relax eye(n, m?, k=0, dtype='float32')", "relax eye_like(x:like, k=0, dtype?)"},
       "Ones on diagonal k, and zeros elsewhere",
       eye},
      {{"relax tril(x, k=0)"},
       "Zeroes what lies above diagonal k",
       [](const Call& call) { return triangle(call, false); },
       Op::kCarries},
      {{"relax triu(x, k=0)"},
       "Zeroes what lies below diagonal k",
       [](const Call& call) { return triangle(call, true); },
       Op::kCarries},
      {{"relax arange(start, end?, step=1, dtype?)"}, "MIL's range_1d", arange},
      {{"relax hamming_window(window_size:size, periodic, alpha, beta, dtype)"},
       "alpha - beta * cos(2 pi i / period)",
       hamming_window},
      {{"relax one_hot(indices, on_value, off_value, depth, axis=-1)"},
       "MIL's one_hot, in the type of on_value",
       one_hot},
      {{"relax meshgrid(tensors, indexing?)"},
       "Each vector, repeated along the axes of the others",
       meshgrid,
       Op::kCarries},
      {{"relax size(expr:x)"},
       "The number of elements",
       [](const Call& call) { return integer_tensor({DType::I64, {}}, {call.tensor("x").count()}); }},
  };
}

}  // namespace assay
