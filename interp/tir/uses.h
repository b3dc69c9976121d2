// What a kernel does with each of its parameters, read from its text, so that synthetic data can suit it.
#pragma once

#include "interp/symbols.h"
#include "ir/kernel.h"
#include "ops/placeholder.h"

namespace assay::tir {

// Notes the uses of `given`, which is by buffer. Returns, by buffer, the origins that its values carry.
std::vector<Demands> note_uses(const Kernel& kernel, const Symbols& symbols, const std::vector<Tensor>& given);

}  // namespace assay::tir
