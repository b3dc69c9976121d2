#include "golden/cut/edits.h"

#include "ir/error.h"

namespace assay::cutting {

std::string Edits::applied_to(const Span& span) const {
  std::string text;
  Span rest = span;
  for (auto edit = edits_.lower_bound(span.begin); edit != edits_.end() && edit->first < span.end; ++edit) {
    text += Span{span.source, rest.begin, edit->first}.text();
    text += edit->second.text;
    rest.begin = edit->second.end;
  }
  return text.append(rest.text());
}

std::string joined(const std::vector<std::string>& items) { return listed(items, items.size()); }

}  // namespace assay::cutting
