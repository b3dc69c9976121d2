// Reads a Relax function into a graph.
#include <algorithm>

#include "ir/numerals.h"
#include "ops/numeric/rounding.h"
#include "ops/op.h"
#include "parsers/tvm/module.h"
#include "parsers/tvm/scalar_reader.h"

namespace assay::tvm {
namespace {

using Kind = PyStatement::Kind;

constexpr size_t kKeyword = Py::kByKeywordOnly;

class FunctionReader {
 public:
  FunctionReader(Function& function, Module& module)
      : function_(function), module_(module), scalars_(function.symbols, DType::I64) {}

  void read(const PyStatement& definition) {
    for (const PyStatement& statement : definition.body) scalars_.read_declaration(statement);
    for (const PyStatement& parameter : definition.parameters) {
      function_.body.parameters.push_back(declare(parameter.target, read_type(parameter.annotation)));
    }
    read_statements(definition.body, function_.body);
    function_.result_type = read_type(definition.annotation);
    if (function_.body.results.empty())
      throw bad_input("{} does not end in a return; it may be cut short", function_.name).at(definition.span);
  }

 private:
  int declare(const Py& name, Type type) {
    if (name && name.kind != Py::Kind::Name) throw bad_input("expected a name").at(name.span);
    const int id = static_cast<int>(function_.variables.size());
    function_.variables.push_back({std::string(name.text), std::move(type), name.span});
    if (name) names_.define(name.text, id);
    return id;
  }

  Dim read_dim(const Py& py) {
    const ExprPtr size = scalars_.read_size(py);
    return size->kind == Expr::Kind::Constant ? Dim{.size = size->value.integer} : Dim{.expr = size};
  }

  std::optional<std::vector<Dim>> read_dims(const Py& sizes, const Py& rank) {
    if (sizes.builtin() == "shape") return read_dims(sizes.required(0), rank);
    if (!sizes.is_sequence()) {
      const int64_t count = rank ? parse_integer(rank.span.text()).value_or(-1) : -1;
      return count < 0 || count > Nesting::kLimit ? std::nullopt : std::optional(std::vector<Dim>(count));
    }
    std::vector<Dim> dims;
    for (const Py& size : sizes.items) dims.push_back(read_dim(size));
    return dims;
  }

  Type read_type(const Py& py) {
    const std::string_view name = py.builtin();
    Type type;
    if (py.is_sequence() || name == "Tuple") {
      type.kind = Type::Kind::Tuple;
      for (size_t i = py.is_sequence() ? 0 : 1; i < py.items.size(); ++i)
        type.elements.push_back(read_type(py.items[i]));
    } else if (name == "Tensor") {
      type = {.kind = Type::Kind::Tensor, .dims = read_dims(py.argument(0, "shape"), py.argument(kKeyword, "ndim"))};
      const Py& dtype = py.argument(py.argument(0).kind == Py::Kind::String ? 0 : 1, "dtype");
      if (dtype && !dtype.as_string().empty() && dtype.string != "void") type.dtype = read_dtype(dtype);
    } else if (name == "Shape") {
      type = {.kind = Type::Kind::Shape, .dims = read_dims(py.argument(0, "values"), py.argument(kKeyword, "ndim"))};
    } else if (name == "Prim") {
      const Py& dtype = py.argument(0, "dtype");
      type = {.kind = Type::Kind::Scalar, .dtype = dtype ? read_dtype(dtype) : DType::I64};
      if (const Py& value = py.argument(kKeyword, "value"); value && is_int(*type.dtype))
        type.dims = {{read_dim(value)}};
    } else if (const auto dtype = parse_dtype(name)) {
      type = {.kind = Type::Kind::Scalar, .dtype = dtype};
    } else if (name == "Object" || name == "Any" || name == "Callable") {
      type.kind = Type::Kind::Object;
    } else if (py && !py.is_name("None")) {
      throw NotSupported(std::string(py.span.text().substr(0, py.span.text().find('('))), py.span);
    }
    return type;
  }

  void read_statements(const std::vector<PyStatement>& statements, Region& region) {
    for (const PyStatement& statement : statements) {
      if (!region.results.empty()) throw bad_input("this comes after the return").at(statement.span);
      read_statement(statement, region);
    }
  }

  void read_statement(const PyStatement& statement, Region& region) {
    const Py& value = statement.value;
    switch (statement.kind) {
      case Kind::Assign:
        if (scalars_.read_declaration(statement) || statement.target.is_name("cls")) return;
        return read_binding(statement.target, statement.annotation, value, statement.span, region);
      case Kind::Expression:
        if (value.kind == Py::Kind::String || value.builtin() == "func_attr" || value.builtin() == "output") return;
        if (value.kind != Py::Kind::Call) throw bad_input("expected a statement").at(statement.span);
        return read_binding({}, {}, value, statement.span, region);
      case Kind::With:
        if (value.builtin() != "dataflow") throw bad_input("expected R.dataflow()").at(value.span);
        return read_statements(statement.body, region);
      case Kind::If: return read_branch(statement, region);
      case Kind::Return:
        return region.results.push_back(value ? read_arg(value, region) : Arg{.kind = Arg::Kind::Tuple});
      case Kind::Def: throw NotSupported("nested functions", statement.span);
      default: throw bad_input("a Relax function cannot hold this statement").at(statement.span);
    }
  }

