// Spells out the ML program of a model.mlmodel as MIL text. So one parser serves both forms, and a message about a
// package has a line to point at.
#pragma once

#include <string>

#include "parsers/mil/message.h"

namespace assay::mil {

// `program` is a MIL.proto Program, and `description` a Model.proto ModelDescription.
std::string program_text(const Message& program, const Message& description);

}  // namespace assay::mil
