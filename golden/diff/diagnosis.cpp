#include "golden/diff/diagnosis.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "ir/error.h"
#include "ops/engine/term.h"

namespace assay::diff {
namespace {

constexpr int64_t kFarthestShift = 8;
constexpr size_t kFewestForAPattern = 2;

// Each test either explains all that is wrong, or returns nothing.
class Examiner {
 public:
  Examiner(const Allowance& allowance, const Numbers& theirs, const Judgement& judgement)
      : allowance_(allowance),
        exact_(allowance.exact()),
        shape_(allowance.shape()),
        strides_(row_major_strides(shape_)),
        theirs_(theirs),
        gain_(judgement.gain) {
    for (size_t i = 0; i < theirs.size(); ++i) {
      if (!(judgement.excess[i] <= 1)) wrong_.push_back(i);
    }
  }

  Diagnosis run() const {
    for (const auto test : {&Examiner::not_a_number, &Examiner::transposed, &Examiner::shifted, &Examiner::flushed,
                            &Examiner::saturated, &Examiner::scaled, &Examiner::local}) {
      if (Diagnosis found = (this->*test)(); !found.kind.empty()) return found;
    }
    return {};
  }

 private:
  template <class Test>
  bool all_wrong(const Test& test) const {
    return wrong_.size() >= kFewestForAPattern && std::ranges::all_of(wrong_, test);
  }

  // Whether their element `at` is the exact one at `source`.
  bool matches(size_t at, size_t source) const {
    return theirs_[at] == exact_[source] || std::fabs(theirs_[at] - exact_[source]) <= allowance_.limit(source);
  }
  int64_t position(size_t element, size_t axis) const {
    return static_cast<int64_t>(element) / strides_[axis] % shape_[axis];
  }

  Diagnosis not_a_number() const {
    const auto count = std::ranges::count_if(wrong_, [&](size_t i) { return std::isnan(theirs_[i]); });
    return count > 0 ? Diagnosis{"nan", fmt::format("{} elements are NaN that should not be", count)} : Diagnosis();
  }

  Diagnosis transposed() const {
    for (size_t a = 0; a < shape_.size() && !wrong_.empty(); ++a) {
      for (size_t b = a + 1; b < shape_.size(); ++b) {
        Shape sizes = shape_;
        Strides steps = strides_;
        std::swap(sizes[a], sizes[b]);
        std::swap(steps[a], steps[b]);
        const auto source = [&](size_t at) {
          const Shape index = index_of(static_cast<int64_t>(at), sizes);
          return std::inner_product(index.begin(), index.end(), steps.begin(), int64_t{0});
        };
        if (all_wrong([&](size_t at) { return matches(at, source(at)); }))
          return {"transposed", fmt::format("axes {} and {} are exchanged", a, b)};
      }
    }
    return {};
  }

  Diagnosis shifted() const {
    for (size_t axis = 0; axis < shape_.size(); ++axis) {
      for (int64_t distance = 1; distance <= kFarthestShift && 2 * distance < shape_[axis]; ++distance) {
        for (const int64_t shift : {distance, -distance}) {
          size_t inside = 0;
          const bool fits = all_wrong([&](size_t at) {
            const int64_t from = position(at, axis) - shift;
            return from < 0 || from >= shape_[axis] || (++inside, matches(at, at - shift * strides_[axis]));
          });
          if (fits && 2 * inside > wrong_.size())
            return {"shifted", fmt::format("the values are shifted by {} along axis {}", shift, axis)};
        }
      }
    }
    return {};
  }

  double largest_wrong() const {
    double largest = 0;
    for (const size_t i : wrong_) largest = std::max(largest, std::fabs(exact_[i]));
    return largest;
  }

  Diagnosis flushed() const {
    if (!all_wrong([&](size_t i) { return theirs_[i] == 0; })) return {};
    const double threshold = largest_wrong();
    const bool spares_small =
        std::ranges::any_of(theirs_, [&](double x) { return x != 0 && std::fabs(x) < threshold * 0.99; });
    if (spares_small || std::ranges::all_of(theirs_, [](double x) { return x == 0; })) return {};
    return {"flushed", fmt::format("values up to {:.3g} in size are flushed to zero", threshold)};
  }

  Diagnosis saturated() const {
    const double ceiling = wrong_.empty() ? 0 : std::fabs(theirs_[wrong_[0]]);
    if (ceiling == 0 || !all_wrong([&](size_t i) {
          return std::fabs(theirs_[i]) == ceiling && (std::isinf(ceiling) || std::fabs(exact_[i]) > ceiling);
        }))
      return {};
    return {"saturated", std::isinf(ceiling) ? "finite values have overflowed"
                                             : fmt::format("the values saturate at {:.6g}", ceiling)};
  }

  Diagnosis scaled() const {
    Numbers undone = theirs_;
    for (double& value : undone) value /= gain_;
    return gain_ != 0 && gain_ != 1 && allowance_.judge(undone).passes
               ? Diagnosis{"scaled", fmt::format("the values are scaled by {:.5g}", gain_)}
               : Diagnosis();
  }

  Diagnosis local() const {
    for (size_t axis = 0; axis < shape_.size() && wrong_.size() >= kFewestForAPattern; ++axis) {
      int64_t first = shape_[axis];
      int64_t last = 0;
      for (const size_t i : wrong_)
        first = std::min(first, position(i, axis)), last = std::max(last, position(i, axis));
      if (first == last && shape_[axis] > 1)
        return {"channel", fmt::format("only index {} of axis {} is wrong", first, axis)};
      const bool is_dense = 2 * wrong_.size() * shape_[axis] > theirs_.size() * (last - first + 1);
      if (last + 1 == shape_[axis] && 2 * first >= shape_[axis] && is_dense)
        return {"tail", fmt::format("only the tail of axis {} is wrong, from index {}", axis, first)};
    }
    return {};
  }

  const Allowance& allowance_;
  const Numbers& exact_;
  const Shape& shape_;
  Strides strides_;
  const Numbers& theirs_;
  double gain_;
  std::vector<size_t> wrong_;
};

}  // namespace

Shape index_of(int64_t element, const Shape& shape) {
  Shape index(shape.size());
  for (size_t axis = shape.size(); axis-- > 0; element /= shape[axis]) index[axis] = element % shape[axis];
  return index;
}

Diagnosis diagnose(const Allowance& allowance, const Numbers& theirs, const Judgement& judgement) {
  return Examiner(allowance, theirs, judgement).run();
}

}  // namespace assay::diff