  // Both arms end by binding the same name, which is the result.
  void read_branch(const PyStatement& statement, Region& region) {
    Node node{.kind = Node::Kind::Branch,
              .callee = "if",
              .operands = {{"", read_arg(statement.value, region)}},
              .span = statement.span};
    std::vector<Span> results;
    for (const auto* arm : {&statement.body, &statement.otherwise}) {
      const size_t scope = names_.open();
      Region& inner = node.regions.emplace_back();
      read_statements(*arm, inner);
      names_.close(scope);
      if (inner.nodes.empty() || !inner.results.empty()) break;
      inner.results.push_back(Arg::variable(inner.nodes.back().results[0]));
      results.push_back(function_.variables[inner.results[0].id].span);
    }
    if (results.size() != 2 || !results[0] || !results[1] || results[0].text() != results[1].text()) {
      throw bad_input("both arms of an `if` must end by binding the same name").at(statement.span);
    }
    node.results = {declare({.kind = Py::Kind::Name, .text = results[0].text(), .span = results[0]}, {})};
    region.nodes.push_back(std::move(node));
  }

  void read_binding(const Py& target, const Py& annotation, const Py& value, const Span& span, Region& region) {
    if (!value) throw bad_input("expected `=`").at(span);
    Node node{.kind = Node::Kind::Bind, .span = target && annotation ? value.span : span};
    Type type = read_type(annotation);
    if (value.builtin() == "match_cast") {
      node.operands = {{"", read_arg(value.required(0), region)}};
      type = read_type(value.required(1));
    } else if (value.kind == Py::Kind::Call && !is_literal(value)) {
      read_call(value, node, type, region);
    } else {
      node.operands = {{"", read_arg(value, region)}};
    }
    if (target.is_sequence()) {
      for (const Py& name : target.items) node.results.push_back(declare(name, {}));
    } else {
      node.results = {declare(target, std::move(type))};
    }
    region.nodes.push_back(std::move(node));
  }

  static bool is_literal(const Py& call) {
    const std::string_view name = call.builtin();
    return name == "shape" || name == "prim_value" || name == "str" || name == "dtype" || name == "tuple" ||
           name == "const" || name == "null_value" || parse_dtype(name) || call.items[0].text.starts_with("T.");
  }

  static std::string callee_of(const Py& py) {
    if (py.kind == Py::Kind::String) return py.string;
    if (py.builtin() == "ExternFunc") return py.required(0).as_string();
    if (py.kind != Py::Kind::Name) throw bad_input("expected the name of a function").at(py.span);
    return std::string(py.text.substr(py.text.find('.') + 1));
  }

  void read_call(const Py& call, Node& node, Type& type, Region& region) {
    const std::string_view name = call.builtin();
    const std::string_view head = call.items[0].text.substr(0, call.items[0].text.find('.'));
    node.kind = Node::Kind::Call;
    if (name == "call_tir" || name == "call_dps_packed" || name == "call_tir_inplace") {
      return read_destination_call(call, node, region);
    }
    const bool is_packed = name == "call_packed" || name == "call_pure_packed";
    node.callee = callee_of(is_packed ? call.required(0) : call.items[0]);
    for (size_t i = is_packed ? 2 : 1; i < call.items.size(); ++i) {
      const Py& item = call.items[i];
      if (item.kind != Py::Kind::Keyword) {
        node.operands.push_back({"", read_arg(item, region)});
      } else if (item.text != "sinfo_args" && item.text != "ty_args") {
        node.operands.push_back({std::string(item.text), read_arg(item.items[0], region)});
      } else if (const auto types = item.items[0].elements(); type.kind == Type::Kind::Any) {
        type = read_type(types.size() == 1 ? *types[0] : item.items[0]);
      }
    }
    if (is_packed || name.empty() || (head != "R" && head != "relax")) return;
    node.kind = Node::Kind::Op;
    if (!bind_op(node, "relax"))
      module_.unsupported.push_back({function_.name, std::string(call.items[0].text), call.span});
  }

