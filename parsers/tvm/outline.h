// Finds the definitions in a text, and sorts them into modules.
#pragma once

#include "parsers/tvm/metadata.h"
#include "parsers/tvm/syntax.h"

namespace assay::tvm {

// A class, or a run of bare functions with no name twice.
struct Outline {
  // The sizes that are declared outside a function are declared again at the top of its body, as `n = T.var(...)`.
  std::vector<PyStatement> definitions;
  std::map<std::string, std::string> external;  // `name = R.ExternFunc("symbol")`
  std::optional<Metadata> metadata;
};

std::vector<Outline> outline(const Source& source);

bool is_kernel(const PyStatement& definition);

// Calls `visit` on every expression in `statement`, and on everything in those.
void for_each_py(const PyStatement& statement, const std::function<void(const Py&)>& visit);
void for_each_py(const Py& py, const std::function<void(const Py&)>& visit);

}  // namespace assay::tvm
