// Reads definitions back from a TVM dump, and spells TVMScript.
#pragma once

#include "golden/cut/edits.h"
#include "ir/value.h"
#include "parsers/tvm/syntax.h"

namespace assay::cutting {

// The kernel or function whose name is at `name`.
tvm::PyStatement definition_at(const Span& name);
// Indented afresh, `depth` levels in, since the dump may have lost its indentation.
std::string statement_text(const tvm::PyStatement& statement, const Edits& edits, size_t depth);
// The dump's own imports, which it may have as comments, and the usual ones for any other prefix in `program`.
// Then the sizes that the dump declares outside its functions.
std::string imports_for(const std::string& program, const Source& dump);

// Null for a value that no parameter can hold.
std::optional<std::string> annotation_for(const Value& value);
std::string constant_text(const Tensor& tensor);

}  // namespace assay::cutting
