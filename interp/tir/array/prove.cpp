// The proof that a kernel's stages may run one after another.
//
// Two stages that share loops run interleaved. Running the earlier one to its end first is the same if, for each
// element that both touch, all stores of the earlier one come before the later one's access, or at least give the same
// value.
#include <algorithm>

#include "interp/tir/array/passes.h"

namespace assay::tir {
namespace {

using Indices = std::vector<Affine>;

class Prover {
 public:
  Prover(Program& program, const std::vector<Stage>& simplified)
      : program_(program), space_(program.space), stages_(program.stages), simplified_(simplified) {}

  void run() {
    for (size_t i = 0; i < stages_.size(); ++i) {
      if (simplified_[i].is_dead()) continue;
      prove_in_range(simplified_[i]);
      if (!is_injective(space_, simplified_[i].indices)) throw Unproven("a store may hit one element from two places");
      for (const size_t earlier : writers(stages_[i].array, 0, i)) {
        if (!comes_first(earlier, i, stages_[i].indices, stages_[i].bounds))
          throw Unproven("two stores may be interleaved");
      }
      stages_[i].for_each_load([&](const Node& load, const Bounds& facts) { prove_load(i, load, facts); });
    }
    for (int array = 0; array < std::ssize(program_.arrays); ++array) {
      if (program_.arrays[array].is_result && !is_filled(array, writers(array, 0, stages_.size()))) {
        throw Unproven("a result may be left partly unwritten");
      }
    }
  }

 private:
  std::vector<size_t> writers(int array, size_t first, size_t last) const {
    std::vector<size_t> found;
    for (size_t i = first; i < last; ++i) {
      if (stages_[i].array == array && !simplified_[i].is_dead()) found.push_back(i);
    }
    return found;
  }

  bool share_loops(size_t a, size_t b) const {
    return !stages_[a].loops.empty() && !stages_[b].loops.empty() && stages_[a].loops[0] == stages_[b].loops[0];
  }

  bool is_shared(int digit, size_t other) const {
    return std::ranges::count(stages_[other].loops, space_[digit].loop) > 0;
  }

  void prove_in_range(const Stage& stage) const {
    const auto prove_axis = [&](int array, size_t axis, const Affine& index, const Bounds& facts) {
      if (!space_.proves_within(index, program_.arrays[array].type.shape[axis], facts))
        throw Unproven("an index may be out of range");
    };
    for (size_t axis = 0; axis < stage.indices.size(); ++axis)
      prove_axis(stage.array, axis, stage.indices[axis], stage.bounds);
    stage.for_each_load([&](const Node& load, const Bounds& facts) {
      for (size_t axis = 0; axis < load.args.size(); ++axis) {
        if (load.args[axis]->kind == Node::Kind::Index) prove_axis(load.array, axis, load.args[axis]->form, facts);
      }
    });
  }

  void prove_load(size_t reader, const Node& load, const Bounds& facts) {
    const auto indices = load.affine_indices();
    if (load.array == stages_[reader].array && indices != stages_[reader].indices)
      throw Unproven("a store reads other elements of its buffer");
    for (const size_t later : writers(load.array, reader + 1, stages_.size())) {
      if (share_loops(reader, later)) throw Unproven("a load may see a store that comes later in the text");
    }

    const std::vector<size_t> earlier = writers(load.array, 0, reader);
    std::vector<size_t> finished;
    bool is_written = false;
    for (const size_t writer : earlier) {
      if (!share_loops(writer, reader)) finished.push_back(writer);
      const bool supplies = indices && covers(writer, reader, *indices, facts, true);
      is_written |= supplies;
      const bool is_stable =
          supplies && earlier.size() == 1 && load.array != stages_[reader].array && only_repeats(writer);
      if (share_loops(writer, reader) && !is_stable && !(indices && comes_first(writer, reader, *indices, facts))) {
        throw Unproven("a load may come between the stores to its element");
      }
    }
    if (!is_written && !is_filled(load.array, finished))
      throw Unproven("a load may find an element that nothing wrote");
  }

  // Whether every store of the stage to an element gives it the same value.
  bool only_repeats(size_t writer) const {
    const Stage& stage = simplified_[writer];
    return !stage.reads(stage.array) &&
           std::ranges::all_of(stage.digits, [&](int digit) { return stage.moves_with(space_, digit); });
  }

  // Whether all stores of `writer` to an element that `other` touches are done by then.
  bool comes_first(size_t writer, size_t other, const Indices& indices, const Bounds& facts) {
    if (!share_loops(writer, other) || are_apart(stages_[writer].indices, indices)) return true;
    // The element must tell which turn of the shared loops stores it, and that must be the other's turn.
    const Indices stored = comparable(writer, stages_[writer].indices);
    const auto tells_turn = [&](int digit) {
      return !is_shared(digit, other) ||
             std::ranges::any_of(stored, [&](const Affine& index) { return index.terms.contains(digit); });
    };
    return is_injective(space_, stored) && std::ranges::all_of(stages_[writer].digits, tells_turn) &&
           covers(writer, other, indices, facts, false);
  }

