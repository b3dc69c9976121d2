// One execution of a kernel, as both tiers see it.
#pragma once

#include "interp/symbols.h"
#include "ir/kernel.h"

namespace assay::tir {

struct Launch {
  const Kernel& kernel;
  const Symbols& symbols;
  // By buffer, row-major: the contents of each parameter that has some on entry. Others are null.
  std::vector<Tensor> given;
  // By buffer: the parameters that the kernel is to fill.
  std::vector<bool> is_result;

  Shape shape_of(const Buffer& buffer) const;
  // New memory for a result, holding its given contents if it has any.
  Tensor start_result(size_t buffer) const;
};

// The definition: statements run one after another, with every index checked. Returns the results, by buffer.
std::vector<Tensor> run_plain(const Launch& launch);

// The same kernel with every floating-point value in float64.
Kernel widened(const Kernel& kernel);

}  // namespace assay::tir
