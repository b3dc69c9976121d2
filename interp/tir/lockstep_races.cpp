// Finds races in a kernel with GPU semantics: the plain tier walks it, and each element remembers who used it.
#include <algorithm>
#include <unordered_map>

#include "interp/tir/races.h"
#include "interp/tir/threads.h"

namespace assay::tir {
namespace {

struct Access {
  ThreadId thread;
  const Span* span = nullptr;  // null for no access
  bool writes = false;
  int64_t step = -1;  // the execution of a store that it is part of, if any
  int64_t barriers = 0;
  int64_t warp_barriers = 0;
};

struct History {
  uint64_t bits = 0;   // of the last write
  Access first_write;  // of the value that the element has
  Access last_write;
  Access first_read;  // since the last barrier, unless an earlier one is from another block
  Access other_read;  // the latest by another thread than the first
};

class LockstepWatcher final : public Watcher {
 public:
  explicit LockstepWatcher(const Launch& launch) : kernel_(launch.kernel), buffers_(kernel_.buffers.size()) {
    const std::vector<BufferRole> roles = buffer_roles(kernel_);
    for (size_t id = 0; id < roles.size(); ++id) {
      const Buffer& buffer = kernel_.buffers[id];
      if (roles[id].is_written && !buffer.is_internal) buffers_[id].sharing = sharing_of(buffer);
      if (buffer.is_parameter) buffers_[id].shape = launch.shape_of(buffer);
      has_shared_ |= buffers_[id].sharing == Sharing::Block;
    }
    bool has_barriers = false;
    for_each_stmt(kernel_.body, [&](const Stmt& stmt) {
      has_barriers |= stmt.kind == Stmt::Kind::Barrier;
      if (writes(stmt)) for_each_expr(stmt, [&](const Expr& part) { stores_[&part] = &stmt; });
    });
    awaits_barriers_ = has_shared_ && !(kernel_.is_lowered && has_barriers);
  }

  const std::optional<Race>& race() const { return race_; }
  const std::optional<Race>& doubt() const { return doubt_; }
  bool has_seen_enough() const override { return race_.has_value(); }
  void enter(const Stmt& /*stmt*/, int64_t /*count*/) override { store_ = nullptr; }
  void switched_to(const ThreadId& thread) override { thread_ = thread; }
  void takes_turns(bool begins) override { turns_ += begins ? 1 : -1; }

  void met(const Stmt& barrier) override {
    ++warp_barriers_;
    if (barrier.label != "warp") ++barriers_;
  }

  void launched() override {
    is_on_device_ = !is_on_device_;
    for (Tracked& buffer : buffers_) buffer.histories.clear();
  }

  void allocated(int buffer, const Shape& shape) override {
    Tracked& tracked = buffers_[buffer];
    if (is_on_device_ && tracked.sharing == Sharing::Grid) tracked.sharing = Sharing::Thread;
    tracked.shape = shape;
    tracked.histories.clear();
  }

  void loaded(const Expr& load, int buffer, int64_t element) override {
    if (!is_tracked(buffer)) return;
    const auto store = stores_.find(&load);
    const Access read = access(store == stores_.end() ? nullptr : store->second, load.span, false);
    History& history = buffers_[buffer].histories[element];
    // If several threads wrote the same value, this one may be among them.
    if (history.first_write.thread == history.last_write.thread) compare(buffer, element, history.last_write, read);
    const Access& first = history.first_read;
    if (!first.span || (first.thread.block == thread_.block && is_over(first))) history.first_read = read;
    if (first.thread != thread_) history.other_read = read;
  }

  void stored(const Stmt& store, int buffer, int64_t element, uint64_t bits, bool changes) override {
    const Access write = access(&store, store.span, true);
    if (!is_tracked(buffer)) return;
    History& history = buffers_[buffer].histories[element];
    if (history.last_write.span ? history.bits != bits : changes) {
      for (const Access* earlier :
           {&history.first_write, &history.last_write, &history.first_read, &history.other_read})
        compare(buffer, element, *earlier, write);
      history = {};
    }
    if (!history.first_write.span) history.first_write = write;
    history.last_write = write;
    history.bits = bits;
  }

 private:
  struct Tracked {
    Sharing sharing = Sharing::Thread;
    Shape shape;
    std::unordered_map<int64_t, History> histories;
  };

  bool is_tracked(int buffer) const {
    return buffers_[buffer].sharing != Sharing::Thread && is_on_device_ && turns_ == 0;
  }

  Access access(const Stmt* store, const Span& span, bool writes) {
    if (store != store_) ++step_;
    store_ = store;
    return {thread_, &span, writes, store ? step_ : -1, barriers_, warp_barriers_};
  }

  // Whether every thread of the block has finished with it.
  bool is_over(const Access& earlier) const {
    return awaits_barriers_ ? earlier.step != step_ : earlier.barriers != barriers_;
  }

  void compare(int buffer, int64_t element, const Access& earlier, const Access& later) {
    if (race_ || !earlier.span || earlier.thread == later.thread) return;
    const bool is_same_block = earlier.thread.block == later.thread.block;
    const bool warp_has_met = earlier.thread.warp == later.thread.warp && earlier.warp_barriers != warp_barriers_;
    if (is_same_block && (is_over(earlier) || warp_has_met)) return;
    // Kernels with barriers written by hand leave it to TVM to hold back the next write.
    const bool lacks_barrier = is_same_block && earlier.step != step_;
    std::optional<Race>& found = lacks_barrier && later.writes && has_shared_ ? doubt_ : race_;
    if (found) return;
    const auto side = [](const Access& one) { return Race::Side{describe_thread(one.thread), one.writes, *one.span}; };
    found = {element_name(kernel_.buffers[buffer].name, buffers_[buffer].shape, element), side(earlier), side(later),
             lacks_barrier};
  }

  const Kernel& kernel_;
  std::vector<Tracked> buffers_;
  std::unordered_map<const Expr*, const Stmt*> stores_;  // that each load is part of
  bool awaits_barriers_ = false;                         // TVM has yet to put them between the statements
  bool has_shared_ = false;
  bool is_on_device_ = false;
  ThreadId thread_;
  const Stmt* store_ = nullptr;
  int64_t step_ = 0;
  int64_t barriers_ = 0;
  int64_t warp_barriers_ = 0;
  int turns_ = 0;
  std::optional<Race> race_;
  std::optional<Race> doubt_;
};

}  // namespace

RaceSearch find_race_in_lockstep(const Launch& launch, int64_t most_stores) {
  LockstepWatcher watcher(launch);
  const bool is_complete = watch(launch, watcher, most_stores);
  return {watcher.race(), watcher.doubt(), is_complete};
}

}  // namespace assay::tir
