// JSON files, with syntax errors that point at their place.
#pragma once

#include <nlohmann/json.hpp>

#include "io/file.h"
#include "ir/error.h"

namespace assay {

using Json = nlohmann::ordered_json;

Json parse_json(const Source& source);
inline Json read_json(const fs::path& path) { return parse_json({path.string(), read_text(path)}); }

// Runs `read`, and reports a missing key or a value of the wrong type as an error in `path`.
template <class Read>
void reading_json(const fs::path& path, const Read& read) {
  try {
    read();
  } catch (const Json::exception& error) {
    const std::string_view message = error.what();
    throw bad_input("{} is damaged: {}", path.string(), message.substr(message.find("] ") + 2));
  }
}

// Indented down to `levels`, and on one line below that. Bytes that are not UTF-8 are replaced.
std::string to_text(const Json& json, int levels = 2);

}  // namespace assay
