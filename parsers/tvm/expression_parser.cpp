#include "parsers/tvm/expression_parser.h"

namespace assay::tvm {
namespace {

constexpr int kNot = 3;
constexpr int kComparison = 4;
constexpr int kSign = 11;

// 0 for a token that is not a binary operator.
int precedence(const Token& token) {
  const std::string_view text = token.text;
  if (token.kind == Token::Kind::Name) return text == "or" ? 1 : text == "and" ? 2 : 0;
  if (token.kind != Token::Kind::Mark) return 0;
  if (text.size() == 2) {
    if (text == "==" || text == "!=" || text == "<=" || text == ">=") return kComparison;
    return text == "<<" || text == ">>" ? 8 : text == "//" ? 10 : text == "**" ? 12 : 0;
  }
  switch (text.size() == 1 ? text[0] : ' ') {
    case '<':
    case '>': return kComparison;
    case '|': return 5;
    case '^': return 6;
    case '&': return 7;
    case '+':
    case '-': return 9;
    case '*':
    case '/':
    case '%': return 10;
    default: return 0;
  }
}

template <class... Items>
Py node(Py::Kind kind, std::string_view text, const Span& span, Items... items) {
  Py py{.kind = kind, .text = text, .span = span};
  py.items.reserve(sizeof...(items));
  (py.items.push_back(std::move(items)), ...);
  return py;
}

}  // namespace

void ExpressionParser::start_line(size_t& position, size_t limit) {
  read_line(source_, position, limit, tokens_);
  next_ = 0;
}

bool ExpressionParser::accept(std::string_view text) {
  if (peek().text != text) return false;
  ++next_;
  return true;
}

void ExpressionParser::expect(std::string_view text) {
  if (!accept(text)) throw bad_input("expected `{}`", text).at(peek().span);
}

void ExpressionParser::expect_end() const {
  if (!at_end()) throw bad_input("expected the end of the line").at(peek().span);
}

Py ExpressionParser::name() {
  if (peek().kind != Token::Kind::Name) throw bad_input("expected a name").at(peek().span);
  const Token& token = take();
  return node(Py::Kind::Name, token.text, token.span);
}

// expressions = expression ("," expression)* [","]
Py ExpressionParser::expressions() {
  const Span start = peek().span;
  Py first = expression();
  if (peek().text != ",") return first;
  Py tuple = node(Py::Kind::Tuple, {}, start, std::move(first));
  while (accept(",") && !at_end() && peek().text != "=" && peek().text != "in") tuple.items.push_back(expression());
  tuple.span = since(start);
  return tuple;
}

// expression = "lambda" NAME,* ":" expression | binary ["if" binary "else" expression]
Py ExpressionParser::expression() {
  const Span start = peek().span;
  const Nesting nesting(depth, start);
  if (accept("lambda")) {
    Py lambda = node(Py::Kind::Lambda, {}, start);
    list(":", &ExpressionParser::name, lambda.items);
    lambda.items.push_back(expression());
    return lambda;
  }
  Py value = binary(1);
  if (!accept("if")) return value;
  Py condition = binary(1);
  expect("else");
  Py otherwise = expression();
  return node(Py::Kind::Operator, "if", since(start), std::move(condition), std::move(value), std::move(otherwise));
}

// binary = ("not" | "-" | "+" | "~") binary | postfix | binary OPERATOR binary
Py ExpressionParser::binary(int least_precedence) {
  const Token& first = peek();
  Nesting nesting(depth, first.span);
  Py left;
  if (accept("not") || accept("-") || accept("+") || accept("~")) {
    Py operand = binary(first.text == "not" ? kNot : kSign);
    left = node(Py::Kind::Operator, first.text, since(first.span), std::move(operand));
  } else {
    left = postfix();
  }
  for (int level = 0; (level = precedence(peek())) >= least_precedence;) {
    const Token& op = take();
    nesting.deepen(op.span);
    Py right = binary(op.text == "**" ? kSign : level + 1);
    if (level == kComparison && precedence(peek()) == kComparison) {
      throw bad_input("comparisons cannot be chained; join them with `and`").at(peek().span);
    }
    left = node(Py::Kind::Operator, op.text, since(first.span), std::move(left), std::move(right));
  }
  return left;
}

// postfix = atom ("(" argument,* ")" | "[" slice,* "]" | "." NAME)*
Py ExpressionParser::postfix() {
  const Span start = peek().span;
  Nesting nesting(depth, start);
  Py value = atom();
  for (;; nesting.deepen(start)) {
    if (accept("(")) {
      value = node(Py::Kind::Call, {}, start, std::move(value));
      list(")", &ExpressionParser::argument, value.items);
    } else if (accept("[")) {
      value = node(Py::Kind::Subscript, {}, start, std::move(value));
      list("]", &ExpressionParser::slice, value.items);
    } else if (accept(".")) {
      value = node(Py::Kind::Attribute, name().text, start, std::move(value));
    } else {
      return value;
    }
    value.span = since(start);
  }
}

// atom = NAME | NUMBER | STRING+ | "(" expression,* ")" | "[" expression,* "]" | "{" (expression ":" expression),* "}"
Py ExpressionParser::atom() {
  const Token& token = take();
  if (token.kind == Token::Kind::Name || token.text == "...") return node(Py::Kind::Name, token.text, token.span);
  if (token.kind == Token::Kind::Number) return node(Py::Kind::Number, token.text, token.span);
  Py value;
  if (token.kind == Token::Kind::String) {
    value = {.kind = Py::Kind::String, .string = string_content(token.text)};
    while (peek().kind == Token::Kind::String) value.string += string_content(take().text);
  } else if (token.text == "(") {
    value.kind = Py::Kind::Tuple;
    if (!list(")", &ExpressionParser::expression, value.items) && value.items.size() == 1)
      return std::move(value.items[0]);
  } else if (token.text == "[") {
    value.kind = Py::Kind::List;
    list("]", &ExpressionParser::expression, value.items);
  } else if (token.text == "{") {
    value.kind = Py::Kind::Dict;
    while (!accept("}")) {
      value.items.push_back(expression());
      expect(":");
      value.items.push_back(expression());
      if (peek().text != "}") expect(",");
    }
  } else {
    throw bad_input("expected an expression").at(token.span);
  }
  value.span = since(token.span);
  return value;
}

// argument = [NAME "="] expression
Py ExpressionParser::argument() {
  if (peek().kind != Token::Kind::Name || tokens_[next_ + 1].text != "=") return expression();
  const Token& keyword = take();
  take();
  Py value = expression();
  return node(Py::Kind::Keyword, keyword.text, since(keyword.span), std::move(value));
}

// slice = expression | [expression] ":" [expression] [":" [expression]]
Py ExpressionParser::slice() {
  const Span start = peek().span;
  const auto part = [&] {
    return peek().text == ":" || peek().text == "," || peek().text == "]" ? Py() : expression();
  };
  Py first = peek().text == ":" ? Py() : expression();
  if (!accept(":")) return first;
  Py last = part();
  Py step = accept(":") ? part() : Py();
  return node(Py::Kind::Slice, {}, since(start), std::move(first), std::move(last), std::move(step));
}

bool ExpressionParser::list(std::string_view close, Py (ExpressionParser::*item)(), std::vector<Py>& items) {
  bool comma = false;
  while (!accept(close)) {
    items.push_back((this->*item)());
    if (peek().text == close) continue;
    if (!accept(",")) throw bad_input("expected `,` or `{}`", close).at(peek().span);
    comma = true;
  }
  return comma;
}

}  // namespace assay::tvm