  void read_destination_call(const Py& call, Node& node, Region& region) {
    const bool in_place = call.builtin() == "call_tir_inplace";
    node.callee = callee_of(call.required(0));
    Arg args = read_arg(call.required(1, "args"), region);
    if (args.kind != Arg::Kind::Tuple) args = {.kind = Arg::Kind::Tuple, .items = {args}};
    for (Arg& arg : args.items) node.operands.push_back({"", std::move(arg)});
    const Py& newer = call.argument(kKeyword, "out_ty");
    const Py& outputs = newer ? newer : call.required(in_place ? 3 : 2, "out_sinfo");
    node.destination = read_type(outputs.is_sequence() && outputs.items.size() == 1 ? outputs.items[0] : outputs);
    if (const Py& scalars = call.argument(in_place ? 4 : 3, "tir_vars")) node.trailing = read_arg(scalars, region);
    if (!in_place) return;
    for (const Py* index : call.required(2, "inplace_indices").elements())
      node.in_place.push_back(read_dim(*index).size);
  }

  Arg read_items(Arg::Kind kind, const std::vector<Py>& items, size_t first, Region& region) {
    Arg arg{.kind = kind};
    for (size_t i = first; i < items.size(); ++i) {
      arg.items.push_back(kind == Arg::Kind::Shape ? from_scalar(scalars_.read_size(items[i]))
                                                   : read_arg(items[i], region));
    }
    return arg;
  }

  static Arg from_scalar(const ExprPtr& expr) {
    if (expr->kind != Expr::Kind::Constant) return {.kind = Arg::Kind::Symbolic, .expr = expr};
    return is_float(expr->dtype) ? Arg::literal(expr->value.real) : Arg::literal(expr->value.integer);
  }

  Arg read_arg(const Py& py, Region& region) {
    if (py.is_sequence()) return read_items(Arg::Kind::Tuple, py.items, 0, region);
    if (py.kind == Py::Kind::String) return Arg::literal(py.string);
    if (py.is_name("None")) return Arg::literal({});
    if (const int* id = py.kind == Py::Kind::Name ? names_.find(py.text) : nullptr) return Arg::variable(*id);
    if (py.kind == Py::Kind::Name && py.text.starts_with("cls.")) return Arg::literal(callee_of(py));
    if (py.kind == Py::Kind::Subscript) return read_subscript(py, region);
    if (py.kind == Py::Kind::Dict || py.kind == Py::Kind::Lambda)
      throw NotSupported("operands that are functions or dictionaries", py.span);
    // A Python float is a double.
    if (const auto real = parse_real(py.span.text());
        real && py.kind != Py::Kind::Name && !parse_integer(py.span.text())) {
      return Arg::literal(*real);
    }
    if (py.kind != Py::Kind::Call) return from_scalar(scalars_.read(py));

    const std::string_view name = py.builtin();
    if (name == "shape") return read_items(Arg::Kind::Shape, py.required(0).items, 0, region);
    if (name == "tuple") return read_items(Arg::Kind::Tuple, py.items, 1, region);
    if (name == "prim_value" || name == "str" || name == "dtype") return read_arg(py.required(0), region);
    if (name == "const") return Arg::literal(read_constant(py));
    if (name == "null_value") return Arg::literal({});
    if (is_literal(py)) return from_scalar(scalars_.read(py));
    read_binding({}, {}, py, py.span, region);
    return Arg::variable(region.nodes.back().results[0]);
  }

  // tuple[i], or metadata[key][i]
  Arg read_subscript(const Py& py, Region& region) {
    const Py& base = py.items[0];
    const int64_t index = parse_integer(py.required(0).span.text()).value_or(-1);
    if (index < 0 || index > INT32_MAX) throw bad_input("expected the number of an element").at(py.required(0).span);
    if (base.kind != Py::Kind::Subscript || !base.items[0].is_name("metadata")) {
      return {.kind = Arg::Kind::Item, .id = static_cast<int>(index), .items = {read_arg(base, region)}};
    }
    if (py.span.source->text.rfind("load_json(", py.span.begin) != std::string::npos) {
      throw NotSupported("constants in printed metadata", py.span);
    }
    const std::string name = fmt::format("metadata.{}", index);
    const auto known = std::ranges::find(module_.constants, name, &Constant::name);
    const auto id = static_cast<int>(known - module_.constants.begin());
    if (known == module_.constants.end())
      module_.constants.push_back({.kind = Constant::Kind::Omitted, .name = name, .span = py.span});
    return {.kind = Arg::Kind::Constant, .id = id};
  }

  Tensor read_constant(const Py& call) {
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

  void read_elements(const Py& py, const TensorType& type, size_t axis, std::vector<Scalar>& elements) {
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
    if (number->kind != Expr::Kind::Constant)
      throw bad_input("expected a value of {}", name_of(type.dtype)).at(py.span);
    elements.push_back(number->value);
  }

  Function& function_;
  Module& module_;
  ScalarReader scalars_;
  Scopes<int> names_;
};

}  // namespace

void read_function(const PyStatement& definition, Module& module) {
  Function& function = module.functions.emplace_back(
      Function{.name = std::string(definition.target.text), .dialect = "relax", .span = definition.target.span});
  try {
    FunctionReader(function, module).read(definition);
  } catch (const NotSupported& lacking) {
    module.unsupported.push_back({function.name, lacking.what_is, lacking.span});
  }
}

}  // namespace assay::tvm
