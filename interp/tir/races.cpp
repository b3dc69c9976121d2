// Where the indices prove nothing, the plain tier walks the kernel, and each element remembers who used it.
#include "interp/tir/races.h"

#include <algorithm>
#include <unordered_map>

#include "interp/tir/threads.h"
#include "ir/error.h"

namespace assay::tir {
namespace {

constexpr int32_t kEveryThread = -1;  // on an axis that no loop binds here, or that a reduction runs over
using Thread = std::array<int32_t, kThreadAxes.size()>;

bool differ(const Thread& a, const Thread& b, size_t axes = kThreadAxes.size()) {
  for (size_t axis = 0; axis < axes; ++axis) {
    if (a[axis] != b[axis] && a[axis] != kEveryThread && b[axis] != kEveryThread) return true;
  }
  return false;
}

std::string name_of(const Thread& thread) {
  std::vector<std::string> parts;
  for (size_t axis = 0; axis < thread.size(); ++axis) {
    if (thread[axis] != kEveryThread) parts.push_back(fmt::format("{} = {}", kThreadAxes[axis], thread[axis]));
  }
  return listed(parts);
}

struct Access {
  Thread thread{};
  uint64_t round = 0;
  const Stmt* statement = nullptr;  // the store that it is part of, if any
  const Span* span = nullptr;       // null for no access
  bool writes = false;
};

struct History {
  uint64_t bits = 0;   // of the last write
  Access first_write;  // of the value that the element has
  Access last_write;
  Access first_read;
  Access other_read;  // the latest by another thread than the first
};

class RaceWatcher final : public Watcher {
 public:
  explicit RaceWatcher(const Launch& launch) : kernel_(launch.kernel), reduced_(reduced_axes(kernel_)) {
    const std::vector<BufferRole> roles = buffer_roles(kernel_);
    for (size_t id = 0; id < roles.size(); ++id) {
      const Buffer& buffer = kernel_.buffers[id];
      buffers_.push_back({roles[id].is_written ? sharing_of(buffer) : Sharing::Thread,
                          buffer.is_parameter ? launch.shape_of(buffer) : Shape()});
      has_barriers_ |= buffers_.back().sharing == Sharing::Block;
    }
    for_each_stmt(kernel_.body, [&](const Stmt& stmt) {
      if (const auto axis = thread_axis(stmt)) axes_[&stmt] = *axis;
      if (!writes(stmt)) return;
      for_each_expr(stmt, [&](const Expr& part) {
        if (part.kind == Expr::Kind::Load) stores_[&part] = &stmt;
      });
    });
    places_.back().thread.fill(kEveryThread);
  }

  const std::optional<Race>& race() const { return race_; }
  bool has_seen_enough() const override { return race_.has_value(); }

  void enter(const Stmt& stmt, int64_t count) override {
    Place place = places_.back();
    if (const auto reduced = reduced_.find(&stmt); reduced != reduced_.end()) {
      for (size_t axis = 0; axis < kThreadAxes.size(); ++axis) {
        if ((reduced->second >> axis & 1) != 0) place.thread[axis] = kEveryThread;
      }
    } else if (const auto bound = axes_.find(&stmt); bound != axes_.end()) {
      // Each outermost nest of threads is a launch of its own, which starts when the last has ended.
      if (!place.is_on_device && count == 0) {
        for (Tracked& buffer : buffers_) buffer.histories.clear();
      }
      place.is_on_device = true;
      place.thread[bound->second] = static_cast<int32_t>(count);
      place.round = place.iterations;
    } else if (stmt.kind == Stmt::Kind::For) {
      place.iterations = (place.iterations + count + 1) * 0x9E3779B97F4A7C15;
    }
    places_.push_back(place);
  }

  void leave() override { places_.pop_back(); }

  void allocated(int buffer, const Shape& shape) override {
    buffers_[buffer].shape = shape;
    buffers_[buffer].histories.clear();
  }

