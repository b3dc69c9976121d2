// The expansions of compressed weights that the sparse forms build on. Each is made a run at a time, when it is read.
#pragma once

#include "ops/defs/families.h"

namespace assay {

// From the operands `lut` and `vector_axis`, as ios18 has them.
Tensor look_up(const Call& call, const Tensor& codes);
// From the operands `scale` and `offset`, which have an element for each block of the data.
Tensor shift_and_scale(const Call& call, const Tensor& data);

// A tensor that is split into equal blocks along each axis. Elements and blocks are numbered in row-major order.
class Blocks {
 public:
  // `counts` says how many blocks there are along each axis. It may be shorter than `shape`.
  Blocks(Shape shape, Shape counts);

  // How many elements from `position` on are in its block.
  int64_t run_from(int64_t position) const { return run_ - position % run_; }
  int64_t block_of(int64_t position) const;

 private:
  Shape shape_;
  Shape counts_;  // without trailing ones
  int64_t run_;   // elements in a row that share a block
};

}  // namespace assay
