// Evaluates a formula on one patch of its box: a few rows of a few lanes. Each thread has its own.
#pragma once

#include <span>

#include "ops/engine/formula.h"

namespace assay {

using Slots = std::span<const Storage* const>;

inline constexpr int64_t kPatchElements = 1024;

struct Patch {
  Shape corner;
  size_t row_dim = 0;
  size_t lane_dim = 0;
  int64_t rows = 1;
  int64_t lanes = 1;

  int64_t count() const { return rows * lanes; }
};

// Assigns each step of a formula a register, reusing those whose values are dead. The kept steps stay live.
struct Registers {
  Registers() = default;
  Registers(const Formula& formula, std::vector<int> kept_steps);

  std::vector<int> of_step;  // -1 for a step that nothing needs
  std::vector<int> kept;
  int count = 0;
};

class Evaluator {
 public:
  Evaluator(const Formula& formula, const Registers& registers, Slots slots, int64_t patch_elements);

  void evaluate(const Patch& patch);
  // Of a kept step, row after row.
  std::byte* values(int step) const { return memory_.get() + (registers_.of_step[step] + 1) * register_bytes_; }

 private:
  const std::byte* in_place(int step, const Patch& patch) const;
  void load(const Formula::Step& step, const Patch& patch, std::byte* out) const;
  void gather(const Formula::Step& step, const Patch& patch, std::byte* out) const;

  const Formula& formula_;
  const Registers& registers_;
  Slots slots_;
  int64_t register_bytes_;
  Bytes memory_;                          // a scratch register, then the others
  std::vector<const std::byte*> places_;  // by step: its register, or the storage that it loads from
};

}  // namespace assay
