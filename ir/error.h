// Errors are data: any layer throws them, outer layers add what they know, and one place prints them.
#pragma once

#include <fmt/core.h>

#include <exception>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "ir/source.h"

namespace assay {

class Error : public std::exception {
 public:
  enum class Kind : uint8_t {
    BadInput,  // a file or option is wrong or missing
    Fault,     // the program in the dump did something undefined
  };

  Error(Kind kind, std::string message) : kind_(kind), text_(std::make_shared<Text>(Text{std::move(message)})) {}

  // The first position given wins, since the innermost layer knows best.
  Error& at(const Span& span);
  Error& note(std::string text);
  // Marks a fault as caused by the value of an integer tensor, which may have been synthesized.
  Error& caused_by_data();

  Kind kind() const { return kind_; }
  bool is_caused_by_data() const { return caused_by_data_; }
  void reclassify(Kind kind) { kind_ = kind; }
  const char* what() const noexcept override { return text_->message.c_str(); }
  // "file:line:column: error: ...", the line with a caret, and the notes.
  std::string render() const;

 private:
  struct Text {
    std::string message;
    std::optional<Location> location;
    std::vector<std::string> notes;
  };

  Kind kind_;
  bool caused_by_data_ = false;
  std::shared_ptr<Text> text_;  // shared, so that copying an error to throw it cannot itself throw
};

template <class... Args>
Error bad_input(fmt::format_string<Args...> format, Args&&... args) {
  return {Error::Kind::BadInput, fmt::format(format, std::forward<Args>(args)...)};
}

template <class... Args>
Error fault(fmt::format_string<Args...> format, Args&&... args) {
  return {Error::Kind::Fault, fmt::format(format, std::forward<Args>(args)...)};
}

// "a, b, c", cut short after `most` items.
std::string listed(const std::vector<std::string>& items, size_t most = 12);

}  // namespace assay
