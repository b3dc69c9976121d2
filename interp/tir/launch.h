// One execution of a kernel, as both tiers see it.
#pragma once

#include "interp/symbols.h"
#include "ir/kernel.h"

namespace assay::tir {

struct Launch {
  const Kernel& kernel;
  const Symbols& symbols;
  // By buffer, row-major: the contents of each parameter that has some on entry. Others are null.
  std::vector<Tensor> given;
  // By buffer: the parameters that the kernel is to fill.
  std::vector<bool> is_result;
  // What T.round, which a kernel holds as RoundAway, stands for. If that is open, a tie must not reach a result.
  std::optional<ScalarOp> rounding;
  // Each grid runs its first block alone, and what the others would compute is NaN, or 0 for integers.
  bool is_first_block_only = false;

  Shape shape_of(const Buffer& buffer) const;
  // New memory for a result, holding its given contents if it has any.
  Tensor start_result(size_t buffer) const;
};

// "x[1, 2]", for the element of that number in row-major order.
std::string element_name(const std::string& tensor, const Shape& shape, int64_t element);

// The definition: statements run one after another, or under GPU semantics, with every index checked. Returns the
// results, by buffer.
std::vector<Tensor> run_plain(const Launch& launch);

struct ThreadId {
  std::array<int64_t, 3> block = {};
  std::array<int, 3> thread = {};
  int warp = 0;

  bool operator==(const ThreadId&) const = default;
};

// "blockIdx = (1, 0, 0), threadIdx = (3, 0, 0)"
std::string describe_thread(const ThreadId& id);

// Sees each step that the plain tier takes.
class Watcher {
 public:
  virtual ~Watcher() = default;
  // A loop begins its iteration `count`, from 0, or a block begins.
  virtual void enter(const Stmt& /*stmt*/, int64_t /*count*/) {}
  virtual void leave() {}
  virtual void allocated(int /*buffer*/, const Shape& /*shape*/) {}
  // `buffer` is the one that owns the memory.
  virtual void loaded(const Expr& /*load*/, int /*buffer*/, int64_t /*element*/) {}
  // `changes` is false if the element had that value already.
  virtual void stored(const Stmt& /*store*/, int /*buffer*/, int64_t /*element*/, uint64_t /*bits*/, bool /*changes*/) {
  }
  virtual void computed(const Expr& /*expr*/, Scalar /*a*/, Scalar /*b*/, Scalar /*result*/) {}

  // Only under GPU semantics, where loops that are bound to threads are not entered.
  virtual void launched() {}  // a launch begins or has ended
  virtual void switched_to(const ThreadId& /*thread*/) {}
  virtual void met(const Stmt& /*barrier*/) {}
  virtual void takes_turns(bool /*begins*/) {}

  // The walk ends at the next store once this is true.
  virtual bool has_seen_enough() const { return false; }
};

// Runs the plain tier for the watcher's sake, up to the first fault. False if it ran out of `most_stores` first.
bool watch(const Launch& launch, Watcher& watcher, int64_t most_stores);

// The same kernel with every floating-point value in float64.
Kernel widened(const Kernel& kernel);

}  // namespace assay::tir
