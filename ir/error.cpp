#include "ir/error.h"

namespace assay {

Error& Error::at(const Span& span) {
  if (!location_ && span) location_ = locate(span);
  return *this;
}

Error& Error::note(std::string text) {
  notes_.push_back(std::move(text));
  return *this;
}

Error& Error::caused_by_data() {
  caused_by_data_ = true;
  return *this;
}

std::string Error::render() const {
  std::string text;
  if (location_) {
    text = fmt::format("{}:{}:{}: error: {}\n    {}\n    {}\n", printable(location_->file), location_->line,
                       location_->column, printable(message_), location_->excerpt, location_->caret);
  } else {
    text = fmt::format("error: {}\n", printable(message_));
  }
  for (const std::string& note : notes_) text += fmt::format("note: {}\n", printable(note));
  return text;
}

std::string listed(const std::vector<std::string>& items, size_t most) {
  std::string text;
  for (size_t i = 0; i < items.size() && i < most; ++i) text += (i > 0 ? ", " : "") + items[i];
  if (items.size() > most) text += fmt::format(" and {} more", items.size() - most);
  return text;
}

}  // namespace assay
