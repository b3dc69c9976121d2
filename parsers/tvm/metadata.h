// The constants that `show_meta=True` prints ahead of a module, as `metadata = tvm.ir.load_json("""...""")`.
#pragma once

#include <map>
#include <optional>
#include <vector>

#include "ir/source.h"
#include "ir/tensor.h"

namespace assay::tvm {

// By key. An entry that is no tensor is null.
using Metadata = std::map<std::string, std::vector<Tensor>>;

// The last such statement in `text`, if it has one.
std::optional<Metadata> read_metadata(const Span& text);

}  // namespace assay::tvm
