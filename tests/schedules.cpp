#include "tests/schedules.h"

#include <algorithm>
#include <array>

namespace assay::test {
namespace {

enum Axis : uint8_t { kI, kJ, kK };
constexpr std::array kNames = {"vi", "vj", "vk"};

// One factor of a split axis.
struct Loop {
  Axis axis;
  int64_t extent;
  int64_t weight;
  std::string value;  // in terms of the loop variables that are in scope
};

using Loops = std::vector<Loop>;

class Writer {
 public:
  Writer(Random& random, DType dtype, bool packed, Flaw flaw)
      : random_(random), dtype_(name_of(dtype)), packed_(packed), flaw_(flaw) {
    sizes_ = {random.between(1, 12), random.between(1, 20), packed ? 8 * random.between(1, 4) : random.between(1, 12)};
    for (const Axis axis : {kI, kJ, kK}) split(axis);
    random.shuffle(loops_);
    pads_ = random.one_in(3);
    stage_a_ = pads_ || random.one_in(2) ? random.between(0, std::ssize(loops_)) : -1;
    stage_b_ = pads_ || random.one_in(2) ? random.between(0, std::ssize(loops_)) : -1;
    const int64_t first_reduction = std::ranges::find(loops_, kK, &Loop::axis) - loops_.begin();
    const auto depth = [&](bool wrong) {
      return wrong ? random.between(first_reduction + 1, std::ssize(loops_)) : random.between(0, first_reduction);
    };
    init_at_ = flaw == Flaw::MisplacedInit || random.one_in(2) ? depth(flaw == Flaw::MisplacedInit) : -1;
    write_back_at_ = depth(flaw == Flaw::EarlyWriteBack);
  }

  Schedule write(DType dtype) {
    const auto [m, n, k] = sizes_;
    Schedule schedule{.inputs = {{"A", random_.tensor({dtype, {m, k}})}}, .m = m, .n = n, .k = k};
    std::string weights = fmt::format("B: T.Buffer(({}, {}), '{}')", k, n, dtype_);
    if (packed_) {
      weights =
          fmt::format("W: T.Buffer(({0}, {1}), 'uint32'), S: T.Buffer(({0}, {2}), '{3}')", n, k / 8, k / 4, dtype_);
      schedule.inputs["W"] = random_.tensor({DType::U32, {n, k / 8}});
      schedule.inputs["S"] = random_.tensor({dtype, {n, k / 4}});
    } else {
      schedule.inputs["B"] = random_.tensor({dtype, {k, n}});
    }
    text_ =
        fmt::format("@T.prim_func\ndef main(A: T.Buffer(({0}, {2}), '{3}'), {4}, C: T.Buffer(({0}, {1}), '{3}')):\n", m,
                    n, k, dtype_, weights);
    const auto& held = pads_ ? padded_ : sizes_;
    line(1, fmt::format("sums = T.alloc_buffer(({}, {}), '{}', scope='local')", held[kI], held[kJ], dtype_));
    line(1, fmt::format("A_shared = T.alloc_buffer(({}, {}), '{}', scope='shared')", held[kI], held[kK], dtype_));
    line(1, fmt::format("B_shared = T.alloc_buffer(({}, {}), '{}', scope='shared')", held[kJ], held[kK], dtype_));
    level(0, 1);
    schedule.text = mutated(text_);
    return schedule;
  }

 private:
  void split(Axis axis) {
    int64_t weight = 1;
    for (int64_t parts = random_.between(0, 2); parts > 0; --parts) {
      loops_.push_back({axis, random_.between(1, 4), weight});
      weight *= loops_.back().extent;
    }
    loops_.push_back({axis, ceil_div(sizes_[axis], weight), weight});
    padded_[axis] = loops_.back().extent * weight;
  }

  void line(int indent, const std::string& words) {
    text_ += std::string(4 * static_cast<size_t>(indent), ' ') + words + "\n";
  }

  std::string open_loop(int& indent, int64_t extent) {
    std::string name = fmt::format("x{}", names_++);
    line(indent++, random_.one_in(3) ? fmt::format("for {} in T.thread_binding({}, thread='vthread'):", name, extent)
                                     : fmt::format("for {} in range({}):", name, extent));
    return name;
  }

  // Opens loops[first], perhaps fused with the next and split again. Returns how many it opened.
  size_t open(Loops& loops, size_t first, bool may_fuse, int& indent) {
    if (!may_fuse || first + 1 == loops.size() || !random_.one_in(3)) {
      loops[first].value = open_loop(indent, loops[first].extent);
      return 1;
    }
    const int64_t inner = loops[first + 1].extent;
    const int64_t total = loops[first].extent * inner;
    int64_t factor = random_.between(1, 4);
    while (total % factor != 0) --factor;
    std::string fused = open_loop(indent, total / factor);
    if (factor > 1) fused = fmt::format("({} * {} + {})", fused, factor, open_loop(indent, factor));
    loops[first].value = fmt::format("({} // {})", fused, inner);
    loops[first + 1].value = fmt::format("({} % {})", fused, inner);
    return 2;
  }

