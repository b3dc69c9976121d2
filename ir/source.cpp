#include "ir/source.h"

#include <fmt/core.h>

#include <algorithm>

namespace assay {
namespace {

constexpr size_t kWindowBefore = 60;
constexpr size_t kWindowWidth = 140;

bool continues_character(char byte) { return (static_cast<unsigned char>(byte) & 0xC0) == 0x80; }

size_t characters(std::string_view text) { return text.size() - std::ranges::count_if(text, continues_character); }

size_t character_start(std::string_view text, size_t at) {
  while (at > 0 && at < text.size() && continues_character(text[at])) --at;
  return at;
}

}  // namespace

Location locate(const Span& span) {
  const std::string_view text = span.source->text;
  const std::string_view before = text.substr(0, span.begin);
  const size_t line_start = before.rfind('\n') + 1;  // npos + 1 is 0
  const std::string_view line = text.substr(line_start, text.find_first_of("\r\n", before.size()) - line_start);
  const size_t at = before.size() - line_start;

  const size_t indent = std::min(line.find_first_not_of(" \t"), at);
  const size_t first = character_start(line, std::max(indent, at - std::min(at, kWindowBefore)));
  const size_t last = character_start(line, std::min(line.size(), first + kWindowWidth));
  const std::string lead = (first > indent ? "..." : "") + printable(line.substr(first, at - first));
  const std::string_view rest = line.substr(at, last - std::min(last, at));
  const size_t underlined = characters(printable(rest.substr(0, span.end - span.begin)));

  return {.file = span.source->name,
          .line = std::ranges::count(before, '\n') + 1,
          .column = static_cast<int64_t>(characters(line.substr(0, at))) + 1,
          .excerpt = lead + printable(rest) + (last < line.size() ? "..." : ""),
          .caret = std::string(characters(lead), ' ') + std::string(std::max<size_t>(underlined, 1), '^')};
}

std::string printable(std::string_view text) {
  std::string shown;
  for (size_t i = 0; i < text.size(); ++i) {
    const auto byte = static_cast<unsigned char>(text[i]);
    const bool c1_control = byte == 0xC2 && i + 1 < text.size() && static_cast<unsigned char>(text[i + 1]) < 0xA0;
    if (byte == '\t') {
      shown += ' ';
    } else if (c1_control) {
      shown += fmt::format("\\u{:04x}", static_cast<unsigned char>(text[++i]));
    } else if (byte < 0x20 || byte == 0x7F) {
      shown += fmt::format("\\x{:02x}", byte);
    } else {
      shown += text[i];
    }
  }
  return shown;
}

}  // namespace assay
