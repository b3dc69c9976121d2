// One scalar operation applied to a strip of elements, so that dispatch costs nothing per element.
#pragma once

#include "ops/engine/lanes.h"
#include "ops/simd/kernels.h"

namespace assay {

class StripOp {
 public:
  StripOp() = default;
  // For Select, `from` is the type of the arms. An elementary function of float16 is read from a table.
  StripOp(ScalarOp op, DType from, DType to);

  explicit StripOp(StripKernel kernel) : kernel_(kernel) {}

  // The strips hold `count` elements and have room for the padding after them. `out` may be `a`, except in a cast or a
  // comparison.
  void operator()(void* out, const void* a, const void* b, const void* c, int64_t count) const;

 private:
  ScalarOp op_ = ScalarOp::Add;
  DType from_ = DType::F32;
  DType to_ = DType::F32;
  StripKernel kernel_ = nullptr;
  const float* table_ = nullptr;
};

}  // namespace assay
