// The files of this folder define the functions of TVM's runtime, and the Relax ops that stand for them.
//
// The interpreter hands an op the contents of each allocation, with two exceptions that go by the operand's name.
// `ref`, `ref2` and `heap` stay allocations. `out` and `out2` are destinations: a late stage passes them where an
// earlier one has R.call_dps_packed, and the op's results are written into them.
#pragma once

#include "ir/error.h"
#include "ops/op.h"

namespace assay {

inline bool is_reference(std::string_view operand) {
  return operand == "ref" || operand == "ref2" || operand == "heap";
}
inline bool is_destination(std::string_view operand) { return operand == "out" || operand == "out2"; }

// Of a tensor or an allocation.
const TensorType& type_of_operand(const Call& call, std::string_view name);

}  // namespace assay
