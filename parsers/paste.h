// Takes a dump out of what people paste it in.
#pragma once

#include "ir/source.h"

namespace assay {

// Decodes a JSON envelope's "text" field and a web page's entities, and drops colour codes. Lines keep their numbers,
// except in an envelope, where they count within the field. Text before and after the dump is left for the parsers to
// skip.
Source unwrap(Source pasted);

}  // namespace assay
