// A tensor at a glance.
#pragma once

#include "ir/tensor.h"

namespace assay {

// Its range, mean and deviation over the finite elements, and how many are not finite.
std::string summary_of(const Tensor& tensor);

}  // namespace assay
