#include "parsers/tvm/scalar_reader.h"

#include <map>

#include "ir/numerals.h"
#include "ops/numeric/rounding.h"
#include "parsers/tvm/tir/site.h"

namespace assay::tvm {
namespace {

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
      {"fabs", {Abs}}, {"div", {Div}}, {"power", {Pow}}, {"round", {RoundAway}}, {"LShift", {ShiftLeft}}, {"RShift", {ShiftRight}},
      {"BitwiseAnd", {BitAnd}}, {"BitwiseOr", {BitOr}}, {"BitwiseXor", {BitXor}}, {"BitwiseNot", {BitNot}},
      {"indexdiv", {FloorDiv}}, {"indexmod", {FloorMod}}};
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

std::optional<Spelling> find_spelling(std::string_view name) {
  if (const auto found = spellings().find(name); found != spellings().end()) return found->second;
  const auto op = parse_scalar_op(name);
  return op ? std::optional(Spelling{*op}) : std::nullopt;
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

ExprPtr make_reinterpret(ExprPtr value, DType dtype) {
  if (value->dtype == dtype) return value;
  const Span span = value->span;
  return std::make_shared<const Expr>(Expr{.kind = Expr::Kind::Apply,
                                           .dtype = dtype,
                                           .op = ScalarOp::Reinterpret,
                                           .args = {std::move(value)},
                                           .span = span});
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
    const std::string_view name = value->builtin();
    std::optional<DType> dtype = value->argument(0) ? std::nullopt : parse_dtype(name);
    if (name == "var") dtype = parse_dtype(value->required(0, "dtype").string);
    if (name == "Var" || name == "dynamic") {
      const Py& given = value->argument(1, "dtype");
      dtype = given ? parse_dtype(given.string) : DType::I64;
    }
    if (!dtype) return false;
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
    case Py::Kind::Subscript: return read_entity(py);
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
  const Meaning* meaning = names.find(py.text.substr(0, py.text.find('.')));
  if (meaning && meaning->is_entity) return read_entity(py);
  if (meaning && py.builtin().empty()) return variable(meaning->id, py.span);
  if (!declares_names_) throw bad_input("`{}` is not defined", py.text).at(py.span);
  return variable(declare(py.text, integers_), py.span);
}

ExprPtr ScalarReader::read_entity(const Py& py) { throw bad_input("expected a scalar expression").at(py.span); }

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

ExprPtr ScalarReader::read_binary(Spelling spelling, const Py& a, const Py& b, const Span& span) {
  return make_apply(spelling.op, spelling.swaps ? read_pair(b, a) : read_pair(a, b), span);
}

ExprPtr ScalarReader::read_select(const Py& condition, const Py& a, const Py& b, const Span& span) {
  const ExprPtr decider = read(condition);
  const Nesting in_arm(arm_depth_, span);
  const std::vector<ExprPtr> arms = read_pair(a, b);
  return make_apply(ScalarOp::Select, {decider, arms[0], arms[1]}, span);
}

// As a selection, so that the right side is not evaluated when the left decides.
ExprPtr ScalarReader::read_connective(bool is_or, const Py& a, const Py& b, const Span& span) {
  const ExprPtr left = read(a);
  const Nesting in_arm(arm_depth_, span);
  const ExprPtr right = read_as(b, DType::Bool);
  const ExprPtr decided = make_truth(is_or, span);
  return make_apply(ScalarOp::Select, {left, is_or ? decided : right, is_or ? right : decided}, span);
}

ExprPtr ScalarReader::read_operator(const Py& py) {
  const std::vector<Py>& items = py.items;
  if (py.text == "if") return read_select(items[0], items[1], items[2], py.span);
  if (items.size() == 1) {
    if (py.text == "+") return read(items[0]);
    const ExprPtr operand = py.text == "not" ? read_as(items[0], DType::Bool) : read(items[0]);
    return make_apply(py.text == "-" ? ScalarOp::Neg : ScalarOp::BitNot, {operand}, py.span);
  }
  if (py.text == "and" || py.text == "or") return read_connective(py.text == "or", items[0], items[1], py.span);
  const auto spelling = find_spelling(py.text);
  if (!spelling) throw bad_input("TVMScript has no operator {}", py.text).at(py.span);
  return read_binary(*spelling, items[0], items[1], py.span);
}

ExprPtr ScalarReader::read_call(const Py& py) {
  if (const auto type = parse_vector_type(py.builtin())) {
    const Py& value = py.required(0);
    if (value.kind == Py::Kind::String) return read_number(value.string, type->dtype, py.span);
    if (const auto number = bare_number(value)) return read_number(*number, type->dtype, py.span);
    return make_cast(read(value), type->dtype);
  }
  ExprPtr value = read_intrinsic(*this, py);
  if (!value) throw bad_input("this has no value").at(py.span);
  return value;
}

}  // namespace assay::tvm
