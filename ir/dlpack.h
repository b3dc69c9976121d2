// How DLPack, and so TVM, numbers the kinds of element.
#pragma once

#include "ir/dtype.h"

namespace assay {

constexpr uint8_t dlpack_code(DType dtype) {
  switch (dtype) {
    case DType::Bool: return 6;
    case DType::BF16: return 4;
    case DType::F8E4M3: return 10;
    case DType::F8E5M2: return 12;
    default: return is_float(dtype) ? 2 : is_unsigned_int(dtype) ? 1 : 0;
  }
}

}  // namespace assay
