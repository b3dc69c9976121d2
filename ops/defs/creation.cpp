// Ops that make a tensor from sizes, positions and a few values.
#include <cmath>

#include "ops/defs/families.h"

namespace assay {
namespace {

// A value that is left out takes the type `absent`.
Term value_of(const Call& call, std::string_view name, DType absent) {
  const auto* tensor = call.value(name).get<Tensor>();
  return number(call, name, call.dtype("dtype", tensor ? tensor->dtype() : absent));
}

Value range(const Call& call) {
  const DType dtype = value_of(call, "start", DType::I64).dtype();
  const double steps = std::ceil((call.real("end") - call.real("start")) / call.real("step"));
  if (!std::isfinite(steps)) throw fault("the range has no end").caused_by_data();
  const Shape shape = {static_cast<int64_t>(std::clamp(steps, 0.0, 2.0 * kMaxElements))};
  const DType wide = is_float(dtype) ? DType::F64 : DType::I64;
  const Term positions = Term::position(shape, 0, call.precision()).as(wide);
  return (number(call, "start", wide) + positions * number(call, "step", wide)).broadcast_to(shape).as(dtype).tensor();
}

Value one_hot(const Call& call) {
  const Tensor& given = call.tensor("indices");
  const size_t axis = axis_of(call, given.rank() + 1);
  const Tensor indices = with_axis(given, axis);
  Shape shape = indices.shape();
  shape[axis] = call.integer("depth");
  note_use(given, {Use::Kind::Index, static_cast<double>(shape[axis])});
  const Term on = value_of(call, "on_value", value_of(call, "off_value", DType::I32).dtype());
  const Term is_on = equal(call.term(indices).as(DType::I64), Term::position(shape, axis, call.precision()));
  return select(is_on, on, value_of(call, "off_value", on.dtype())).tensor();
}

Value band_part(const Call& call) {
  const Term x = call.term("x");
  const auto position = [&](int64_t axis) {
    return Term::position(x.shape(), normalize_axis(axis, x.shape().size()), call.precision());
  };
  const Term above = position(-1) - position(-2);
  const auto limit = [&](std::string_view name) {
    return static_cast<double>(call.integer(name) < 0 ? kMaxElements : call.integer(name));
  };
  return select(minimum(less_equal(-limit("lower"), above), less_equal(above, limit("upper"))), x, x.like(0)).tensor();
}

}  // namespace

std::vector<Op> creation_ops() {
  return {
      {{"mil fill(shape, value=0.0)", "relax full(shape, fill_value:value, dtype?)"},
       "A tensor of one value",
       [](const Call& call) {
         return value_of(call, "value", DType::F32).broadcast_to(call.integers("shape")).tensor();
       }},
      {{"mil fill_like(ref_tensor, value=0.0)"},
       "A tensor of one value, in the shape of another",
       [](const Call& call) {
         return value_of(call, "value", DType::F32).broadcast_to(call.tensor("ref_tensor").shape()).tensor();
       }},
      {{"mil shape(x)"},
       "The sizes of x",
       [](const Call& call) {
         const Shape& shape = call.tensor("x").shape();
         return integer_tensor({DType::I32, {std::ssize(shape)}}, shape);
       }},
      {{"mil range_1d(end, start, step)"}, "start + i * step, up to but without `end`", range},
      {{"mil one_hot(indices, one_hot_vector_size:depth, axis=-1, on_value=1, off_value=0)"},
       "A new axis that has on_value at each index, and off_value elsewhere",
       one_hot},
      {{"mil band_part(x, lower=-1, upper=-1)"},
       "Keeps some diagonals below and above the main one, and zeroes the rest; a negative number keeps all",
       band_part,
       Op::kCarries},
  };
}

}  // namespace assay
