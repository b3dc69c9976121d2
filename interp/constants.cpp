#include "interp/constants.h"

#include <algorithm>

#include "ir/error.h"
#include "ops/assumptions.h"
#include "ops/numeric/rounding.h"
#include "ops/placeholder.h"

namespace assay {
namespace {

struct Untyped final : Object {
  explicit Untyped(int constant) : id(constant) {}
  int id;
};

// Numbers take the type of the op's other floating-point operands. If they were printed more precisely than that
// allows, they were float32.
std::vector<TensorType> types_of_numbers(Call call, const Tensor& numbers) {
  std::vector<TensorType> types;
  const auto holds_all = [&](DType dtype) {
    return std::ranges::all_of(elements_of(numbers),
                               [&](Scalar x) { return std::isnan(x.real) || round_to(dtype, x.real) == x.real; });
  };
  for (const Value& value : call.values()) {
    for_each_tensor(value, [&](const Tensor& other) {
      if (!is_float(other.dtype()) || !types.empty()) return;
      types.push_back(
          {!holds_all(other.dtype()) && holds_all(DType::F32) ? DType::F32 : other.dtype(), numbers.shape()});
    });
  }
  return types;
}

bool has_untyped(const Value& value) {
  return value.object<Untyped>() || (value.tuple() && std::ranges::any_of(*value.tuple(), has_untyped));
}

// Replaces each untyped constant in `value` by `replace` of its number.
template <class Replace>
Value map_untyped(const Value& value, const Replace& replace) {
  if (const auto* untyped = value.object<Untyped>()) return replace(untyped->id);
  if (!has_untyped(value)) return value;
  Value::Tuple elements;
  for (const Value& element : *value.tuple()) elements.push_back(map_untyped(element, replace));
  return elements;
}

// The shapes of up to two axes that `sizes` can make, and those that run along one axis of, or end like, a tensor in
// `around`. Then the filters of a convolution from the first of those to the last.
std::vector<Shape> plausible_shapes(const std::vector<Shape>& around) {
  constexpr int64_t kWidestFilter = 32;
  std::vector<Shape> shapes;
  const auto add = [&](const Shape& shape) {
    if (std::ranges::count(shapes, shape) == 0) shapes.push_back(shape);
  };
  Shape sizes;
  for (const Shape& shape : around) sizes.insert(sizes.begin(), shape.rbegin(), shape.rend());
  for (const int64_t size : sizes) add({size});
  for (const int64_t rows : sizes) {
    for (const int64_t columns : sizes) add({rows, columns});
  }
  for (const Shape& shape : around) {
    for (auto first = shape.begin(); first != shape.end(); ++first) add({first, shape.end()});
  }
  const size_t rank = around.empty() ? 0 : around[0].size();
  for (size_t i = 0, count = rank > 2 ? shapes.size() : 0; i < count; ++i) {
    for (int64_t width = 1; shapes[i].size() == 2 && width <= kWidestFilter; ++width) {
      Shape filter = shapes[i];
      filter.resize(rank, width);
      shapes.push_back(filter);
    }
  }
  return shapes;
}

// An op is its own type rule. So try it with one type for all the constants that it has no type for, and keep the
// types that give the declared result.
std::vector<TensorType> types_by_trial(Call call, std::vector<TensorType> candidates, const Type& result,
                                       Symbols symbols) {
  std::vector<Shape> around;
  std::vector<DType> dtypes;
  const auto note = [&](const TensorType& type) {
    around.push_back(type.shape);
    if (dtypes.empty()) dtypes.push_back(type.dtype);
  };
  for (const Value& value : call.values()) for_each_tensor(value, [&](const Tensor& tensor) { note(tensor.type()); });
  const Type& first = result.kind == Type::Kind::Tuple && !result.elements.empty() ? result.elements[0] : result;
  if (const auto sizes = symbols.try_sizes(first); sizes && first.dtype) {
    note({*first.dtype, *sizes});
    dtypes.insert(dtypes.end(), {*first.dtype, DType::I64});
  }
  const std::vector<Value> operands = call.values();
  Context context = call.context();
  context.assumptions = &arbitrary_assumptions();
  call = Call(call.node(), operands, context, call.destination());
  const auto fits = [&](const TensorType& type) {
    try {
      for (size_t i = 0; i < operands.size(); ++i) {
        const Value anonymous = map_tensors(
            operands[i], [](const Tensor& each) { return is_placeholder(each) ? placeholder(each.type()) : each; });
        call.values()[i] = map_untyped(anonymous, [&](int) { return placeholder(type); });
      }
      symbols.require(result, call.node().op->run(call), "");
      return true;
    } catch (const Error&) {
      return false;
    } catch (const UnknownValue&) {
      return false;
    }
  };
  std::erase_if(candidates, std::not_fn(fits));
  for (size_t i = 0; i < dtypes.size() && candidates.empty(); ++i) {
    for (const Shape& shape : plausible_shapes(around)) {
      if (fits({dtypes[i], shape})) candidates.push_back({dtypes[i], shape});
    }
    // TVM prints most scalars in place, so one is the last resort.
    if (candidates.empty() && fits({dtypes[i], {}})) candidates.push_back({dtypes[i], {}});
  }
  return candidates;
}

Error unforced(const Constant& constant, const std::vector<TensorType>& types) {
  std::vector<std::string> names;
  for (const TensorType& type : types) names.push_back(to_string(type));
  Error error = bad_input("the text does not give the type of `{}`, and its use does not force one", constant.name);
  if (!names.empty()) error.note("it could be " + listed(names, 6));
  return error.at(constant.span)
      .note(fmt::format("add --shape {}=SIZES:DTYPE, as in --shape {}=1x64:float16", constant.name, constant.name));
}

}  // namespace

Constants::Constants(const Module& module, ConstantSource& source) : module_(module), source_(source) {
  for (const Constant& constant : module.constants) {
    const auto declared = constant.type.fixed();
    types_.push_back(declared ? declared : source.given_type(constant));
  }
}

Value Constants::get(int id, const Context& context) {
  const Constant& constant = module_.constants[id];
  const std::optional<TensorType>& type = types_[id];
  if (!type) return std::shared_ptr<Object>(std::make_shared<Untyped>(id));
  if (constant.kind == Constant::Kind::Printed) return constant.numbers;
  if (constant.numbers)
    return dense(Term(reshaped(constant.numbers, type->shape), Precision::Declared).as(type->dtype).tensor());
  try {
    return source_.tensor(constant, *type, context);
  } catch (Error& error) {
    throw error.at(constant.span);
  }
}

void Constants::settle(Value& value, const std::optional<TensorType>& type, const Context& context) {
  const auto* untyped = value.object<Untyped>();
  if (!untyped) return;
  if (!types_[untyped->id]) types_[untyped->id] = type;
  value = get(untyped->id, context);
}

std::vector<TensorType> Constants::possible_types(const Call& call, std::string_view operand,
                                                  const Constant& constant) {
  if (constant.numbers) return types_of_numbers(call, constant.numbers);
  const Op& op = *call.node().op;
  if (!op.possible_types) return {};
  const Clue clue = source_.clue(constant);
  std::vector<TensorType> types = op.possible_types(call, operand, clue);
  std::erase_if(types, [&](const TensorType& type) { return !clue.admits(type); });
  return types;
}

std::vector<TensorType> Constants::chosen(std::vector<TensorType> types, const Constant& constant) {
  if (types.size() < 2) return types;
  // Layers repeat, so the likeliest choice is the type that was forced last.
  const auto precedent = std::ranges::find_first_of(recovered_.rbegin(), recovered_.rend(), types.begin(), types.end());
  const TensorType choice = precedent == recovered_.rend() ? types.front() : *precedent;
  return source_.may_choose(constant, choice) ? std::vector{choice} : types;
}

void Constants::recover(Call& call, const Type& result, const Symbols& symbols) {
  std::vector<Value>& values = call.values();
  // One operand's type may force another's, so go round until none is left or none gives way.
  while (std::ranges::any_of(values, has_untyped)) {
    const Call untouched = call;
    Call typed_only = call;
    for (Value& value : typed_only.values()) value = map_untyped(value, [](int) { return Value(); });
    std::optional<Error> failure;
    bool has_progressed = false;
    for (size_t i = 0; i < values.size() && !has_progressed; ++i) {
      values[i] = map_untyped(values[i], [&](int id) {
        const Constant& constant = module_.constants[id];
        if (!types_[id]) {
          auto types = possible_types(typed_only, call.node().operands[i].name, constant);
          if (constant.kind == Constant::Kind::Omitted &&
              (call.node().op->traits & (Op::kStateful | Op::kCollective)) == 0)
            types = types_by_trial(untouched, std::move(types), result, symbols);
          types = chosen(std::move(types), constant);
          if (types.size() == 1) types_[id] = recovered_.emplace_back(types[0]);
          if (types.size() != 1 && !failure) failure = unforced(constant, types);
        }
        has_progressed |= types_[id].has_value();
        return get(id, call.context());
      });
    }
    if (has_progressed) continue;
    if ((call.node().op->traits & Op::kStateful) != 0 || !failure) return;
    throw Error(*failure);
  }
}

}  // namespace assay
