// Python's tokens, a logical line at a time, so that the text after a dump is never looked at.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "ir/source.h"

namespace assay::tvm {

struct Token {
  enum class Kind : uint8_t { Name, Number, String, Mark, End };

  Kind kind = Kind::End;
  std::string_view text;
  Span span;
};

struct LineStart {
  size_t line = 0;
  size_t text = 0;  // after the indentation
  int indent = 0;
};

// The first line from `position` on that is neither blank nor a comment.
std::optional<LineStart> next_line(std::string_view text, size_t position);
// The tokens from `position` to the end of the logical line, or to `limit`, closed by an End. Moves `position` on.
void read_line(const Source& source, size_t& position, size_t limit, std::vector<Token>& tokens);
std::string string_content(std::string_view token);

}  // namespace assay::tvm
