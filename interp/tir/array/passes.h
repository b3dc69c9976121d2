// The steps from a kernel's loops to stages that each run over their whole space at once. Each throws Unproven when it
// meets something that it cannot vouch for.
#pragma once

#include "interp/tir/array/stage.h"
#include "interp/tir/launch.h"

namespace assay::tir {

// One stage for each store, with the digits of shared loops split alike in all of them.
Program lower(const Launch& launch);

// Splits a digit if that helps to remove a `//` or `%` from `stage`. With `in_all`, the split is made in every stage
// and must be exact. Returns whether it did.
bool split_a_digit(Program& program, Stage& stage, bool in_all);
// Rewrites a stage over as few digits and bounds as will do, keeping the order of the stores to each element.
// Its digits no longer correspond to loops.
void simplify(Program& program, Stage& stage);
// Limits a digit to a part of its range.
void restrict_digit(Program& program, Stage& stage, int digit, Interval kept);

// Proves that running the stages one after another gives what the loops give, and that they would not fault other than
// on a check of data. `simplified` has the same stages as `program.stages`.
void prove(Program& program, const std::vector<Stage>& simplified);

// Drops the work that reaches no result, and lets readers of a staging copy read its source.
void drop_dead_work(Program& program);
void forward_copies(Program& program);

// (field + bias) * scale, where the field is `word >> shift & mask`.
struct FieldDecode {
  NodePtr word;
  NodePtr scale;
  Affine shift;
  uint32_t mask = 0;
  float bias = 0;
};
std::optional<FieldDecode> match_field_decode(Program& program, const NodePtr& node);
// `node` without the casts around it that change no value.
NodePtr without_widening(NodePtr node);

}  // namespace assay::tir
