#include "parsers/paste.h"

#include <array>
#include <nlohmann/json.hpp>

#include "ir/error.h"
#include "parsers/mil/text.h"
#include "parsers/tvm/module.h"

namespace assay {
namespace {

constexpr size_t kNone = std::string::npos;

// clang-format off
constexpr std::array<std::pair<std::string_view, std::string_view>, 13> kPageSpellings = {{
    {"&lt;", "<"}, {"&gt;", ">"}, {"&quot;", "\""}, {"&#34;", "\""}, {"&#39;", "'"}, {"&#x27;", "'"}, {"&apos;", "'"},
    {"&amp;", "&"}, {"&nbsp;", " "}, {"&#160;", " "},
    {"\xC2\xA0", " "},       // a non-breaking space
    {"\xEF\xBB\xBF", ""},    // a byte-order mark
    {"\xE2\x80\x8B", ""},    // a zero-width space
}};
// clang-format on

void restore_characters(std::string& text) {
  size_t kept = 0;
  for (size_t at = 0; at < text.size();) {
    const auto starts_here = [&](const auto& entry) { return text.compare(at, entry.first.size(), entry.first) == 0; };
    const bool may_start = text[at] == '&' || static_cast<unsigned char>(text[at]) >= 0xC2;
    const auto* found = may_start ? std::ranges::find_if(kPageSpellings, starts_here) : kPageSpellings.end();
    if (found == kPageSpellings.end()) {
      text[kept++] = text[at++];
    } else {
      kept += found->second.copy(&text[kept], kNone);
      at += found->first.size();
    }
  }
  text.resize(kept);
}

// TVM's show() colours its text, and a copy from a terminal or a log keeps the codes. A lone CR ends a line.
void drop_terminal_codes(std::string& text) {
  size_t kept = 0;
  for (size_t at = 0; at < text.size(); ++at) {
    const size_t end =
        text[at] == '\x1b' && text[at + 1] == '[' ? text.find_first_not_of("0123456789;", at + 2) : kNone;
    if (end != kNone && (text[end] == 'm' || text[end] == 'K')) {
      at = end;
    } else {
      text[kept++] = text[at] == '\r' && text[at + 1] != '\n' ? '\n' : text[at];
    }
  }
  text.resize(kept);
}

// The decoded value of the first "text" field that holds a dump.
std::optional<std::string> enveloped_text(const Source& source) {
  const std::string& text = source.text;
  for (size_t key = text.find("\"text\""); key != kNone; key = text.find("\"text\"", key + 1)) {
    const size_t colon = text.find_first_not_of(" \t\r\n", key + 6);
    if (colon == kNone || text[colon] != ':') continue;
    const size_t open = text.find_first_not_of(" \t\r\n", colon + 1);
    if (open == kNone || text[open] != '"') continue;
    size_t close = open + 1;
    while (close < text.size() && text[close] != '"') close += text[close] == '\\' ? 2 : 1;
    const std::string quoted = text.substr(open, close + 1 - open);
    const auto field = nlohmann::json::parse(quoted, nullptr, false);
    const std::string& content = field.is_string() ? field.get_ref<const std::string&>() : quoted;
    if (!mil::find_program(content) && !tvm::has_definitions(content)) continue;
    if (field.is_string()) return content;
    throw bad_input("this \"text\" field is cut short, or is not a JSON string")
        .at({&source, static_cast<uint32_t>(key), static_cast<uint32_t>(open)});
  }
  return std::nullopt;
}

}  // namespace

Source unwrap(Source pasted) {
  if (pasted.text.starts_with("\xFF\xFE") || pasted.text.starts_with("\xFE\xFF")) {
    throw bad_input("{} is UTF-16 text; save it as UTF-8", pasted.name);
  }
  drop_terminal_codes(pasted.text);
  restore_characters(pasted.text);
  if (auto text = enveloped_text(pasted)) return {pasted.name + " (\"text\" field)", std::move(*text)};
  return pasted;
}

}  // namespace assay
