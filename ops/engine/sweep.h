// Runs a formula over its whole box, in patches that threads share out, and stores or reduces its values.
#pragma once

#include <optional>

#include "ops/engine/evaluator.h"

namespace assay {

struct Assignment {
  int value = 0;  // the formula's step
  int slot = 0;
  Layout layout;
  // The last dimensions of the box do not move the store. They run in ascending order for each element.
  size_t ordered_dims = 0;
  // If set, the values along those dimensions are combined with it; otherwise each is stored in turn.
  std::optional<ScalarOp> reduction;
  // Only positions where each bound is at least zero, and the step `condition` is true, are stored.
  std::vector<Layout> bounds;
  int condition = -1;
};

// What a reduction of no values gives.
Scalar identity_of(ScalarOp op, DType dtype);

// A reduction takes float64 or integer values. Value i joins partial result i % 16; then the upper half of the partial
// results joins the lower, until one is left.
class Sweep {
 public:
  Sweep(Formula formula, Assignment assignment);

  void run(Slots slots) const;

 private:
  template <class Visit>
  void for_each_layout(const Visit& visit);
  void merge_dims();
  void shape_patches();
  int64_t step_of(size_t dim) const;
  void place(Patch& patch, int64_t number, size_t first_dim, size_t last_dim) const;
  int64_t patch_count(size_t first_dim, size_t last_dim) const;

  void assign(Slots slots, int64_t first, int64_t last) const;
  bool try_copy(Slots slots, const Patch& patch) const;
  void store(const Storage& to, const Patch& patch, const std::byte* values, const int64_t* conditions) const;
  void reduce_along_lanes(Slots slots, int64_t first, int64_t last) const;
  void reduce_across_lanes(Slots slots, int64_t first, int64_t last) const;

  Formula formula_;
  Assignment assignment_;
  Registers registers_;
  size_t spatial_dims_;
  Patch full_patch_;
};

}  // namespace assay
