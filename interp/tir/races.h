// Finds two threads of a kernel whose order decides what an element holds or what is read from it.
#pragma once

#include "interp/tir/launch.h"

namespace assay::tir {

struct Race {
  struct Side {
    std::string thread;  // "blockIdx.x = 1, threadIdx.x = 0"
    bool writes = false;
    Span span;
  };

  std::string element;
  Side earlier;
  Side later;
  bool lacks_barrier = false;  // one between the two would order them
};

struct RaceSearch {
  std::optional<Race> race;
  // A write with no barrier after an earlier use, in a kernel that may have yet to get that barrier from TVM.
  std::optional<Race> doubt;
  bool is_complete = true;  // false if nothing was proven, and the walk ran out of `most_stores`
};

RaceSearch find_race(const Launch& launch, int64_t most_stores);
// The part of that for kernels with GPU semantics.
RaceSearch find_race_in_lockstep(const Launch& launch, int64_t most_stores);

}  // namespace assay::tir