  // A block over `axes`, under its own copies of the loops from `depth` on.
  void block(size_t depth, int indent, const std::vector<Axis>& axes, bool is_guarded, const std::string& body) {
    Loops inner(loops_.begin() + static_cast<int64_t>(depth), loops_.end());
    std::erase_if(inner, [&](const Loop& loop) { return std::ranges::count(axes, loop.axis) == 0; });
    random_.shuffle(inner);
    if (axes.size() < 3 && random_.one_in(4)) open_loop(indent, 2);  // every thread does the same
    for (size_t next = 0; next < inner.size();) next += open(inner, next, true, indent);
    inner.insert(inner.end(), loops_.begin(), loops_.begin() + static_cast<int64_t>(depth));

    line(indent++, "with T.block('b'):");
    std::string predicate;
    for (const Axis axis : axes) {
      std::string value = "0";
      for (const Loop& loop : inner)
        value += loop.axis == axis ? fmt::format(" + {} * {}", loop.value, loop.weight) : "";
      line(indent, fmt::format("{} = T.axis.{}({}, {})", kNames[axis],
                               axis == kK && axes.size() == 3 ? "reduce" : "spatial", padded_[axis], value));
      if (is_guarded && padded_[axis] > sizes_[axis])
        predicate += fmt::format("{}{} < {}", predicate.empty() ? "" : " and ", value, sizes_[axis]);
    }
    if (!predicate.empty()) line(indent, "T.where(" + predicate + ")");
    if (axes.size() == 3 && init_at_ < 0) {
      line(indent, "with T.init():");
      line(indent + 1, "sums[vi, vj] = " + literal(0));
    }
    line(indent, body);
  }

  std::string literal(int value) const { return fmt::format("T.{}({})", dtype_, value); }

  std::string padded(Axis axis, const std::string& value) const {
    return pads_ ? fmt::format("T.if_then_else({} < {} and vk < {}, {}, {})", kNames[axis], sizes_[axis], sizes_[kK],
                               value, literal(0))
                 : value;
  }

  std::string weight() const {
    if (!packed_) return "B[vk, vj]";
    return fmt::format(
        "((T.Cast('{}', T.bitwise_and(T.shift_right(W[vj, vk // 8], T.Cast('uint32', vk % 8) * T.uint32(4)), "
        "T.uint32(15))) - {}) * S[vj, vk // 4])",
        dtype_, literal(7));
  }

  void level(size_t depth, int indent) {
    const auto is_at = [](size_t here, int64_t place) { return static_cast<int64_t>(here) == place; };
    if (is_at(depth, init_at_)) block(depth, indent, {kI, kJ}, !pads_, "sums[vi, vj] = " + literal(0));
    if (is_at(depth, stage_a_)) block(depth, indent, {kI, kK}, !pads_, "A_shared[vi, vk] = " + padded(kI, "A[vi, vk]"));
    if (is_at(depth, stage_b_)) block(depth, indent, {kJ, kK}, !pads_, "B_shared[vj, vk] = " + padded(kJ, weight()));
    if (depth == loops_.size()) {
      block(depth, indent, {kI, kJ, kK}, !pads_,
            fmt::format("sums[vi, vj] = sums[vi, vj] + {} * {}", stage_a_ < 0 ? "A[vi, vk]" : "A_shared[vi, vk]",
                        stage_b_ < 0 ? weight() : "B_shared[vj, vk]"));
    } else {
      const bool is_next_free = std::ranges::none_of(std::array{init_at_, stage_a_, stage_b_, write_back_at_},
                                                     [&](int64_t place) { return is_at(depth + 1, place); });
      int inner = indent;
      const size_t opened = open(loops_, depth, is_next_free, inner);
      level(depth + opened, inner);
    }
    if (is_at(depth, write_back_at_)) block(depth, indent, {kI, kJ}, true, "C[vi, vj] = sums[vi, vj] + " + literal(1));
  }

  // A random place just after `marker`, past the signature.
  size_t after(const std::string& text, const std::string& marker) {
    std::vector<size_t> places;
    for (size_t at = text.find(marker, text.find("'shared')\n    for")); at != std::string::npos;
         at = text.find(marker, at + 1))
      places.push_back(at + marker.size());
    return places.empty() ? 0 : random_.pick(places);
  }

  std::string mutated(std::string text) {
    if (flaw_ == Flaw::ShortLoop) {
      if (const size_t at = after(text, " in range(")) text.insert(at, "-1 + ");
    } else if (flaw_ == Flaw::LostPredicate) {
      if (const size_t at = after(text, random_.one_in(3) ? "T.if_then_else(" : "T.where("))
        text.insert(at, "True or ");
    } else if (flaw_ == Flaw::ShiftedIndex) {
      if (const size_t at = after(text, random_.one_in(2) ? "[" : ", 0 + "))
        text.insert(at, random_.one_in(2) ? "1 + " : "-1 + ");
    } else if (flaw_ == Flaw::SwappedVariable) {
      if (const size_t at = after(text, "[vi, vj"))
        text.replace(at - 6, 6, random_.pick<std::string>({"vj, vi", "vi, vi", "0, vj"}));
    }
    return text;
  }

  Random& random_;
  std::string dtype_;
  bool packed_;
  Flaw flaw_;
  std::array<int64_t, 3> sizes_{};
  std::array<int64_t, 3> padded_{};
  Loops loops_;
  bool pads_;  // buffers have the padded sizes, and only the write-back is guarded
  int64_t stage_a_, stage_b_, init_at_, write_back_at_;  // depths, or -1 for none
  int names_ = 0;
  std::string text_;
};

}  // namespace

Schedule random_schedule(Random& random, DType dtype, bool packed, Flaw flaw) {
  return Writer(random, dtype, packed, flaw).write(dtype);
}

}  // namespace assay::test
