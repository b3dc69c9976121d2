// A part as a program of its own, in each dialect.
#pragma once

#include "golden/cut/capture.h"

namespace assay::cutting {

inline constexpr std::string_view kWeightFile = "weights/weight.bin";

struct Program {
  std::string file;
  std::string text;
  std::vector<std::pair<std::string, Value>> inputs;
  std::map<int64_t, Tensor> blobs;  // by their offsets in the weight file
};

// Both copy the dump's own text, since the graph has lost each op's spelling and the attributes that assay ignores.
Program mil_program(const Part& part, const Captured& captured);
Program relax_program(const Module& module, const Part& part, const Captured& captured);

}  // namespace assay::cutting
