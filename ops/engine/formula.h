// A scalar formula over a box of positions. Elementwise graph ops and the statements of loop bodies both become one.
#pragma once

#include <vector>

#include "ops/engine/strip_op.h"

namespace assay {

// base + the sum of strides[d] * position[d]: an address, or an integer that depends on the position.
struct Layout {
  int64_t base = 0;
  Strides strides;

  int64_t at(const Shape& position) const;
  bool operator==(const Layout&) const = default;
};

// Steps are numbered as they are added, and use only earlier ones.
class Formula {
 public:
  struct Step {
    enum class Kind : uint8_t { Constant, Index, Load, Apply, Check };

    Kind kind = Kind::Constant;
    DType dtype = DType::I64;
    std::vector<int> args;
    Scalar value = {};  // Constant: itself. Check: the extent.
    Layout layout;      // Index, Load
    int slot = 0;       // Load
    StripOp op;         // Apply
  };

  explicit Formula(Shape extents) : extents_(std::move(extents)) {}

  int constant(DType dtype, Scalar value);
  int index(DType dtype, Layout layout);
  // Reads the storage in `slot`, at the layout plus the value of step `offset`, if any. Addresses outside the storage
  // give zero: whoever builds the formula proves that no such value is used.
  int load(DType dtype, int slot, Layout layout, int offset = -1);
  int apply(ScalarOp op, DType result, std::vector<int> args);
  // A function of one number that has a float64 kernel of its own.
  int apply(StripKernel kernel, int arg);
  // The value of step `index`. It is a fault if that is not in [0, extent).
  int checked(int index, int64_t extent);

  const Shape& extents() const { return extents_; }
  const std::vector<Step>& steps() const { return steps_; }
  DType dtype(int step) const { return steps_[step].dtype; }

 private:
  friend class Sweep;
  int add(Step step);

  Shape extents_;
  std::vector<Step> steps_;
};

}  // namespace assay
