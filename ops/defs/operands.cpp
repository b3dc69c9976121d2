// Reading and checking the kinds of operand that many ops have.
#include <algorithm>

#include "ops/defs/families.h"
#include "ops/numeric/rounding.h"

namespace assay {

const Tensor& real_tensor(const Call& call, std::string_view name) {
  const Tensor& tensor = call.tensor(name);
  if (!is_float(tensor.dtype()))
    throw bad_input("{} is not defined on {}", call.node().callee, name_of(tensor.dtype()));
  return tensor;
}

const Tensor& real_tensor(const Call& call, std::string_view name, size_t least_rank) {
  const Tensor& tensor = real_tensor(call, name);
  if (tensor.rank() < least_rank) {
    throw bad_input("`{}` of {} must have at least {} axes, but is {}", name, call.node().callee, least_rank,
                    to_string(tensor.type()));
  }
  return tensor;
}

const Tensor& shaped_tensor(const Call& call, std::string_view name, const Shape& shape) {
  const Tensor& tensor = call.tensor(name);
  if (tensor.shape() != shape)
    throw bad_input("`{}` must have the shape {}, not {}", name, to_string(shape), to_string(tensor.shape()));
  return tensor;
}

Term number(const Call& call, std::string_view name, DType dtype) {
  if (call.value(name).get<Tensor>()) return call.term(name).as(dtype);
  const auto* integer = call.value(name).get<int64_t>();
  const Scalar value =
      integer ? cast(Scalar::of_integer(*integer), DType::I64, dtype) : scalar_of(dtype, call.real(name));
  return Term::constant(dtype, value, call.precision());
}

size_t axis_of(const Call& call, size_t rank, std::string_view name) {
  return normalize_axis(call.integer(name), rank);
}

size_t choice_of(const Call& call, std::string_view name, const std::vector<std::string>& choices) {
  const std::string& given = call.text(name);
  const auto is_given = [&](const std::string& choice) {
    return std::ranges::equal(choice, given, [](char a, char b) { return (a | 32) == (b | 32); });
  };
  const size_t found = std::ranges::find_if(choices, is_given) - choices.begin();
  if (found == choices.size())
    throw bad_input("`{}` of {} must be one of {}, not \"{}\"", name, call.node().callee, listed(choices), given);
  return found;
}

Tensor spread_along(const Call& call, std::string_view name, const Shape& shape, const Axes& axes) {
  if (call.tensor(name).rank() == 0) return call.tensor(name);
  Shape own;
  Shape spread(shape.size(), 1);
  for (const size_t axis : axes) own.push_back(spread[axis] = shape[axis]);
  return reshaped(shaped_tensor(call, name, own), spread);
}

Tensor bias_of(const Call& call, int64_t channels) {
  if (!call.has("bias")) return {};
  const Tensor& bias = shaped_tensor(call, "bias", {channels});
  note_use(bias, {Use::Kind::Addend});
  return bias;
}

Tensor integer_tensor(TensorType type, const std::vector<int64_t>& values) {
  std::vector<Scalar> elements;
  for (const int64_t value : values) elements.push_back(Scalar::of_integer(value));
  return tensor_of(std::move(type), elements);
}

}  // namespace assay
