// A dump's text with some spans replaced.
#pragma once

#include <map>
#include <vector>

#include "ir/source.h"

namespace assay::cutting {

class Edits {
 public:
  void replace(const Span& span, std::string text) { edits_[span.begin] = {span.end, std::move(text)}; }
  // The text of `span`, with the edits that start in it.
  std::string applied_to(const Span& span) const;

 private:
  struct Edit {
    uint32_t end = 0;
    std::string text;
  };

  std::map<uint32_t, Edit> edits_;  // by where they begin
};

// "a, b, c"
std::string joined(const std::vector<std::string>& items);

}  // namespace assay::cutting
