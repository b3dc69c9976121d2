// What a check needs to know of a dump before it runs.
#pragma once

#include "golden/check/report.h"
#include "golden/options.h"

namespace assay::checking {

// A parameter, or an element of one that is a tuple.
struct Parameter {
  std::string name;
  const Type* type = nullptr;
  Value value;
};

// `arguments` may be empty. State, such as a KV cache, is left out: each run must have its own.
std::vector<Parameter> parameters_of(const Function& function, const std::vector<Value>& arguments = {});

// Gives each size that the user's options and files leave open a prime, which no tile divides.
void choose_sizes(RunOptions& options, const Module& module, Report& report);
// Drops the --dim options that only other dumps have a use for.
void drop_foreign_dims(RunOptions& options, const Module& module);
bool has_collectives(const Module& module);

}  // namespace assay::checking
