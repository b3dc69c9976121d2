// Writes random schedules of one matrix product as TVMScript, sound or broken, the way TVM's primitives would.
#pragma once

#include "tests/support.h"

namespace assay::test {

struct Schedule {
  std::string text;
  Tensors inputs;  // A[m, k] and B[k, n]; or A, W and S if B is packed as nibbles
  int64_t m, n, k;
};

enum class Flaw : uint8_t {
  None,
  ShortLoop,
  LostPredicate,
  MisplacedInit,
  EarlyWriteBack,
  ShiftedIndex,
  SwappedVariable
};

// C = A * B + 1, with loops split, fused and reordered, and operands staged and padded.
Schedule random_schedule(Random& random, DType dtype, bool packed, Flaw flaw);

}  // namespace assay::test
