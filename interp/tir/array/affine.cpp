#include "interp/tir/array/affine.h"

#include <algorithm>
#include <set>

#include "ir/shape.h"

namespace assay::tir {
namespace {

constexpr int64_t kLargest = int64_t{1} << 60;

// a * b + c, kept far enough from overflow that the sums of a few such values are safe too.
int64_t multiply_add(int64_t a, int64_t b, int64_t c) {
  int64_t result = 0;
  if (__builtin_mul_overflow(a, b, &result) || __builtin_add_overflow(result, c, &result) || result > kLargest ||
      result < -kLargest) {
    throw Unproven("an index is too large");
  }
  return result;
}

}  // namespace

int64_t Affine::coefficient(int atom) const {
  const auto found = terms.find(atom);
  return found == terms.end() ? 0 : found->second;
}

Affine operator+(Affine a, const Affine& b) {
  a.constant = multiply_add(1, a.constant, b.constant);
  for (const auto& [atom, coefficient] : b.terms) {
    int64_t& sum = a.terms[atom];
    sum = multiply_add(1, sum, coefficient);
    if (sum == 0) a.terms.erase(atom);
  }
  return a;
}

Affine operator*(Affine a, int64_t factor) {
  if (factor == 0) return {};
  a.constant = multiply_add(a.constant, factor, 0);
  for (auto& term : a.terms) term.second = multiply_add(term.second, factor, 0);
  return a;
}

int Space::new_digit(int64_t extent, int loop) {
  atoms_.push_back({.number = extent, .loop = loop});
  return static_cast<int>(atoms_.size()) - 1;
}

bool Space::is_linear(const Affine& form) const {
  return std::ranges::all_of(form.terms, [&](const auto& term) { return is_digit(term.first); });
}

Affine Space::divide(const Affine& form, int64_t divisor, Atom::Kind kind) {
  Affine whole{floor_div(form.constant, divisor)};
  Affine rest{form.constant - whole.constant * divisor};
  for (const auto& [atom, coefficient] : form.terms) {
    if (coefficient % divisor == 0) whole.terms[atom] = coefficient / divisor;
    if (coefficient % divisor != 0) rest.terms[atom] = coefficient;
  }
  const Interval span = range(rest);
  if (const int64_t period = floor_div(span.low, divisor); period == floor_div(span.high, divisor)) {
    return kind == Atom::Kind::Quotient ? whole + period : rest + -period * divisor;
  }
  const Atom atom{.kind = kind, .number = divisor, .dividend = std::move(rest)};
  const auto id = static_cast<int>(std::ranges::find(atoms_, atom) - atoms_.begin());
  if (id == std::ssize(atoms_)) atoms_.push_back(atom);
  return kind == Atom::Kind::Quotient ? whole + Affine::of(id) : Affine::of(id);
}

Affine Space::quotient(const Affine& form, int64_t divisor) { return divide(form, divisor, Atom::Kind::Quotient); }
Affine Space::remainder(const Affine& form, int64_t divisor) { return divide(form, divisor, Atom::Kind::Remainder); }

Affine Space::substitute(const Affine& form, const Substitution& substitution) {
  Affine result{form.constant};
  for (const auto& [id, coefficient] : form.terms) {
    if (is_digit(id)) {
      const auto found = substitution.find(id);
      result = std::move(result) + (found == substitution.end() ? Affine::of(id) : found->second) * coefficient;
    } else {
      const Atom atom = atoms_[id];
      result =
          std::move(result) + divide(substitute(atom.dividend, substitution), atom.number, atom.kind) * coefficient;
    }
  }
  return result;
}

Affine Space::without_remainders(const Affine& form) {
  Affine result{form.constant};
  for (const auto& [id, coefficient] : form.terms) {
    const Atom atom = atoms_[id];
    Affine part = Affine::of(id);
    if (atom.kind != Atom::Kind::Digit) {
      const Affine dividend = without_remainders(atom.dividend);
      part = quotient(dividend, atom.number);
      if (atom.kind == Atom::Kind::Remainder) part = dividend - part * atom.number;
    }
    result = std::move(result) + part * coefficient;
  }
  return result;
}

Interval Space::range(const Affine& form) const {
  Interval sum{form.constant, form.constant};
  for (const auto& [id, coefficient] : form.terms) {
    const Atom& atom = atoms_[id];
    Interval own{0, atom.number - 1};
    if (atom.kind == Atom::Kind::Quotient) {
      const Interval dividend = range(atom.dividend);
      own = {floor_div(dividend.low, atom.number), floor_div(dividend.high, atom.number)};
    }
    sum.low = multiply_add(coefficient, coefficient > 0 ? own.low : own.high, sum.low);
    sum.high = multiply_add(coefficient, coefficient > 0 ? own.high : own.low, sum.high);
  }
  return sum;
}

bool Space::proves(const Affine& form, const Bounds& facts) const {
  if (range(form).low >= 0) return true;
  // Facts about single digits, as around padding, can be used all at once.
  Affine least = form;
  for (const Affine& fact : facts) {
    if (fact.terms.size() != 1) continue;
    const auto [atom, coefficient] = *fact.terms.begin();
    if (const int64_t multiple = least.coefficient(atom) / coefficient; multiple > 0 && range(fact).low < 0)
      least = least - fact * multiple;
  }
  if (range(least).low >= 0) return true;
  return std::ranges::any_of(facts, [&](const Affine& fact) {
    if (fact.is_constant()) return false;
    const auto [atom, coefficient] = *fact.terms.begin();
    const int64_t multiple = std::max<int64_t>(form.coefficient(atom) / coefficient, 1);
    return range(form - fact * multiple).low >= 0;
  });
}

bool Space::proves_within(const Affine& form, int64_t extent, const Bounds& facts) const {
  return proves(form, facts) && proves(Affine{extent - 1} - form, facts);
}

std::optional<std::vector<DigitRun>> digit_runs(const Space& space, const Affine& form) {
  if (!space.is_linear(form)) return std::nullopt;
  std::vector<std::pair<int, int64_t>> terms(form.terms.begin(), form.terms.end());
  std::ranges::sort(terms, {}, [](const auto& term) { return std::abs(term.second); });
  std::vector<DigitRun> runs;
  int64_t reach = 0;
  for (const auto& [digit, stride] : terms) {
    if (std::abs(stride) <= reach) return std::nullopt;
    reach = multiply_add(std::abs(stride), space.extent(digit) - 1, reach);
    if (runs.empty() || runs.back().stride * runs.back().extent != stride) runs.push_back({.stride = stride});
    runs.back().extent *= space.extent(digit);
    runs.back().digits.push_back(digit);
  }
  return runs;
}

bool is_injective(const Space& space, const std::vector<Affine>& indices) {
  std::set<int> seen;
  return std::ranges::all_of(indices, [&](const Affine& index) {
    return digit_runs(space, index) &&
           std::ranges::all_of(index.terms, [&](const auto& term) { return seen.insert(term.first).second; });
  });
}

}  // namespace assay::tir
