// TVMScript: Relax functions and TIR kernels, in modules or on their own, with any text around them.
#pragma once

#include <span>

#include "ir/graph.h"
#include "parsers/tvm/syntax.h"

namespace assay::tvm {

bool has_definitions(std::string_view text);
// A name that several modules of one text define becomes NAME@N, where N counts the modules from 1.
void parse(const Source& source, Module& module);

// What the definitions of one module share.
struct ModuleScope {
  // By its name or global symbol in the text: the name that a definition goes by.
  std::map<std::string, std::string, std::less<>> names;
  std::string constants = "metadata";  // constant i is named `constants`.i
  // The constants of each metadata key, if the text prints them. An entry that is no tensor is null.
  std::optional<std::map<std::string, std::vector<Tensor>>> metadata;
};

// `siblings` are the definitions of its module, which it may call.
void read_kernel(const PyStatement& definition, std::span<const PyStatement> siblings, Module& module);
Function& read_function(const PyStatement& definition, std::string name, const ModuleScope& scope, Module& module);

}  // namespace assay::tvm
