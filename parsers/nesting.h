// What the parsers share: character classes, a limit on nesting, and names in nested scopes.
#pragma once

#include <unordered_map>
#include <vector>

#include "ir/error.h"

namespace assay {

constexpr bool is_digit(char c) { return c >= '0' && c <= '9'; }
constexpr bool is_name_character(char c) {
  return is_digit(c) || ((c | 32) >= 'a' && (c | 32) <= 'z') || c == '_' || static_cast<unsigned char>(c) >= 0x80;
}

// Counts one level of recursion while it lives, so that no input can exhaust the stack.
class Nesting {
 public:
  static constexpr int kLimit = 500;

  Nesting(int& depth, const Span& where) : depth_(depth), outer_(depth) { deepen(where); }
  Nesting(const Nesting&) = delete;
  Nesting& operator=(const Nesting&) = delete;
  ~Nesting() { depth_ = outer_; }

  void deepen(const Span& where) {
    if (++depth_ > kLimit) throw bad_input("this is nested past the limit of {} levels", kLimit).at(where);
  }

 private:
  int& depth_;
  int outer_;
};

// The names are views of the source.
template <class Meaning>
class Scopes {
 public:
  const Meaning* find(std::string_view name) const {
    const auto found = meanings_.find(name);
    return found == meanings_.end() || found->second.empty() ? nullptr : &found->second.back();
  }
  void define(std::string_view name, Meaning meaning) {
    meanings_[name].push_back(std::move(meaning));
    defined_.push_back(name);
  }
  size_t open() const { return defined_.size(); }
  void close(size_t opened) {
    for (; defined_.size() > opened; defined_.pop_back()) meanings_[defined_.back()].pop_back();
  }

 private:
  std::unordered_map<std::string_view, std::vector<Meaning>> meanings_;
  std::vector<std::string_view> defined_;
};

}  // namespace assay
