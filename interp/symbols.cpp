#include "interp/symbols.h"

#include <algorithm>

#include "ir/error.h"
#include "ops/numeric/arithmetic.h"
#include "ops/runtime/memory.h"

namespace assay {
namespace {

// The numbers that the `dims` of a type are matched against.
std::optional<Shape> sizes_of(const Type& type, const Value& value) {
  if (const auto* tensor = tensor_type_of(value); tensor && type.kind == Type::Kind::Tensor) return tensor->shape;
  if (const auto* shape = value.get<ShapeValue>(); shape && type.kind == Type::Kind::Shape) return shape->sizes;
  if (const auto* integer = value.get<int64_t>(); integer && type.kind == Type::Kind::Scalar) return Shape{*integer};
  return std::nullopt;
}

}  // namespace

void Symbols::set(size_t id, const Value& number) {
  const Symbol& symbol = declared()[id];
  const auto* integer = number.get<int64_t>();
  const auto* real = number.get<double>();
  if (is_float(symbol.dtype) && (integer || real)) {
    values_[id] =
        integer ? cast(Scalar::of_integer(*integer), DType::I64, symbol.dtype) : scalar_of(symbol.dtype, *real);
  } else if (integer && wrap_to(symbol.dtype, *integer) == *integer) {
    values_[id] = Scalar::of_integer(*integer);
  } else {
    throw bad_input("`{}` is {}, and cannot be {}", symbol.name, name_of(symbol.dtype), describe(number));
  }
}

std::optional<Scalar> Symbols::try_evaluate(const Expr& expr) const {
  if (expr.kind == Expr::Kind::Constant) return expr.value;
  if (expr.kind == Expr::Kind::Variable) return values_[expr.id];
  if (expr.kind == Expr::Kind::Load) return std::nullopt;
  const auto first = try_evaluate(*expr.args[0]);
  if (first && expr.op == ScalarOp::Select) return try_evaluate(*expr.args[first->integer != 0 ? 1 : 2]);
  const auto second = expr.args.size() == 2 ? try_evaluate(*expr.args[1]) : first;
  if (!first || !second) return std::nullopt;
  return apply(expr.op, expr.args[0]->dtype, expr.dtype, *first, *second);
}

Scalar Symbols::evaluate(const Expr& expr) const {
  if (const auto value = try_evaluate(expr)) return *value;
  Error error = bad_input("nothing gives `{}` a value", to_string(expr, declared()));
  for_each_expr(expr, [&](const Expr& part) {
    if (part.kind == Expr::Kind::Variable && !values_[part.id])
      error.note(fmt::format("add --dim {}=SIZE", declared()[part.id].name));
  });
  throw error.at(expr.span);
}

std::optional<Shape> Symbols::try_sizes(const Type& type) const {
  if (!type.dims) return std::nullopt;
  Shape sizes;
  for (const Dim& dim : *type.dims) {
    const auto value = dim.expr ? try_evaluate(*dim.expr) : std::nullopt;
    if (!value && dim.size < 0) return std::nullopt;
    sizes.push_back(value ? value->integer : dim.size);
  }
  return sizes;
}

TensorType Symbols::tensor_type(const Type& type) const {
  if (const auto sizes = try_sizes(type); sizes && type.dtype) {
    element_count(*sizes);
    return {*type.dtype, *sizes};
  }
  for (const Dim& dim : type.dims.value_or(std::vector<Dim>())) {
    if (dim.expr) evaluate(*dim.expr);
  }
  throw bad_input("the type {} is not complete", to_string(type, declared()));
}

std::vector<std::string> Symbols::open_symbols(const Type& type) const {
  std::vector<std::string> names;
  const auto note = [&](const Expr& part) {
    if (part.kind == Expr::Kind::Variable && !values_[part.id]) names.push_back(declared()[part.id].name);
  };
  for (const Dim& dim : type.dims.value_or(std::vector<Dim>())) {
    if (dim.expr) for_each_expr(*dim.expr, note);
  }
  for (const Type& element : type.elements) std::ranges::move(open_symbols(element), std::back_inserter(names));
  return names;
}

void Symbols::learn(const Type& type, const Value& value) {
  if (values_.empty()) return;
  if (const auto* tuple = value.tuple(); tuple && tuple->size() == type.elements.size()) {
    for (size_t i = 0; i < tuple->size(); ++i) learn(type.elements[i], (*tuple)[i]);
  }
  const auto sizes = type.kind == Type::Kind::Scalar && value.get<double>() ? Shape(1) : sizes_of(type, value);
  if (!sizes || !type.dims || sizes->size() != type.dims->size()) return;
  for (size_t axis = 0; axis < sizes->size(); ++axis) {
    const Expr* expr = (*type.dims)[axis].expr.get();
    if (expr && expr->kind == Expr::Kind::Variable && !values_[expr->id])
      set(expr->id, type.kind == Type::Kind::Scalar ? value : (*sizes)[axis]);
  }
}

bool Symbols::fits(const Type& type, const Value& value) const {
  if (value.get<Unknown>()) return true;
  switch (type.kind) {
    case Type::Kind::Any:
    case Type::Kind::Object:
    case Type::Kind::Lost:
    case Type::Kind::State:
    case Type::Kind::List: return true;
    case Type::Kind::String: return value.get<std::string>() != nullptr;
    case Type::Kind::Tuple: return value.tuple() && value.tuple()->size() == type.elements.size();
    default: break;
  }
  const auto admits = [&](const Shape& sizes) {
    return !type.dims || std::ranges::equal(*type.dims, sizes, [&](const Dim& dim, int64_t size) {
      const auto known = dim.expr ? try_evaluate(*dim.expr) : std::nullopt;
      return known ? known->integer == size : dim.size < 0 || dim.size == size;
    });
  };
  if (const TensorType* tensor = tensor_type_of(value))
    return type.kind == Type::Kind::Tensor && type.dtype.value_or(tensor->dtype) == tensor->dtype &&
           admits(tensor->shape);
  if (type.kind == Type::Kind::Scalar && value.get<double>()) return is_float(type.dtype.value_or(DType::F64));
  const auto sizes = sizes_of(type, value);
  return sizes && ((type.kind == Type::Kind::Scalar && is_float(type.dtype.value_or(DType::I64))) || admits(*sizes));
}

void Symbols::require(const Type& type, const Value& value, std::string_view what) const {
  if (!fits(type, value)) {
    Error error = bad_input("{} is declared as {}, but is {}", what, to_string(type, declared()), describe(value));
    if (const auto sizes = try_sizes(type); sizes && !type.fixed())
      error.note("here the declared sizes come to " + to_string(*sizes));
    throw error;
  }
  for (size_t i = 0; value.tuple() && type.kind == Type::Kind::Tuple && i < type.elements.size(); ++i) {
    const Value& element = (*value.tuple())[i];
    if (element.tuple() || !fits(type.elements[i], element))
      require(type.elements[i], element, fmt::format("{}.{}", what, i));
  }
}

}  // namespace assay
