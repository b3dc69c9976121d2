// Python expressions within one logical line.
#pragma once

#include "parsers/nesting.h"
#include "parsers/tvm/lexer.h"
#include "parsers/tvm/syntax.h"

namespace assay::tvm {

class ExpressionParser {
 public:
  explicit ExpressionParser(const Source& source) : source_(source) {}

  void start_line(size_t& position, size_t limit);
  const Token& peek() const { return tokens_[next_]; }
  bool at_end() const { return peek().kind == Token::Kind::End; }
  const Token& take() { return tokens_[at_end() ? next_ : next_++]; }
  bool accept(std::string_view text);
  void expect(std::string_view text);
  void expect_end() const;
  Span since(const Span& start) const { return start.to(tokens_[next_ - 1].span); }

  Py expression();
  // A tuple, if there is a comma.
  Py expressions();
  Py name();

  int depth = 0;

 private:
  Py binary(int least_precedence);
  Py postfix();
  Py atom();
  Py argument();
  Py slice();
  // Parses items, separated by commas, up to and including `close`. True if there was a comma.
  bool list(std::string_view close, Py (ExpressionParser::*item)(), std::vector<Py>& items);

  const Source& source_;
  std::vector<Token> tokens_;
  size_t next_ = 0;
};

}  // namespace assay::tvm
