// NumPy's .npy format.
#pragma once

#include "io/file.h"
#include "ir/tensor.h"

namespace assay {

// A view of the mapped file, unless its bytes must be swapped.
Tensor read_npy(const MappedFile& file);
// What comes before the elements. The type must be one that numpy has.
std::string npy_header(const TensorType& type);
// The narrowest type of numpy's that holds every value of `dtype`.
DType numpy_dtype(DType dtype);

}  // namespace assay
