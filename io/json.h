// JSON files, with syntax errors that point at their place.
#pragma once

#include <nlohmann/json.hpp>

#include "io/file.h"

namespace assay {

using Json = nlohmann::ordered_json;

Json read_json(const fs::path& path);
// Indented down to `levels`, and on one line below that. Bytes that are not UTF-8 are replaced.
std::string to_text(const Json& json, int levels = 2);

}  // namespace assay
