// The text of a dump, and positions in it.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace assay {

struct Source {
  std::string name;  // as messages show it
  std::string text;
};

// A range of bytes in a source. The module that holds a span keeps its source alive.
struct Span {
  const Source* source = nullptr;
  uint32_t begin = 0;
  uint32_t end = 0;

  explicit operator bool() const { return source != nullptr; }
  std::string_view text() const { return std::string_view(source->text).substr(begin, end - begin); }
  Span to(const Span& last) const { return {source, begin, last.end}; }
};

// A span resolved for display. It outlives its source.
struct Location {
  std::string file;
  int64_t line = 0;
  int64_t column = 0;
  std::string excerpt;  // a window on the line: dumps have lines of many thousand characters
  std::string caret;    // underlines the span in the excerpt
};

Location locate(const Span& span);

// `text` with control characters spelled out, so that a dump cannot drive the terminal.
std::string printable(std::string_view text);

}  // namespace assay
