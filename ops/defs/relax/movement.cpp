// Relax's ops that rearrange, pad, take or replace elements.
#include <algorithm>
#include <cmath>

#include "ops/defs/relax/adapters.h"
#include "ops/index_map.h"

namespace assay {
namespace {

Value pad(const Call& call) {
  Tensor x = call.tensor("x");
  // Up to v0.19, the second operand was the value.
  const Shape margins = call.integers(call.has("pad_width") ? "pad_width" : "second", 2 * x.rank(), 0);
  const Value& value = call.value(call.has("pad_width") && call.has("second") ? "second" : "value");
  if (choice_of(call, "mode", {"circular", "constant", "reflect", "replicate"}) != 0) {
    return delegate(call, "pad",
                    {{"x", x}, {"pad", ShapeValue{margins}}, {"mode", call.value("mode")}, {"constant_val", value}});
  }
  for (size_t axis = 0; axis < x.rank(); ++axis) {
    if (element_count({margins[2 * axis]}) + element_count({margins[2 * axis + 1]}) == 0) continue;
    Shape along(x.rank() - axis, 1);
    along[0] = x.shape()[axis] + margins[2 * axis] + margins[2 * axis + 1];
    const Term place = Term::position(along, 0, call.precision()) - static_cast<double>(margins[2 * axis]);
    x = take_along(x, axis, Term::apply(ScalarOp::FloorMod, {place, place.like(static_cast<double>(x.shape()[axis]))}))
            .tensor();
  }
  return x;
}

Value pixel_shuffle(const Call& call) {
  const Tensor& x = call.tensor("x");
  const Shape batch(x.shape().begin(), x.shape().begin() + static_cast<int64_t>(normalize_axis(-3, x.rank())));
  const Tensor images = reshaped(x, {element_count(batch), x.size(-3), x.size(-2), x.size(-1)});
  return split_axis(delegated(call, "pixel_shuffle", {{"x", images}, {"block", call.value("block")}}), 0, batch);
}

Term index_of(const Expr& expr, const Shape& shape, Precision precision) {
  if (expr.kind == Expr::Kind::Constant) return Term::constant(expr.dtype, expr.value, precision);
  if (expr.kind == Expr::Kind::Variable) return Term::position(shape, expr.id, precision);
  std::vector<Term> args;
  for (const ExprPtr& arg : expr.args) args.push_back(index_of(*arg, shape, precision));
  return expr.op == ScalarOp::Cast ? args[0].as(expr.dtype) : Term::apply(expr.op, std::move(args));
}

// The result reaches as far as the map does, and a remainder takes the whole of its range.
Value layout_transform(const Call& call) {
  const Tensor& x = call.tensor("x");
  const auto* map = call.value("index_map").object<IndexMap>();
  if (!map || map->indices.size() != x.rank() || x.count() == 0 || map->results.empty())
    throw bad_input("`index_map` must be a lambda of the indices of {}", to_string(x.type()));
  Shape shape;
  std::vector<Tensor> coordinates;
  for (const ExprPtr& result : map->results) {
    const Term index = index_of(*result, x.shape(), call.precision()).as(DType::I64);
    const Tensor flat = reshaped(index.tensor(), {element_count(index.shape())});
    const bool is_remainder = result->kind == Expr::Kind::Apply && result->op == ScalarOp::FloorMod &&
                              result->args[1]->kind == Expr::Kind::Constant;
    shape.push_back(is_remainder
                        ? result->args[1]->value.integer
                        : elements_of(call.term(flat).reduce(ScalarOp::MaxOrNan, {0}).tensor())[0].integer + 1);
    coordinates.push_back(index.broadcast_to(x.shape()).tensor());
  }
  const Term filler = call.has("pad_value") ? number(call, "pad_value", x.dtype()) : call.term(x).like(0);
  return delegate(call, "scatter_nd",
                  {{"data", filler.broadcast_to(shape).tensor()},
                   {"indices", stack(coordinates, x.rank(), call.precision())},
                   {"updates", x},
                   {"mode", std::string("update")}});
}

Value take(const Call& call) {
  const auto [x, axis] = along_axis_or_flat(call);
  const Value& given = call.value("indices");
  const Tensor indices =
      given.get<int64_t>() ? integer_tensor({DType::I64, {}}, {*given.get<int64_t>()}) : call.tensor("indices");
  const bool fills = choice_of(call, "mode", {"nan", "fast", "wrap", "clip"}) == 0;
  const Tensor taken = delegated(call, "gather",
                                 {{"x", x},
                                  {"indices", indices},
                                  {"axis", static_cast<int64_t>(axis)},
                                  {"out_of_range", fills ? "clip" : call.text("mode")}});
  if (!fills) return taken;
  Shape aligned = indices.shape();
  aligned.resize(aligned.size() + x.rank() - axis - 1, 1);
  const Term index = call.term(reshaped(indices, aligned)).as(DType::I64);
  const Term is_inside = minimum(less_equal(0, index), less(index, static_cast<double>(x.shape()[axis])));
  return select(is_inside, call.term(taken), call.term(real_tensor(call, "x")).like(NAN)).tensor();
}

// The index tensors, broadcast together and joined on a new last axis.
Tensor coordinates_in(const Call& call, bool counts_from_end) {
  const Tensor& x = call.tensor("x");
  std::vector<Tensor> indices = call.tensors("indices");
  Shape shape;
  for (const Tensor& each : indices) shape = broadcast_shapes(shape, each.shape());
  for (int64_t axis = 0; axis < std::ssize(indices); ++axis) {
    if (!is_int(indices[axis].dtype()))
      throw bad_input("indices must be integers, not {}", name_of(indices[axis].dtype()));
    const auto extent = static_cast<double>(x.size(axis));
    note_use(indices[axis], {Use::Kind::Index, extent});
    const Term index = call.term(indices[axis]).as(DType::I64);
    indices[axis] =
        (counts_from_end ? select(less(index, 0), index + extent, index) : index).broadcast_to(shape).tensor();
  }
  return stack(indices, shape.size(), call.precision());
}

Value index_put(const Call& call) {
  const Tensor& x = call.tensor("x");
  const Tensor coordinates = coordinates_in(call, true);
  Shape shape(coordinates.shape().begin(), coordinates.shape().end() - 1);
  shape.insert(shape.end(), x.shape().begin() + coordinates.size(-1), x.shape().end());
  const Tensor& values = call.tensor("values");
  return delegate(
      call, "scatter_nd",
      {{"data", x},
       {"indices", coordinates},
       {"updates", values.count() == element_count(shape) ? reshaped(values, shape) : values.broadcast_to(shape)},
       {"mode", std::string(call.flag("accumulate") ? "add" : "update")}});
}

Value slice_scatter(const Call& call) {
  const Tensor& x = call.tensor("x");
  const auto on_axis = [&](std::string_view name, Shape others) {
    others[axis_of(call, x.rank())] = call.integer(name);
    return ShapeValue{others};
  };
  return delegate(call, "slice_update",
                  {{"x", x},
                   {"update", call.value("update")},
                   {"begin", on_axis("start", Shape(x.rank(), 0))},
                   {"end", on_axis("end", x.shape())},
                   {"stride", on_axis("step", Shape(x.rank(), 1))}});
}

}  // namespace

std::vector<Op> relax_movement_ops() {
  std::vector<Op> ops = {
      {{"relax flatten(x)"},
       "All elements along one axis",
       [](const Call& call) { return along_axis_or_flat(call).first; }},
      {{"relax nn.pad(data:x, width_or_value:second?, pad_mode:mode='constant', pad_value:value=0.0, pad_width?)"},
       "MIL's pad, or margins that wrap around",
       pad},
      {{"relax nn.pixel_shuffle(data:x, upscale_factor:block)"},
       "MIL's pixel_shuffle, with any number of batch axes",
       pixel_shuffle},
      {{"relax layout_transform(x, index_map, pad_value?, axis_separators?, input_axis_separators?)"},
       "Moves each element to where a lambda sends its indices",
       layout_transform},
      {{"relax take(x, indices, axis?, mode='fast')"},
       "MIL's gather; an index out of range is a fault, wraps, is clipped or gives NaN",
       take},
      {{"relax index_tensor(data:x, indices)"},
       "x[indices[0], indices[1], ...], as in NumPy",
       [](const Call& call) {
         return delegate(call, "gather_nd", {{"x", call.value("x")}, {"indices", coordinates_in(call, false)}});
       }},
      {{"relax index_put(data:x, indices, values, accumulate=false)"},
       "Replaces what index_tensor would take, or adds to it",
       index_put},
      {{"relax slice_scatter(input_tensor:x, src:update, start, end, step, axis=0)"},
       "MIL's slice_update on one axis",
       slice_scatter},
  };
  return with_trait(Op::kCarries, std::move(ops));
}

}  // namespace assay
