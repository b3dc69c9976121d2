// A tensor that lasts from call to call, as a parameter of MIL's type `state`.
#pragma once

#include "ir/value.h"

namespace assay {

struct State final : Object {
  explicit State(Tensor first) : tensor(std::move(first)) {}

  Tensor tensor;
};

}  // namespace assay
