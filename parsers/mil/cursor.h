// The words and marks of MIL text. White space is free, and no word is reserved.
#pragma once

#include <string>

#include "parsers/nesting.h"

namespace assay::mil {

class Cursor {
 public:
  Cursor(const Source& source, size_t at) : source_(source), text_(source.text), at_(at), last_end_(at) {
    skip_space();
  }

  char peek() const { return at_ < text_.size() ? text_[at_] : '\0'; }
  Span here() const { return span(at_, std::min(at_ + 1, text_.size())); }
  Span since(const Span& start) const { return span(start.begin, last_end_); }

  bool accept(char mark) {
    if (peek() != mark) return false;
    advance(1);
    return true;
  }

  void expect(char mark) {
    if (!accept(mark)) throw unexpected(fmt::format("`{}`", mark));
  }

  Span word(std::string_view what = "a name") {
    return run(what, [](char c) { return is_name_character(c) || c == '@'; });
  }

  Span number() {
    return run("a value", [](char c) { return is_name_character(c) || c == '.' || c == '+' || c == '-'; });
  }

  // What stands between the quotes, with escapes resolved.
  std::string string() {
    const Span start = here();
    std::string content;
    size_t end = at_ + 1;
    for (; end < text_.size() && text_[end] != '"'; ++end) {
      if (text_[end] == '\\' && end + 1 < text_.size()) ++end;
      content += text_[end];
    }
    if (end >= text_.size()) throw bad_input("this string never ends").at(start);
    advance(end + 1 - at_);
    return content;
  }

  void skip_to(char mark) { advance(std::min(text_.find(mark, at_), text_.size()) - at_); }

  // Parses `item`s, separated by commas, up to and including `close`.
  template <class Item>
  void list(char close, const Item& item) {
    while (!accept(close)) {
      item();
      if (peek() != close && !accept(',')) throw unexpected(fmt::format("`,` or `{}`", close));
    }
  }

  Error unexpected(std::string_view wanted) const {
    if (at_ < text_.size()) return bad_input("expected {}", wanted).at(here());
    return bad_input("the text ends where {} should be; it may be cut short", wanted).at(span(last_end_, last_end_));
  }

  int depth = 0;

 private:
  Span span(size_t begin, size_t end) const {
    return {&source_, static_cast<uint32_t>(begin), static_cast<uint32_t>(end)};
  }

  template <class Test>
  Span run(std::string_view what, const Test& belongs) {
    const size_t begin = at_;
    size_t end = at_;
    while (end < text_.size() && belongs(text_[end])) ++end;
    if (end == begin) throw unexpected(what);
    advance(end - begin);
    return span(begin, end);
  }

  void advance(size_t count) {
    last_end_ = at_ += count;
    skip_space();
  }

  void skip_space() {
    for (; at_ < text_.size(); ++at_) {
      const char c = text_[at_];
      if (c == '/' && text_.substr(at_, 2) == "//") {
        at_ = std::min(text_.find('\n', at_), text_.size()) - 1;
      } else if (c != ' ' && c != '\n' && c != '\r' && c != '\t') {
        return;
      }
    }
  }

  const Source& source_;
  std::string_view text_;
  size_t at_;
  size_t last_end_;
};

}  // namespace assay::mil
