// The types and operands of a Relax function.
#include <algorithm>

#include "ir/numerals.h"
#include "ops/engine/term.h"
#include "ops/index_map.h"
#include "ops/numeric/rounding.h"
#include "parsers/tvm/outline.h"
#include "parsers/tvm/relax_reader.h"

namespace assay::tvm {
namespace {

Arg from_scalar(const ExprPtr& expr) {
  if (expr->kind != Expr::Kind::Constant) return {.kind = Arg::Kind::Symbolic, .expr = expr};
  // The expression stays, for the ops that ask its type.
  return {.value = is_float(expr->dtype) ? Value(expr->value.real) : Value(expr->value.integer), .expr = expr};
}

Value read_index_map(const Py& lambda) {
  if (lambda.kind != Py::Kind::Lambda) throw bad_input("expected a lambda").at(lambda.span);
  const auto map = std::make_shared<IndexMap>();
  ScalarReader scalars(map->indices, DType::I64);
  for (size_t i = 0; i + 1 < lambda.items.size(); ++i) scalars.declare(lambda.items[i].text, DType::I64);
  for_each_py(lambda.items.back(), [&](const Py& py) {
    if (py.kind == Py::Kind::Name && py.builtin().empty() && !scalars.names.find(py.text))
      throw NotSupported("index maps with symbolic sizes", py.span);
  });
  for (const Py* result : lambda.items.back().elements()) map->results.push_back(scalars.read_integer(*result));
  return std::shared_ptr<Object>(map);
}

}  // namespace

// A variable that holds a scalar may stand in an expression. It then gets a symbol, which its binding sets.
ExprPtr FunctionReader::read_scalar(const Py& py) {
  const auto add_symbol = [&](const Py& name) {
    const int* id = variable_named(name);
    if (!id) return;
    Type& type = function_.variables[*id].type;
    if (type.kind == Type::Kind::Any) type.kind = Type::Kind::Scalar;
    if (type.kind != Type::Kind::Scalar || (type.dims && scalars_.names.find(name.text))) return;
    type.dims = {
        {{.expr = scalars_.variable(scalars_.declare(name.text, type.dtype.value_or(DType::I64)), name.span)}}};
  };
  for_each_py(py.kind == Py::Kind::String ? parse_quoted(py) : py, add_symbol);
  return py.kind == Py::Kind::String ? scalars_.read_size(py) : scalars_.read(py);
}

Dim FunctionReader::read_dim(const Py& py) {
  const ExprPtr size = read_scalar(py);
  if (!is_int(size->dtype)) throw bad_input("expected an integer, but this is {}", name_of(size->dtype)).at(py.span);
  return size->kind == Expr::Kind::Constant ? Dim{.size = size->value.integer} : Dim{.expr = size};
}

std::optional<std::vector<Dim>> FunctionReader::read_dims(const Py& sizes, const Py& rank) {
  if (sizes.builtin() == "shape") return read_dims(sizes.required(0), rank);
  if (const int* id = variable_named(sizes); id && function_.variables[*id].type.dims) {
    // The shape is a variable's value: each of its sizes that has no symbol gets one.
    std::optional<std::vector<Dim>>& dims = function_.variables[*id].type.dims;
    for (size_t axis = 0; dims && axis < dims->size(); ++axis) {
      if (!(*dims)[axis].is_unknown()) continue;
      function_.symbols.push_back({fmt::format("{}[{}]", sizes.text, axis)});
      (*dims)[axis].expr = scalars_.variable(static_cast<int>(function_.symbols.size()) - 1, sizes.span);
    }
    return dims;
  }
  if (!sizes.is_sequence()) {
    const int64_t count = rank ? parse_integer(rank.span.text()).value_or(-1) : -1;
    return count < 0 || count > Nesting::kLimit ? std::nullopt : std::optional(std::vector<Dim>(count));
  }
  std::vector<Dim> dims;
  for (const Py& size : sizes.items) dims.push_back(read_dim(size));
  return dims;
}

Type FunctionReader::read_type(const Py& py) {
  const std::string_view name = py.builtin();
  Type type;
  if (py.is_sequence() || name == "Tuple") {
    type.kind = Type::Kind::Tuple;
    for (size_t i = py.is_sequence() ? 0 : 1; i < py.items.size(); ++i) type.elements.push_back(read_type(py.items[i]));
  } else if (name == "Tensor") {
    type = {.kind = Type::Kind::Tensor, .dims = read_dims(py.argument(0, "shape"), py.argument(kKeyword, "ndim"))};
    const Py& dtype = py.argument(py.argument(0).kind == Py::Kind::String ? 0 : 1, "dtype");
    if (dtype && !dtype.as_string().empty() && dtype.string != "void") type.dtype = read_dtype(dtype);
  } else if (name == "Shape") {
    type = {.kind = Type::Kind::Shape, .dims = read_dims(py.argument(0, "values"), py.argument(kKeyword, "ndim"))};
  } else if (name == "Prim") {
    const Py& dtype = py.argument(0, "dtype");
    type = {.kind = Type::Kind::Scalar, .dtype = dtype ? read_dtype(dtype) : DType::I64};
    if (const Py& value = py.argument(kKeyword, "value"); value && is_int(*type.dtype)) type.dims = {{read_dim(value)}};
  } else if (const auto dtype = parse_dtype(name)) {
    type = {.kind = Type::Kind::Scalar, .dtype = dtype};
  } else if (name == "Str" || name == "String") {
    type.kind = Type::Kind::String;
  } else if (name == "Object" || name == "Any" || name == "Callable") {
    type.kind = Type::Kind::Object;
  } else if (py && !py.is_name("None")) {
    throw NotSupported(std::string(py.span.text().substr(0, py.span.text().find('('))), py.span);
  }
  return type;
}

bool FunctionReader::is_literal(const Py& call) {
  constexpr std::array<std::string_view, 10> kLiterals = {"shape", "prim_value", "str",        "dtype",  "tuple",
                                                          "const", "null_value", "ExternFunc", "device", "index_map"};
  const std::string_view callee = call.items[0].text;
  const std::string_view prefix = callee.substr(0, callee.find('.'));
  if (prefix == "cls" || prefix == "Module") return false;
  return std::ranges::count(kLiterals, call.builtin()) > 0 || parse_dtype(call.builtin()) || prefix == "T" ||
         prefix == "tir" || prefix == "tirx";
}

Arg FunctionReader::read_items(Arg::Kind kind, const std::vector<Py>& items, size_t first, Region& region) {
  Arg arg{.kind = kind};
  for (size_t i = first; i < items.size(); ++i) {
    const Dim size = kind == Arg::Kind::Shape ? read_dim(items[i]) : Dim();
    arg.items.push_back(kind != Arg::Kind::Shape ? read_arg(items[i], region)
                        : size.expr              ? from_scalar(size.expr)
                                                 : Arg::literal(size.size));
  }
  return arg;
}

Arg FunctionReader::read_arg(const Py& py, Region& region) {
  if (py.is_sequence() || py.kind == Py::Kind::Dict) return read_items(Arg::Kind::Tuple, py.items, 0, region);
  if (py.kind == Py::Kind::String) return Arg::literal(py.string);
  if (py.is_name("None")) return Arg::literal({});
  if (const int* id = variable_named(py)) return Arg::variable(*id);
  if ((py.kind == Py::Kind::Name && !py.builtin().empty()) || py.builtin() == "ExternFunc")
    return {.kind = Arg::Kind::Function, .value = global_name(py)};
  if (py.kind == Py::Kind::Subscript) return read_subscript(py, region);
  if (py.kind == Py::Kind::Lambda) return Arg::literal(read_index_map(py));
  // A Python float is a double.
  if (const auto real = parse_real(py.span.text()); real && py.kind != Py::Kind::Name && !parse_integer(py.span.text()))
    return Arg::literal(*real);
  if (py.kind != Py::Kind::Call) return from_scalar(read_scalar(py));
  if (const auto real = py.items[0].is_name("float") ? parse_real(py.required(0).string) : std::nullopt)
    return Arg::literal(*real);
  if (!is_literal(py)) {
    read_binding({}, {}, py, py.span, region);
    return Arg::variable(region.nodes.back().results[0]);
  }

  const std::string_view name = py.builtin();
  if (name == "shape" && !py.required(0).is_sequence()) return read_arg(py.required(0), region);
  if (name == "shape") return read_items(Arg::Kind::Shape, py.required(0).items, 0, region);
  if (name == "tuple") return read_items(Arg::Kind::Tuple, py.items, 1, region);
  if (name == "prim_value" || name == "str" || name == "dtype") return read_arg(py.required(0), region);
  if (name == "index_map") return Arg::literal(read_index_map(py.required(0)));
  if (name == "const") return Arg::literal(read_constant(py));
  if (name == "null_value" || name == "device") return Arg::literal({});
  return from_scalar(read_scalar(py));
}

// tuple[i], or metadata[key][i]
Arg FunctionReader::read_subscript(const Py& py, Region& region) {
  const Py& base = py.items[0];
  const int64_t index = parse_integer(py.required(0).span.text()).value_or(-1);
  if (index < 0 || index > INT32_MAX) throw bad_input("expected the number of an element").at(py.required(0).span);
  if (base.kind == Py::Kind::Subscript && base.items[0].is_name("metadata")) return read_metadata_entry(py, index);
  return {.kind = Arg::Kind::Item, .id = static_cast<int>(index), .items = {read_arg(base, region)}};
}

Arg FunctionReader::read_metadata_entry(const Py& py, int64_t index) {
  const std::string& key = py.items[0].required(0).as_string();
  if (key.find("Const") == std::string::npos) throw NotSupported(key + " in the metadata", py.span);
  Constant constant{
      .kind = Constant::Kind::Omitted, .name = fmt::format("{}.{}", scope_.constants, index), .span = py.span};
  const auto known = std::ranges::find(module_.constants, constant.name, &Constant::name);
  Arg arg{.kind = Arg::Kind::Constant, .id = static_cast<int>(known - module_.constants.begin())};
  if (known != module_.constants.end()) return arg;
  if (scope_.metadata) {
    const auto tensors = scope_.metadata->find(key);
    if (tensors == scope_.metadata->end() || index >= std::ssize(tensors->second) || !tensors->second[index])
      throw bad_input("the metadata has no such tensor").at(py.span);
    constant.kind = Constant::Kind::Printed;
    constant.numbers = tensors->second[index];
    constant.type = Type::of(constant.numbers.type());
  }
  module_.constants.push_back(std::move(constant));
  return arg;
}

Tensor FunctionReader::read_constant(const Py& call) {
  const Py& value = call.required(0, "value");
  TensorType type;
  const Py* level = &value;
  for (; level->is_sequence() && !level->items.empty(); level = level->items.data())
    type.shape.push_back(std::ssize(level->items));
  const Py& dtype = call.argument(1, "dtype");
  type.dtype = dtype ? read_dtype(dtype) : scalars_.read(*level)->dtype;
  if (!dtype && type.dtype == DType::I64) type.dtype = DType::I32;
  std::vector<Scalar> elements;
  read_elements(value, type, 0, elements);
  return tensor_of(type, elements);
}

void FunctionReader::read_elements(const Py& py, const TensorType& type, size_t axis, std::vector<Scalar>& elements) {
  if (axis < type.shape.size()) {
    if (!py.is_sequence() || std::ssize(py.items) != type.shape[axis])
      throw bad_input("expected {} elements", type.shape[axis]).at(py.span);
    for (const Py& item : py.items) read_elements(item, type, axis + 1, elements);
    return;
  }
  const Py& word = py.kind == Py::Kind::Call && py.items[0].is_name("float") ? py.required(0) : py;
  if (const auto real = is_float(type.dtype)
                            ? parse_real(word.kind == Py::Kind::String ? word.string : word.span.text())
                            : std::nullopt) {
    return elements.push_back(scalar_of(type.dtype, *real));
  }
  const ExprPtr number = scalars_.read_as(word, type.dtype);
  if (number->kind != Expr::Kind::Constant) throw bad_input("expected a value of {}", name_of(type.dtype)).at(py.span);
  elements.push_back(number->value);
}

}  // namespace assay::tvm
