// Meanings that changed between releases of TVM, under the same text. Where the dump does not tell which one it has,
// and the two give different results, the user says so with `--assume TOPIC=ANSWER`.
#pragma once

#include "ir/error.h"
#include "ops/call.h"

namespace assay {

// Adds the answers of `--assume` to those that the text implies, which they override.
Assumptions parse_assumptions(const std::vector<std::string>& given, Assumptions implied);

// The answer on `topic`, or nothing if neither the text nor the user has given one.
std::string_view assumed(const Context& context, std::string_view topic);
// Some answer on every topic, for work that looks only at types.
const Assumptions& arbitrary_assumptions();
// The error that asks for an answer. Throw it only once the answer is known to matter.
Error ask_for(std::string_view topic);

}  // namespace assay
