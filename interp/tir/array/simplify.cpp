// Undoes splits, fusions and padding within one stage.
#include <algorithm>
#include <set>

#include "interp/tir/array/passes.h"

namespace assay::tir {
namespace {

// Fusing and splitting feed each other. Real schedules settle in two rounds.
constexpr int kRounds = 3;

// A digit that nothing mentions only repeats a store, unless the store builds on the last one.
void drop_repeats(const Space& space, Stage& stage) {
  if (stage.reads(stage.array)) return;
  std::set<int> mentioned;
  stage.for_each_form(space, [&](const Affine& form) {
    for (const auto& term : form.terms) mentioned.insert(term.first);
  });
  std::erase_if(stage.digits, [&](int digit) { return !mentioned.contains(digit); });
}

// The store's indices, with neighbouring axes as one where that undoes a `//` and `%`, as in [i // 7, i % 7].
std::vector<Affine> rejoined_indices(Program& program, const Stage& stage) {
  const Shape& shape = program.arrays[stage.array].type.shape;
  std::vector<Affine> indices;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (indices.empty() || program.space.is_linear(indices.back())) indices.emplace_back();
    indices.back() = program.space.without_remainders(indices.back() * shape[axis] + stage.indices[axis]);
  }
  return indices;
}

// Two digits that always appear as high * extent(low) + low become one.
bool fuse_a_pair(Program& program, Stage& stage) {
  Space& space = program.space;
  std::vector<const Affine*> forms;
  stage.for_each_form(space, [&](const Affine& form) { forms.push_back(&form); });
  // Digits that pick the element may count in any order, so those between two others are no obstacle.
  const std::vector<Affine> indices = rejoined_indices(program, stage);
  const bool reorders = is_injective(space, indices);
  const auto is_free = [&](int digit) {
    return reorders && std::ranges::any_of(indices, [&](const Affine& index) { return index.terms.contains(digit); });
  };
  for (auto high = stage.digits.begin(); high != stage.digits.end(); ++high) {
    for (auto low = stage.digits.begin(); low != stage.digits.end(); ++low) {
      const auto in_step = [&](const Affine* form) {
        return static_cast<__int128>(form->coefficient(*low)) * space.extent(*low) == form->coefficient(*high);
      };
      if (low == high || !std::ranges::all_of(forms, in_step)) continue;
      if (!is_free(*high) && !(high < low && std::all_of(high + 1, low, is_free))) continue;
      const int dropped = *high;
      const int fused = space.new_digit(element_count({space.extent(*high), space.extent(*low)}));
      Substitution substitution = {{dropped, {}}, {*low, Affine::of(fused)}};
      *low = fused;
      std::erase(stage.digits, dropped);
      stage.substitute(space, substitution);
      return true;
    }
  }
  return false;
}

// A bound limits a digit's range if, past some value of it, no values of the other digits satisfy the bound.
bool trim_a_digit(Program& program, Stage& stage) {
  for (const Affine& bound : stage.bounds) {
    for (const auto& [digit, coefficient] : bound.terms) {
      if (!program.space.is_digit(digit)) continue;
      const int64_t slack = program.space.range(bound - Affine::of(digit) * coefficient).high;
      const int64_t last = program.space.extent(digit) - 1;
      const Interval kept = coefficient < 0 ? Interval{0, floor_div(slack, -coefficient)}
                                            : Interval{-floor_div(slack, coefficient), last};
      if (kept.low <= 0 && kept.high >= last) continue;
      restrict_digit(program, stage, digit, kept);
      return true;
    }
  }
  return false;
}

}  // namespace

void restrict_digit(Program& program, Stage& stage, int digit, Interval kept) {
  const int64_t first = std::max<int64_t>(kept.low, 0);
  const int64_t extent = std::min(kept.high, program.space.extent(digit) - 1) - first + 1;
  if (extent <= 0) stage.bounds = {{-1}};
  if (extent <= 1) return stage.replace_digit(program.space, digit, {first}, {});
  const int shorter = program.space.new_digit(extent);
  stage.replace_digit(program.space, digit, Affine::of(shorter) + first, {shorter});
}

bool split_a_digit(Program& program, Stage& stage, bool in_all) {
  Space& space = program.space;
  int digit = -1;
  int64_t radix = 0;
  stage.for_each_form(space, [&](const Affine& form) {
    for (const auto& term : form.terms) {
      const Space::Atom& division = space[term.first];
      for (const auto& [candidate, coefficient] : division.dividend.terms) {
        if (digit >= 0 || !space.is_digit(candidate) || coefficient < 0 || division.number % coefficient != 0) continue;
        const int64_t period = division.number / coefficient;
        // An inexact split adds a bound, which is worth it only for the leading digit of a dividend.
        const bool leads = std::ranges::all_of(division.dividend.terms, [&, own = coefficient](const auto& other) {
          return std::abs(other.second) <= own;
        });
        if (period < space.extent(candidate) && (space.extent(candidate) % period == 0 || (!in_all && leads))) {
          digit = candidate;
          radix = period;
        }
      }
    }
  });
  if (digit < 0) return false;

  const int64_t extent = space.extent(digit);
  const int high = space.new_digit(ceil_div(extent, radix), space[digit].loop);
  const int low = space.new_digit(radix, space[digit].loop);
  const Affine whole = Affine::of(high) * radix + Affine::of(low);
  if (extent % radix != 0) stage.bounds.push_back(Affine{extent - 1} - whole);
  stage.replace_digit(space, digit, whole, {high, low});
  for (size_t i = 0; in_all && i < program.stages.size(); ++i)
    program.stages[i].replace_digit(space, digit, whole, {high, low});
  return true;
}

void simplify(Program& program, Stage& stage) {
  for (int round = 0; round < kRounds; ++round) {
    drop_repeats(program.space, stage);
    while (fuse_a_pair(program, stage) || trim_a_digit(program, stage)) {
    }
    if (!split_a_digit(program, stage, false)) return;
    while (split_a_digit(program, stage, false)) {
    }
  }
}

}  // namespace assay::tir
