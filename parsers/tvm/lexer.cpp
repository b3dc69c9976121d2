#include "parsers/tvm/lexer.h"

#include <algorithm>

#include "parsers/nesting.h"

namespace assay::tvm {
namespace {

bool is_quote(char c) { return c == '"' || c == '\''; }

size_t quote_length(std::string_view text) {
  return text.size() >= 3 && text[1] == text[0] && text[2] == text[0] ? 3 : 1;
}

// 0 if the string does not end.
size_t string_length(std::string_view text) {
  const std::string_view quote = text.substr(0, quote_length(text));
  for (size_t at = quote.size(); at < text.size(); at += text[at] == '\\' ? 2 : 1) {
    if (text[at] == quote[0] && text.substr(at, quote.size()) == quote) return at + quote.size();
    if (text[at] == '\n' && quote.size() == 1) break;
  }
  return 0;
}

size_t name_length(std::string_view text) {
  size_t at = 1;
  while (at < text.size() && (is_name_character(text[at]) ||
                              (text[at] == '.' && at + 1 < text.size() && is_name_character(text[at + 1])))) {
    ++at;
  }
  return at;
}

size_t number_length(std::string_view text) {
  size_t at = 1;
  while (at < text.size() &&
         (is_name_character(text[at]) || text[at] == '.' ||
          ((text[at] == '+' || text[at] == '-') && (text[at - 1] | 32) == 'e' && (text[1] | 32) != 'x'))) {
    ++at;
  }
  return at;
}

size_t mark_length(std::string_view text) {
  if (text.size() < 2) return 1;
  if (text.starts_with("//=") || text.starts_with("...")) return 3;
  const bool doubled = text[1] == text[0] && std::string_view("/*<>").find(text[0]) != std::string_view::npos;
  const bool assigning = text[1] == '=' && std::string_view("=!<>+-*/%&|^").find(text[0]) != std::string_view::npos;
  return doubled || assigning || text.starts_with("->") ? 2 : 1;
}

}  // namespace

std::optional<LineStart> next_line(std::string_view text, size_t position) {
  while (position < text.size()) {
    LineStart start{position, position, 0};
    for (; start.text < text.size() && (text[start.text] == ' ' || text[start.text] == '\t'); ++start.text) {
      start.indent = text[start.text] == '\t' ? (start.indent / 8 + 1) * 8 : start.indent + 1;
    }
    if (start.text == text.size()) break;
    if (text[start.text] != '#' && text[start.text] != '\n' && text[start.text] != '\r') return start;
    position = std::min(text.find('\n', start.text), text.size()) + 1;
  }
  return std::nullopt;
}

void read_line(const Source& source, size_t& position, size_t limit, std::vector<Token>& tokens) {
  const std::string_view text = std::string_view(source.text).substr(0, limit);
  const auto span = [&](size_t length) {
    return Span{&source, static_cast<uint32_t>(position), static_cast<uint32_t>(position + length)};
  };
  tokens.clear();
  std::vector<Span> open;
  for (bool joined = false; position < text.size();) {
    const std::string_view rest = text.substr(position);
    const char c = rest[0];
    if (c == '\n' && open.empty() && !joined) break;
    if (c == ' ' || c == '\t' || c == '\r' || c == '\n' || c == '\\' || c == '#') {
      joined = c == '\\' || (joined && c != '\n');
      position += c == '#' ? std::min(rest.find('\n'), rest.size()) : 1;
      continue;
    }
    Token::Kind kind = Token::Kind::Mark;
    size_t length = 1;
    if (is_quote(c) || ((c | 32) == 'r' && rest.size() > 1 && is_quote(rest[1]))) {
      const size_t prefix = is_quote(c) ? 0 : 1;
      kind = Token::Kind::String;
      length = prefix + string_length(rest.substr(prefix));
      if (length == prefix) throw bad_input("this string never ends").at(span(1));
    } else if (is_digit(c) || (c == '.' && rest.size() > 1 && is_digit(rest[1]))) {
      kind = Token::Kind::Number;
      length = number_length(rest);
    } else if (is_name_character(c)) {
      kind = Token::Kind::Name;
      length = name_length(rest);
    } else if (c == '(' || c == '[' || c == '{') {
      open.push_back(span(1));
    } else if (c == ')' || c == ']' || c == '}') {
      if (!open.empty()) open.pop_back();
    } else if (c != ',') {
      length = mark_length(rest);
    }
    tokens.push_back({kind, rest.substr(0, length), span(length)});
    position += length;
  }
  if (!open.empty()) throw bad_input("this bracket is never closed; the text may be cut short").at(open.front());
  tokens.push_back({Token::Kind::End, {}, span(0)});
  position = std::min(position + 1, text.size());
}

std::string string_content(std::string_view token) {
  const bool raw = !is_quote(token[0]);
  if (raw) token.remove_prefix(1);
  const size_t quote = quote_length(token);
  token = token.substr(quote, token.size() - 2 * quote);
  std::string content;
  for (size_t at = 0; at < token.size(); ++at) {
    const size_t escape =
        raw || token[at] != '\\' ? std::string_view::npos : std::string_view("\\\"'nt").find(token[at + 1]);
    if (escape != std::string_view::npos) ++at;
    content += escape == std::string_view::npos ? token[at] : "\\\"'\n\t"[escape];
  }
  return content;
}

}  // namespace assay::tvm
