#include "parsers/tvm/syntax.h"

#include "parsers/tvm/expression_parser.h"

namespace assay::tvm {
namespace {

using Kind = PyStatement::Kind;

class StatementParser {
 public:
  StatementParser(const Source& source, size_t& position) : source_(source), position_(position), line_(source) {}

  // statement = ("@" expression NEWLINE)* (definition | compound | simple)
  PyStatement statement() {
    PyStatement statement;
    int indent = start_line();
    for (; line_.accept("@"); indent = start_line()) statement.decorators.push_back(line_.expression());
    const Span start = line_.peek().span;
    const Nesting nesting(line_.depth, start);
    const bool is_compound = header(statement);
    if (!is_compound) simple(statement);
    statement.span = line_.since(start);
    if (is_compound) statement.body = suite(statement, indent);
    if (statement.kind == Kind::If) statement.otherwise = else_suite(statement, indent);
    return statement;
  }

 private:
  std::optional<LineStart> upcoming() const { return next_line(source_.text, position_); }
  std::string_view text_of(const LineStart& line) const { return std::string_view(source_.text).substr(line.text); }
  Span span_of(const LineStart& line) const {
    return {&source_, static_cast<uint32_t>(line.text), static_cast<uint32_t>(line.text + 1)};
  }
  bool starts_with_word(const LineStart& line, std::string_view word) const {
    const std::string_view text = text_of(line);
    return text.starts_with(word) && (text.size() == word.size() || !is_name_character(text[word.size()]));
  }

  int start_line() {
    const auto line = upcoming();
    if (!line) {
      const auto end = static_cast<uint32_t>(source_.text.find_last_not_of(" \t\r\n") + 1);
      throw bad_input("the text ends inside a definition; it may be cut short").at({&source_, end, end});
    }
    position_ = line->text;
    line_.start_line(position_, source_.text.size());
    return line->indent;
  }

  // header = "def" NAME ["[" parameter,* "]"] "(" parameter,* ")" ["->" expression] ":"
  //        | "class" NAME ":" | ("if" | "while") expression ":"
  //        | "for" expressions "in" expression ":" | "with" expression ["as" expressions] ":"
  bool header(PyStatement& statement) {
    if (line_.accept("def")) {
      statement.kind = Kind::Def;
      statement.target = line_.name();
      if (line_.accept("[")) statement.type_parameters = parameters("]");
      line_.expect("(");
      statement.parameters = parameters(")");
      if (line_.accept("->")) statement.annotation = line_.expression();
    } else if (line_.accept("class")) {
      statement.kind = Kind::Class;
      statement.target = line_.expression();
    } else if (const bool is_loop = line_.accept("while"); is_loop || line_.accept("if") || line_.accept("elif")) {
      statement.kind = is_loop ? Kind::While : Kind::If;
      statement.value = line_.expression();
    } else if (line_.accept("for")) {
      statement.kind = Kind::For;
      statement.target = line_.expressions();
      line_.expect("in");
      statement.value = line_.expression();
    } else if (line_.accept("with")) {
      statement.kind = Kind::With;
      statement.value = line_.expression();
      if (line_.accept("as")) statement.target = line_.expressions();
    } else {
      return false;
    }
    line_.expect(":");
    return true;
  }

  // parameter = NAME [":" expression] ["=" expression]
  std::vector<PyStatement> parameters(std::string_view close) {
    std::vector<PyStatement> all;
    while (!line_.accept(close)) {
      PyStatement parameter{.kind = Kind::Assign, .target = line_.name()};
      if (line_.accept(":")) parameter.annotation = line_.expression();
      if (line_.accept("=")) parameter.value = line_.expression();
      parameter.span = line_.since(parameter.target.span);
      all.push_back(std::move(parameter));
      if (line_.peek().text != close) line_.expect(",");
    }
    return all;
  }

  // simple = "return" [expressions] | "assert" expression ["," expression]
  //        | expressions [":" expression] [("=" | OPERATOR "=") expressions]
  void simple(PyStatement& statement) {
    if (line_.accept("return")) {
      statement.kind = Kind::Return;
      if (!line_.at_end()) statement.value = line_.expressions();
    } else if (line_.accept("assert")) {
      statement.kind = Kind::Assert;
      statement.value = line_.expression();
      if (line_.accept(",")) statement.annotation = line_.expression();
    } else {
      statement.value = line_.expressions();
      if (!line_.at_end()) assignment(statement);
    }
    line_.expect_end();
  }

  void assignment(PyStatement& statement) {
    statement.kind = Kind::Assign;
    std::swap(statement.target, statement.value);
    if (line_.accept(":")) statement.annotation = line_.expression();
    if (line_.peek().kind != Token::Kind::Mark || !line_.peek().text.ends_with('=')) return;
    const std::string_view op = line_.take().text;
    statement.value = line_.expressions();
    if (op == "=") return;
    statement.value = {.kind = Py::Kind::Operator,
                       .text = op.substr(0, op.size() - 1),
                       .items = {statement.target, statement.value},
                       .span = line_.since(statement.target.span)};
  }