  void loaded(const Expr& load, int buffer, int64_t element) override {
    if (!is_tracked(buffer)) return;
    const auto store = stores_.find(&load);
    const Access read = access(store == stores_.end() ? nullptr : store->second, load.span, false);
    for_each_history(buffer, element, read.statement, [&](History& history) {
      // If several threads wrote the same value, this one may be among them.
      Access writers = history.last_write;
      for (size_t axis = 0; axis < kThreadAxes.size(); ++axis) {
        if (writers.thread[axis] != history.first_write.thread[axis]) writers.thread[axis] = kEveryThread;
      }
      if (is_unordered(buffer, writers, read)) report(buffer, element, history.last_write, read);
      if (!history.first_read.span) history.first_read = read;
      if (differ(history.first_read.thread, read.thread)) history.other_read = read;
    });
  }

  void stored(const Stmt& store, int buffer, int64_t element, uint64_t bits, bool changes) override {
    if (!is_tracked(buffer)) return;
    const Access write = access(&store, store.span, true);
    for_each_history(buffer, element, &store, [&](History& history) {
      if (history.last_write.span ? history.bits != bits : changes) {
        for (const Access* earlier :
             {&history.first_write, &history.last_write, &history.first_read, &history.other_read}) {
          if (is_unordered(buffer, *earlier, write)) report(buffer, element, *earlier, write);
        }
        history = {};
      }
      if (!history.first_write.span) history.first_write = write;
      history.last_write = write;
      history.bits = bits;
    });
  }

 private:
  struct Place {
    Thread thread{};
    uint64_t iterations = 0;  // a hash of the counts of the serial loops around it
    uint64_t round = 0;       // the same, for those outside its innermost thread loop
    bool is_on_device = false;
  };

  struct Tracked {
    Sharing sharing;
    Shape shape;
    std::map<const Stmt*, std::unordered_map<int64_t, History>> histories;  // of each statement, and of all under null
  };

  bool is_tracked(int buffer) const {
    return buffers_[buffer].sharing != Sharing::Thread && places_.back().is_on_device;
  }

  // With barriers, a block's threads finish a statement together, so what other statements did between two threads'
  // turns on the plain tier must not hide their meeting.
  template <class Visit>
  void for_each_history(int id, int64_t element, const Stmt* statement, const Visit& visit) {
    Tracked& buffer = buffers_[id];
    if (buffer.sharing == Sharing::Grid) visit(buffer.histories[nullptr][element]);
    if (has_barriers_ && statement) visit(buffer.histories[statement][element]);
  }

  Access access(const Stmt* statement, const Span& span, bool writes) const {
    return {places_.back().thread, places_.back().round, statement, &span, writes};
  }

  bool is_unordered(int buffer, const Access& earlier, const Access& later) const {
    if (!earlier.span || !differ(earlier.thread, later.thread)) return false;
    if (differ(earlier.thread, later.thread, kBlockAxes)) return buffers_[buffer].sharing == Sharing::Grid;
    return !has_barriers_ || (earlier.statement == later.statement && earlier.round == later.round);
  }

  void report(int buffer, int64_t element, const Access& earlier, const Access& later) {
    const auto side = [](const Access& one) { return Race::Side{name_of(one.thread), one.writes, *one.span}; };
    if (!race_)
      race_ = {element_name(kernel_.buffers[buffer].name, buffers_[buffer].shape, element), side(earlier), side(later)};
  }

  const Kernel& kernel_;
  std::map<const Stmt*, AxisSet> reduced_;
  std::map<const Stmt*, size_t> axes_;         // of the loops that are bound to threads
  std::map<const Expr*, const Stmt*> stores_;  // that each load is part of
  bool has_barriers_ = false;                  // TVM inserts them only for shared memory
  std::vector<Tracked> buffers_;
  std::vector<Place> places_{1};
  std::optional<Race> race_;
};

}  // namespace

RaceSearch find_race(const Launch& launch, int64_t most_stores) {
  if (!has_threads(launch.kernel.body)) return {};
  if (launch.kernel.is_per_thread) return find_race_in_lockstep(launch, most_stores);
  if (threads_keep_apart(launch)) return {};
  RaceWatcher watcher(launch);
  const bool is_complete = watch(launch, watcher, most_stores);
  return {.race = watcher.race(), .is_complete = is_complete};
}

}  // namespace assay::tir
