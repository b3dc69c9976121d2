#include "ir/graph.h"

#include <algorithm>

namespace assay {

namespace {

template <class Definition>
const Definition* find_in(const std::deque<Definition>& definitions, std::string_view name) {
  auto found = std::ranges::find(definitions, name, &Definition::name);
  if (found == definitions.end() && !name.empty()) found = std::ranges::find(definitions, name, &Definition::symbol);
  return found == definitions.end() ? nullptr : &*found;
}

}  // namespace

const Function* Module::find_function(std::string_view name) const { return find_in(functions, name); }
const Kernel* Module::find_kernel(std::string_view name) const { return find_in(kernels, name); }

}  // namespace assay
