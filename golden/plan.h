// A plan: calls that run in turn and share state.
#pragma once

#include <map>
#include <vector>

#include "io/file.h"
#include "ir/value.h"

namespace assay {

struct PlanArgument {
  enum class Kind : uint8_t { Literal, File, Earlier, Tuple };

  Kind kind = Kind::Literal;
  Value value;                      // Literal: a number or a shape
  fs::path file;                    // File
  size_t step = 0;                  // Earlier: the result of this step,
  std::vector<size_t> elements;     // or this element of it, and so on
  std::vector<PlanArgument> items;  // Tuple
};

struct PlanStep {
  std::string name;
  std::string function;
  std::map<std::string, PlanArgument> arguments;
  // For a paged KV cache or an RNN state: the sequences of the batch, and how many tokens each adds.
  std::vector<int64_t> sequences;
  std::vector<int64_t> lengths;
};

std::vector<PlanStep> read_plan(const fs::path& path);

}  // namespace assay
