// Integer expressions as sums of digits. A loop variable is split into mixed-radix digits until the `//` and `%` of
// an index vanish; what is left of them stays as opaque atoms.
#pragma once

#include <cstdint>
#include <exception>
#include <map>
#include <optional>
#include <vector>

namespace assay::tir {

// Thrown where the array tier cannot show that it would give the plain tier's result.
struct Unproven : std::exception {
  explicit Unproven(const char* why) : reason(why) {}
  const char* what() const noexcept override { return reason; }
  const char* reason;
};

struct Interval {
  int64_t low = 0;
  int64_t high = 0;  // included
};

struct Affine {
  int64_t constant = 0;
  std::map<int, int64_t> terms;  // the nonzero coefficient of each atom

  static Affine of(int atom) { return {0, {{atom, 1}}}; }
  bool is_constant() const { return terms.empty(); }
  int64_t coefficient(int atom) const;
  bool operator==(const Affine&) const = default;
};

Affine operator+(Affine a, const Affine& b);
Affine operator*(Affine a, int64_t factor);
inline Affine operator-(Affine a, const Affine& b) { return std::move(a) + b * -1; }
inline Affine operator+(Affine a, int64_t constant) { return std::move(a) + Affine{constant}; }

// Each of these is at least zero.
using Bounds = std::vector<Affine>;
using Substitution = std::map<int, Affine>;

class Space {
 public:
  struct Atom {
    enum class Kind : uint8_t { Digit, Quotient, Remainder };

    Kind kind = Kind::Digit;
    int64_t number = 0;  // a digit's extent, or the divisor
    Affine dividend;
    int loop = -1;  // that a digit comes from

    bool operator==(const Atom&) const = default;
  };

  int new_digit(int64_t extent, int loop = -1);
  const Atom& operator[](int atom) const { return atoms_[atom]; }
  bool is_digit(int atom) const { return atoms_[atom].kind == Atom::Kind::Digit; }
  int64_t extent(int digit) const { return atoms_[digit].number; }
  bool is_linear(const Affine& form) const;

  // The divisor must be positive.
  Affine quotient(const Affine& form, int64_t divisor);
  Affine remainder(const Affine& form, int64_t divisor);
  Affine substitute(const Affine& form, const Substitution& substitution);
  // With each x % m written as x - m * (x // m), so that the two parts of a fused index cancel in an address.
  Affine without_remainders(const Affine& form);

  Interval range(const Affine& form) const;
  // Whether form >= 0 follows from the digits' ranges and `facts`, of which it combines only those on single atoms.
  bool proves(const Affine& form, const Bounds& facts) const;
  bool proves_within(const Affine& form, int64_t extent, const Bounds& facts) const;

  // Calls `visit` on `form` and on every dividend in it.
  template <class Visit>
  void for_each_form(const Affine& form, const Visit& visit) const {
    visit(form);
    for (const auto& term : form.terms) {
      if (!is_digit(term.first)) for_each_form(atoms_[term.first].dividend, visit);
    }
  }

 private:
  Affine divide(const Affine& form, int64_t divisor, Atom::Kind kind);

  std::vector<Atom> atoms_;
};

// Digits that together count from 0 to extent - 1, each count moving an index by `stride`.
struct DigitRun {
  int64_t stride = 1;
  int64_t extent = 1;
  std::vector<int> digits;  // least significant first
};

// The runs of a linear form, smallest stride first. Null unless different digits always give different values.
std::optional<std::vector<DigitRun>> digit_runs(const Space& space, const Affine& form);

// Whether different values of the digits in `indices` always give different elements.
bool is_injective(const Space& space, const std::vector<Affine>& indices);

}  // namespace assay::tir
