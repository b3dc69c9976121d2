// The list of the intrinsics that a prim_func may call.
#pragma once

#include <string>
#include <vector>

namespace assay::tvm {

struct IntrinsicSummary {
  std::vector<std::string> names;  // without the prefix `T.`
  std::string meaning;
};

std::vector<IntrinsicSummary> tir_intrinsics();
// The same, as a section of docs/ops.md.
std::string intrinsic_catalogue();

}  // namespace assay::tvm
