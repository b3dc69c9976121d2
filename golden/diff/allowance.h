// How far from the exact result an honest implementation may be, element by element. It is measured, not set: from the
// errors that deliberately sloppy but honest variants make on the same operands.
#pragma once

#include <optional>
#include <vector>

#include "ir/tensor.h"

namespace assay::diff {

using Numbers = std::vector<double>;

Numbers numbers_of(const Tensor& tensor);

struct Judgement {
  bool passes = true;
  Numbers excess;  // each element's error over its own limit: above 1 is wrong
  int64_t wrong = 0;
  double spread = 0;  // the root mean square of the errors, in standard deviations of honest noise
  double gain = 1;    // the factor that best turns the exact result into theirs
};

class Allowance {
 public:
  // `declared` is assay's own result on the same operands.
  Allowance(const Tensor& exact, const Tensor& declared);

  // The result of an honest variant. One that has gone so wrong that it tells nothing is ignored, if `may_fail`.
  void add(const Tensor& sample, bool may_fail);
  // Ends the adding, for now.
  void fit();
  // Errors that follow the values, as those of a table do, are honest too.
  void allow_bias() { allows_bias_ = true; }

  const Numbers& exact() const { return exact_; }
  const Shape& shape() const { return type_.shape; }
  double limit(size_t element) const;
  Judgement judge(const Numbers& theirs) const;

  // The multiple of `direction` by which `theirs` is off, and whether honest noise explains it. An error that is spread
  // over all elements shows here long before it does in any one of them.
  std::pair<double, bool> gain_along(const Numbers& direction, const Numbers& theirs) const;

 private:
  void note(const Numbers& values, Numbers& squares);
  void pool_by_magnitude(const Numbers& observed);
  void pool_by_position(const Numbers& observed);
  // The multiple of `direction` that fits the errors best, and its standard deviation under honest noise.
  template <class Errors>
  std::pair<double, double> fit_to(const Numbers& direction, const Errors& error_at) const;
  double excess_of(size_t element, double theirs) const;

  TensorType type_;
  Numbers exact_;
  Numbers declared_;
  Numbers steady_, sloppy_;  // sums of squared errors, of the variants that cannot fail and of those that may
  int steady_count_ = 0, sloppy_count_ = 0;
  Numbers lowest_, highest_;                // of an integer, over the variants
  std::vector<std::vector<float>> errors_;  // of each variant
  bool allows_bias_ = false;
  Numbers variance_;
};

}  // namespace assay::diff
