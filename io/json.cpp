#include "io/json.h"

#include "ir/error.h"

namespace assay {
namespace {

constexpr int kDeepest = 100;

std::string flat(const Json& json) { return json.dump(-1, ' ', false, Json::error_handler_t::replace); }

void write(const Json& json, int levels, const std::string& indent, std::string& out) {
  if (levels == 0 || !json.is_structured() || json.empty()) {
    out += flat(json);
    return;
  }
  out += json.is_object() ? '{' : '[';
  for (auto item = json.begin(); item != json.end(); ++item) {
    out += (item == json.begin() ? "\n  " : ",\n  ") + indent;
    if (json.is_object()) out += flat(item.key()) + ": ";
    write(item.value(), levels - 1, indent + "  ", out);
  }
  out += "\n" + indent + (json.is_object() ? '}' : ']');
}

}  // namespace

Json parse_json(const Source& source) {
  try {
    return Json::parse(source.text, [&](int depth, Json::parse_event_t, Json&) {
      if (depth > kDeepest) throw bad_input("{} is nested past the limit of {} levels", source.name, kDeepest);
      return true;
    });
  } catch (const Json::parse_error& error) {
    const std::string_view message = error.what();
    const auto at = static_cast<uint32_t>(std::min(std::max<size_t>(error.byte, 1) - 1, source.text.size()));
    throw bad_input("this is not JSON: {}", message.substr(message.find(": ") + 2)).at({&source, at, at});
  }
}

std::string to_text(const Json& json, int levels) {
  std::string text;
  write(json, levels, "", text);
  return text + "\n";
}

}  // namespace assay