  std::vector<PyStatement> suite(const PyStatement& owner, int indent) {
    std::vector<PyStatement> body;
    if (!line_.at_end()) {
      const Span start = line_.peek().span;
      simple(body.emplace_back());
      body.back().span = line_.since(start);
      return body;
    }
    const auto first = upcoming();
    if (!first || first->indent <= indent) return flat_suite(owner);
    auto line = first;
    for (; line && line->indent == first->indent; line = upcoming()) body.push_back(statement());
    if (line && line->indent > indent && !text_of(*line).starts_with("```")) {
      throw bad_input("the indentation of this line matches none before it").at(span_of(*line));
    }
    return body;
  }

  // else_suite = "elif" ... | "else" ":" suite
  std::vector<PyStatement> else_suite(const PyStatement& owner, int indent) {
    const auto line = upcoming();
    if (!line || line->indent != indent) return {};
    if (starts_with_word(*line, "elif")) return {statement()};
    if (!starts_with_word(*line, "else")) return {};
    start_line();
    line_.expect("else");
    line_.expect(":");
    return suite(owner, indent);
  }

  // The body of `owner` in a text that has lost its indentation, if only one reading is possible.
  std::vector<PyStatement> flat_suite(const PyStatement& owner) {
    std::vector<PyStatement> body;
    const auto at_definition = [&] { return upcoming() && text_of(*upcoming()).starts_with('@'); };
    const auto read_until = [&](const auto& is_last) {
      do {
        body.push_back(statement());
      } while (!is_last(body.back()));
      return std::move(body);
    };
    if (owner.kind == Kind::Class) {
      return read_until([&](const PyStatement& last) { return last.kind == Kind::Def && !at_definition(); });
    }
    if (owner.kind == Kind::Def && !owner.decorators.empty() && owner.decorators[0].builtin() == "function") {
      return read_until([](const PyStatement& last) { return last.kind == Kind::Return; });
    }
    if (owner.kind == Kind::With && owner.value.builtin() == "dataflow") {
      return read_until([&](const PyStatement& last) {
        return last.value.builtin() == "output" || (upcoming() && starts_with_word(*upcoming(), "return"));
      });
    }
    // Loops and blocks are forced only when they hold a single store, which ends the function.
    body = read_until([&](const PyStatement& last) {
      return !last.body.empty() || last.target.kind == Py::Kind::Subscript || !upcoming() || at_definition();
    });
    if (upcoming() && !at_definition() && !text_of(*upcoming()).starts_with("```")) {
      throw bad_input("the indentation is lost, so there is no telling where this body ends")
          .at(owner.span)
          .note("copy the dump again from its raw text, or indent this function by hand");
    }
    return body;
  }

  const Source& source_;
  size_t& position_;
  ExpressionParser line_;
};

}  // namespace

std::string_view Py::builtin() const {
  if (kind == Kind::Call || kind == Kind::Subscript) return items[0].kind == Kind::Name ? items[0].builtin() : "";
  const size_t dot = text.find('.');
  return kind == Kind::Name && dot != std::string_view::npos ? text.substr(dot + 1) : "";
}

const Py& Py::argument(size_t position, std::string_view keyword) const {
  static const Py absent;
  for (size_t i = 1; i < items.size(); ++i) {
    const bool is_keyword = items[i].kind == Kind::Keyword;
    if (is_keyword ? items[i].text != keyword : i - 1 != position) continue;
    const Py& found = is_keyword ? items[i].items[0] : items[i];
    return found.is_name("None") ? absent : found;
  }
  return absent;
}

const Py& Py::required(size_t position, std::string_view keyword) const {
  const Py& found = argument(position, keyword);
  if (found) return found;
  throw(keyword.empty() ? bad_input("this needs at least {} arguments", position + 1)
                        : bad_input("this needs `{}`", keyword))
      .at(span);
}

const std::string& Py::as_string() const {
  if (kind != Kind::String) throw bad_input("expected a string").at(span);
  return string;
}

std::vector<const Py*> Py::elements() const {
  if (!is_sequence()) return {this};
  std::vector<const Py*> all;
  for (const Py& item : items) all.push_back(&item);
  return all;
}

PyStatement parse_statement(const Source& source, size_t& position) {
  return StatementParser(source, position).statement();
}

Py parse_quoted(const Py& string) {
  ExpressionParser parser(*string.span.source);
  size_t position = string.span.begin + 1;
  parser.start_line(position, string.span.end - 1);
  Py value = parser.expression();
  parser.expect_end();
  return value;
}

}  // namespace assay::tvm
