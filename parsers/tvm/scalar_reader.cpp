#include "parsers/tvm/scalar_reader.h"

#include <map>

#include "ir/numerals.h"
#include "ops/numeric/rounding.h"

namespace assay::tvm {
namespace {

struct Spelling {
  ScalarOp op;
  bool swaps = false;
};

// Operators, and the spellings that are not a ScalarOp's own name.
const std::map<std::string_view, Spelling>& spellings() {
  using enum ScalarOp;
  // clang-format off
  static const std::map<std::string_view, Spelling> table = {
      {"+", {Add}}, {"-", {Sub}}, {"*", {Mul}}, {"/", {Div}}, {"//", {FloorDiv}}, {"%", {FloorMod}},
      {"&", {BitAnd}}, {"|", {BitOr}}, {"^", {BitXor}}, {"<<", {ShiftLeft}}, {">>", {ShiftRight}},
      {"==", {Equal}}, {"!=", {NotEqual}}, {"<", {Less}}, {"<=", {LessEqual}}, {">", {Less, true}}, {">=", {LessEqual, true}},
      {"Add", {Add}}, {"Sub", {Sub}}, {"Mul", {Mul}}, {"Div", {Div}}, {"truncdiv", {Div}}, {"Mod", {TruncMod}},
      {"fmod", {TruncMod}}, {"FloorDiv", {FloorDiv}}, {"FloorMod", {FloorMod}}, {"Min", {Min}}, {"Max", {Max}},
      {"EQ", {Equal}}, {"NE", {NotEqual}}, {"LT", {Less}}, {"LE", {LessEqual}}, {"GT", {Less, true}}, {"GE", {LessEqual, true}},
      {"fabs", {Abs}}};
  // clang-format on
  return table;
}

// The text of a bare number, with its sign.
std::optional<std::string> bare_number(const Py& py) {
  if (py.kind == Py::Kind::Number) return std::string(py.text);
  if (py.kind == Py::Kind::Operator && py.text == "-" && py.items.size() == 1 && py.items[0].kind == Py::Kind::Number) {
    return "-" + std::string(py.items[0].text);
  }
  return std::nullopt;
}

ExprPtr read_number(const std::string& text, DType dtype, const Span& span) {
  if (const auto integer = is_float(dtype) ? std::nullopt : parse_integer(text)) {
    if (wrap_to(dtype, *integer) != *integer) throw bad_input("{} does not fit in {}", text, name_of(dtype)).at(span);
    return make_constant(dtype, Scalar::of_integer(*integer), span);
  }
  const auto real = parse_real(text);
  if (!real) throw bad_input("this is not a number").at(span);
  return make_constant(dtype, scalar_of(dtype, *real), span);
}

DType common_type(DType a, DType b) {
  if (is_float(a) != is_float(b)) return is_float(a) ? a : b;
  if (a == DType::Bool || b == DType::Bool) return a == DType::Bool ? b : a;
  if (bits_of(a) != bits_of(b)) return bits_of(a) > bits_of(b) ? a : b;
  return is_unsigned_int(b) ? b : a;
}

ExprPtr make_truth(bool value, const Span& span) { return make_constant(DType::Bool, Scalar::of_integer(value), span); }

}  // namespace

DType read_dtype(const Py& string) {
  const std::string& name = string.as_string();
  if (const auto dtype = parse_dtype(name)) return *dtype;
  if (name == "handle" || name.starts_with("float") || parse_dtype(name.substr(0, name.find('x')))) {
    throw NotSupported("the type " + name, string.span);
  }
  throw bad_input("\"{}\" is not a type", name).at(string.span);
}

ExprPtr make_constant(DType dtype, Scalar value, const Span& span) {
  return std::make_shared<const Expr>(Expr{.dtype = dtype, .value = value, .span = span});
}

ExprPtr make_cast(ExprPtr value, DType dtype) {
  if (value->dtype == dtype) return value;
  const Span span = value->span;
  return std::make_shared<const Expr>(
      Expr{.kind = Expr::Kind::Apply, .dtype = dtype, .op = ScalarOp::Cast, .args = {std::move(value)}, .span = span});
}

ExprPtr make_apply(ScalarOp op, std::vector<ExprPtr> args, const Span& span) {
  const size_t first = op == ScalarOp::Select ? 1 : 0;
  const DType dtype = common_type(args[first]->dtype, args.back()->dtype);
  if (!is_defined_on(op, dtype)) throw bad_input("{} is not defined on {}", name_of(op), name_of(dtype)).at(span);
  for (size_t i = 0; i < args.size(); ++i) args[i] = make_cast(args[i], i < first ? DType::Bool : dtype);
  return std::make_shared<const Expr>(Expr{.kind = Expr::Kind::Apply,
                                           .dtype = is_comparison(op) ? DType::Bool : dtype,
                                           .op = op,
                                           .args = std::move(args),
                                           .span = span});
}

int ScalarReader::declare(std::string_view name, DType dtype) {
  const int id = static_cast<int>(symbols_.size());
  symbols_.push_back({std::string(name), dtype});
  names.define(name, {false, id});
  return id;
}

bool ScalarReader::read_declaration(const PyStatement& statement) {
  if (statement.kind != PyStatement::Kind::Assign) return false;
  const auto targets = statement.target.elements();
  const auto values = statement.value.elements();
  std::vector<DType> dtypes;
  for (const Py* value : values) {
    if (value->kind != Py::Kind::Call) return false;
    const auto dtype = value->builtin() == "var" ? read_dtype(value->required(0)) : parse_dtype(value->builtin());
    if (!dtype || (value->builtin() != "var" && value->argument(0))) return false;
    dtypes.push_back(*dtype);
  }
  if (targets.size() != dtypes.size()) throw bad_input("the two sides differ in length").at(statement.span);
  for (size_t i = 0; i < targets.size(); ++i) {
    if (!names.find(targets[i]->text)) declare(targets[i]->text, dtypes[i]);
  }
  return true;
}

ExprPtr ScalarReader::variable(int id, const Span& span) const {
  return std::make_shared<const Expr>(
      Expr{.kind = Expr::Kind::Variable, .dtype = symbols_[id].dtype, .id = id, .span = span});
}

ExprPtr ScalarReader::read(const Py& py) {
  if (const auto number = bare_number(py)) {
    const auto integer = parse_integer(*number);
    return read_number(*number,
                       !integer                                   ? DType::F32
                       : wrap_to(integers_, *integer) == *integer ? integers_
                                                                  : DType::I64,
                       py.span);
  }
  switch (py.kind) {
    case Py::Kind::Name: return read_name(py);
    case Py::Kind::Operator: return read_operator(py);
    case Py::Kind::Call: return read_call(py);
    case Py::Kind::Subscript: return read_access(py);
    case Py::Kind::Slice: throw NotSupported("vector accesses", py.span);
    default: throw bad_input("expected a scalar expression").at(py.span);
  }
}

ExprPtr ScalarReader::read_as(const Py& py, DType dtype) {
  if (const auto number = bare_number(py)) return read_number(*number, dtype, py.span);
  return make_cast(read(py), dtype);
}

ExprPtr ScalarReader::read_integer(const Py& py) {
  ExprPtr value = read(py);
  if (!is_int(value->dtype)) throw bad_input("expected an integer, but this is {}", name_of(value->dtype)).at(py.span);
  return value;
}

ExprPtr ScalarReader::read_size(const Py& py) {
  declares_names_ = py.kind == Py::Kind::String;
  ExprPtr size = declares_names_ ? read_integer(parse_quoted(py)) : read_integer(py);
  declares_names_ = false;
  return size;
}

ExprPtr ScalarReader::read_name(const Py& py) {
  if (py.text == "True" || py.text == "False") return make_truth(py.text == "True", py.span);
  if (const Meaning* meaning = names.find(py.text)) {
    if (meaning->is_buffer) throw bad_input("the buffer `{}` needs an index here", py.text).at(py.span);
    return variable(meaning->id, py.span);
  }
  if (names.find(py.text.substr(0, py.text.find('.'))))
    throw NotSupported("buffer." + std::string(py.builtin()), py.span);
  if (!declares_names_) throw bad_input("`{}` is not defined", py.text).at(py.span);
  return variable(declare(py.text, integers_), py.span);
}

ExprPtr ScalarReader::read_access(const Py& py) {
  const Py& base = py.items[0];
  const Meaning* meaning = base.kind == Py::Kind::Name ? names.find(base.text) : nullptr;
  if (!meaning || !meaning->is_buffer) throw bad_input("`{}` is not a buffer", base.span.text()).at(base.span);
  const Buffer& buffer = buffers_[meaning->id];
  Expr load{.kind = Expr::Kind::Load, .dtype = buffer.dtype, .id = meaning->id, .span = py.span};
  for (size_t i = 1; i < py.items.size(); ++i) {
    for (const Py* index : py.items[i].elements()) load.args.push_back(read_integer(*index));
  }
  if (load.args.size() != buffer.shape.size()) {
    throw bad_input("{} has {} axes, but {} indices are given", buffer.name, buffer.shape.size(), load.args.size())
        .at(py.span);
  }
  return std::make_shared<const Expr>(std::move(load));
}

// A bare number takes the other operand's type, if it is of the same kind or an integer that fits.
std::vector<ExprPtr> ScalarReader::read_pair(const Py& a, const Py& b) {
  std::vector<ExprPtr> pair = {read(a), read(b)};
  for (size_t i = 0; i < 2; ++i) {
    const Py& py = i == 0 ? a : b;
    const DType other = pair[1 - i]->dtype;
    if (!bare_number(py) || bare_number(i == 0 ? b : a)) continue;
    const bool fits =
        is_int(other) && is_int(pair[i]->dtype) && wrap_to(other, pair[i]->value.integer) == pair[i]->value.integer;
    if (is_float(other) || fits) pair[i] = read_as(py, other);
  }
  return pair;
}

ExprPtr ScalarReader::read_binary(ScalarOp op, const Py& a, const Py& b, const Span& span) {
  return make_apply(op, read_pair(a, b), span);
}

ExprPtr ScalarReader::read_select(const Py& condition, const Py& a, const Py& b, const Span& span) {
  const std::vector<ExprPtr> arms = read_pair(a, b);
  return make_apply(ScalarOp::Select, {read(condition), arms[0], arms[1]}, span);
}

ExprPtr ScalarReader::read_operator(const Py& py) {
  const std::vector<Py>& items = py.items;
  if (py.text == "if") return read_select(items[0], items[1], items[2], py.span);
  if (items.size() == 1) {
    if (py.text == "+") return read(items[0]);
    const ExprPtr operand = py.text == "not" ? read_as(items[0], DType::Bool) : read(items[0]);
    return make_apply(py.text == "-" ? ScalarOp::Neg : ScalarOp::BitNot, {operand}, py.span);
  }
  // As selections, so that the right side is not evaluated when the left decides.
  if (py.text == "and" || py.text == "or") {
    const ExprPtr left = read(items[0]);
    const ExprPtr right = read_as(items[1], DType::Bool);
    const ExprPtr decided = make_truth(py.text == "or", py.span);
    return make_apply(ScalarOp::Select, {left, py.text == "or" ? decided : right, py.text == "or" ? right : decided},
                      py.span);
  }
  const auto found = spellings().find(py.text);
  if (found == spellings().end()) throw bad_input("TVMScript has no operator {}", py.text).at(py.span);
  const auto [op, swaps] = found->second;
  return read_binary(op, items[swaps ? 1 : 0], items[swaps ? 0 : 1], py.span);
}

ExprPtr ScalarReader::read_call(const Py& py) {
  const std::string_view name = py.builtin();
  if (const auto dtype = parse_dtype(name)) {
    const Py& value = py.required(0);
    if (value.kind == Py::Kind::String) return read_number(value.string, *dtype, py.span);
    if (const auto number = bare_number(value)) return read_number(*number, *dtype, py.span);
    return make_cast(read(value), *dtype);
  }
  if (name == "Cast") return make_cast(read(py.required(1, "value")), read_dtype(py.required(0, "dtype")));
  if (name == "cast") return make_cast(read(py.required(0, "value")), read_dtype(py.required(1, "dtype")));
  if (name == "likely") return read(py.required(0));
  if (name == "Select" || name == "if_then_else")
    return read_select(py.required(0), py.required(1), py.required(2), py.span);
  if (name == "And" || name == "Or" || name == "Not") {
    Py spelled_out{.kind = Py::Kind::Operator,
                   .text = name == "And"  ? "and"
                           : name == "Or" ? "or"
                                          : "not",
                   .span = py.span};
    for (size_t i = 0; i < (name == "Not" ? 1U : 2U); ++i) spelled_out.items.push_back(py.required(i));
    return read_operator(spelled_out);
  }
  if (name == "reinterpret") {
    const bool type_first = py.required(0).kind == Py::Kind::String;
    const DType dtype = read_dtype(py.required(type_first ? 0 : 1, "dtype"));
    const ExprPtr value = read(py.required(type_first ? 1 : 0));
    if (bits_of(dtype) != bits_of(value->dtype)) {
      throw bad_input("cannot reinterpret {} as {}", name_of(value->dtype), name_of(dtype)).at(py.span);
    }
    return std::make_shared<const Expr>(
        Expr{.kind = Expr::Kind::Apply, .dtype = dtype, .op = ScalarOp::Reinterpret, .args = {value}, .span = py.span});
  }
  const auto alias = spellings().find(name);
  const auto op = alias != spellings().end() ? alias->second.op : parse_scalar_op(name);
  if (!op || operand_count(*op) > 2) throw NotSupported(std::string(py.items[0].span.text()), py.span);
  if (operand_count(*op) == 1) return make_apply(*op, {read(py.required(0))}, py.span);
  const bool swaps = alias != spellings().end() && alias->second.swaps;
  return read_binary(*op, py.required(swaps ? 1 : 0), py.required(swaps ? 0 : 1), py.span);
}

}  // namespace assay::tvm
