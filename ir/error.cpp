#include "ir/error.h"

namespace assay {

Error& Error::at(const Span& span) {
  if (!text_->location && span) text_->location = locate(span);
  return *this;
}

Error& Error::note(std::string text) {
  text_->notes.push_back(std::move(text));
  return *this;
}

Error& Error::caused_by_data() {
  caused_by_data_ = true;
  return *this;
}

std::string Error::render() const {
  std::string text;
  if (text_->location) {
    text = fmt::format("{}:{}:{}: error: {}\n    {}\n    {}\n", printable(text_->location->file), text_->location->line,
                       text_->location->column, printable(text_->message), text_->location->excerpt,
                       text_->location->caret);
  } else {
    text = fmt::format("error: {}\n", printable(text_->message));
  }
  for (const std::string& note : text_->notes) text += fmt::format("note: {}\n", printable(note));
  return text;
}

std::string listed(const std::vector<std::string>& items, size_t most) {
  std::string text;
  for (size_t i = 0; i < items.size() && i < most; ++i) text += (i > 0 ? ", " : "") + items[i];
  if (items.size() > most) text += fmt::format(" and {} more", items.size() - most);
  return text;
}

}  // namespace assay