  bool are_apart(const Indices& a, const Indices& b) const {
    return !std::ranges::equal(a, b, [&](const Affine& x, const Affine& y) {
      return space_.range(x).low <= space_.range(y).high && space_.range(y).low <= space_.range(x).high;
    });
  }

  // `indices` into the writer's array: as they are, or as one address if a division is left in the writer's own.
  Indices comparable(size_t writer, const Indices& indices) {
    if (std::ranges::all_of(stages_[writer].indices, [&](const Affine& index) { return space_.is_linear(index); }))
      return indices;
    return {program_.address(stages_[writer].array, indices)};
  }

  // Whether, for each access of `other` at `indices`, the writer has an instance in the same turn of the shared loops
  // that stores there and passes its bounds. Without `guarded`, only whether no other turn could store there.
  bool covers(size_t writer, size_t other, const Indices& indices, const Bounds& facts, bool guarded) {
    const Stage& stage = stages_[writer];
    const Indices stored = comparable(writer, stage.indices);
    const Indices wanted = comparable(writer, indices);
    if (!is_injective(space_, stored) || (guarded && stage.condition)) return false;
    Bounds required = guarded ? stage.bounds : Bounds();
    if (!std::ranges::all_of(required, [&](const Affine& bound) { return space_.is_linear(bound); })) return false;

    Substitution pinned;  // shared digits that are 0 wherever the other stage runs
    for (const int digit : stage.digits) {
      if (is_shared(digit, other) && std::ranges::count(stages_[other].digits, digit) == 0) pinned[digit] = {};
    }

    for (size_t axis = 0; axis < stored.size(); ++axis) {
      Affine own = {0, stored[axis].terms};
      std::erase_if(own.terms, [&](const auto& term) { return is_shared(term.first, other); });
      if (!guarded && own.terms.size() == stored[axis].terms.size()) continue;  // this axis says nothing of the turn
      Affine rest = wanted[axis] - space_.substitute(stored[axis] - own, pinned);
      const std::vector<DigitRun> runs = digit_runs(space_, own).value_or(std::vector<DigitRun>());
      for (auto run = runs.rbegin(); run != runs.rend(); ++run) {
        const Affine count = take_multiples(rest, run->stride);
        if (!space_.proves_within(count, run->extent, facts)) return false;
        for (Affine& bound : required) {
          if (!put_count(bound, *run, count)) return false;
        }
      }
      if (rest != Affine()) return false;
    }
    return std::ranges::all_of(required, [&](Affine bound) {
      // The writer's remaining digits are free to choose: take 0.
      std::erase_if(bound.terms, [&](const auto& term) {
        return std::ranges::count(stage.digits, term.first) > 0 && !is_shared(term.first, other);
      });
      return space_.proves(space_.substitute(bound, pinned), facts);
    });
  }

  // Removes from `form` its multiples of `stride`, and returns how many they are.
  static Affine take_multiples(Affine& form, int64_t stride) {
    Affine count{floor_div(form.constant, stride)};
    for (const auto& [atom, coefficient] : form.terms) {
      if (coefficient % stride == 0) count.terms[atom] = coefficient / stride;
    }
    form = form - count * stride;
    return count;
  }

  // Puts `count` in place of the run's digits. False if the bound does not use them as one number.
  bool put_count(Affine& bound, const DigitRun& run, const Affine& count) const {
    const int64_t unit = bound.coefficient(run.digits[0]);
    Affine number;
    int64_t weight = 1;
    for (const int digit : run.digits) {
      number.terms[digit] = weight;
      weight *= space_.extent(digit);
    }
    bound = bound - number * unit;
    if (std::ranges::any_of(run.digits, [&](int digit) { return bound.terms.contains(digit); })) return false;
    bound = bound + count * unit;
    return true;
  }

  // Whether the array is given, or `stores` write all of it: stages that are apart add up.
  bool is_filled(int array, const std::vector<size_t>& stores) const {
    int64_t unwritten = program_.arrays[array].is_given ? 0 : element_count(program_.arrays[array].type.shape);
    const int64_t total = unwritten;
    std::vector<const Stage*> counted;
    for (const size_t writer : stores) {
      const Stage& stage = simplified_[writer];
      if (stage.condition || !stage.bounds.empty()) continue;
      int64_t elements = 1;
      for (const int digit : stage.digits) elements *= stage.moves_with(space_, digit) ? space_.extent(digit) : 1;
      if (elements == total) return true;
      if (!std::ranges::all_of(counted, [&](const Stage* before) { return are_apart(before->indices, stage.indices); }))
        continue;
      counted.push_back(&stage);
      unwritten -= elements;
    }
    return unwritten == 0;
  }

  Program& program_;
  Space& space_;
  const std::vector<Stage>& stages_;
  const std::vector<Stage>& simplified_;
};

}  // namespace

void prove(Program& program, const std::vector<Stage>& simplified) { Prover(program, simplified).run(); }

}  // namespace assay::tir
