// TVMScript: Relax functions and TIR kernels, in a module or on their own, with any text around them.
#pragma once

#include "ir/graph.h"
#include "parsers/tvm/syntax.h"

namespace assay::tvm {

bool has_definitions(std::string_view text);
void parse(const Source& source, Module& module);

void read_kernel(const PyStatement& definition, Module& module);
void read_function(const PyStatement& definition, Module& module);

}  // namespace assay::tvm
