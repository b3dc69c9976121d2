// The function that a run starts in, and what it needs from the rest of the module.
#pragma once

#include <functional>

#include "ir/graph.h"

namespace assay {

// The function or kernel of this name. With no name: `main`, or the only one that the model itself defines.
std::string entry_name(const Module& module, const std::string& name);

// A function that only calls `kernel`. Its parameters are the buffers that the kernel reads before writing, and those
// for which `is_supplied` holds; it returns the buffers that the kernel writes.
Function function_calling(const Kernel& kernel, const std::function<bool(const std::string&)>& is_supplied);

// A name that is called and not defined, with its first call.
struct MissingCallee {
  const Function* caller;
  const Node* call;

  std::string signature() const;
};

// Among the functions that `entries` reach, or among all.
std::vector<MissingCallee> missing_callees(const Module& module, const std::vector<const Function*>& entries);
std::vector<MissingCallee> missing_callees(const Module& module);
// Throws unless everything that `entries` reach is defined and supported.
void require_runnable(const Module& module, const std::vector<const Function*>& entries);

// The names of the tensors in a function's result, in order.
void name_results(const Function& function, const Value& result,
                  const std::function<void(const std::string&, const Tensor&)>& visit);

// The type of an operand, as far as the text shows it.
Type declared_type(const Function& function, const Arg& arg);

}  // namespace assay
