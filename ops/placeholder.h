// Tensors that have a type and no elements. A check runs the whole program on them before anything is computed.
// On the way, ops note what they do with each missing input, which is how synthetic data gets a fitting range.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "ir/tensor.h"

namespace assay {

struct Use {
  // A later kind overrides an earlier one.
  enum class Kind : uint8_t {
    Plain,
    Addend,      // a bias or mask
    Multiplier,  // a gain
    Weight,      // one factor of a sum of products; `amount` is the mean square of that sum for unit weights
    Positive,    // a divisor, or under a root or logarithm
    Bits,        // packed fields
    Index,       // below `amount`
    Mask,        // `amount` of its first `bits` bits are set
  };

  Kind kind = Kind::Plain;
  double amount = 0;
  double bits = 0;

  void merge(const Use& other);
};

// An input or weight that nobody supplied.
struct Demand {
  std::string name;
  TensorType type;
  Use use;
  double gain = 1;  // the size of the integers that it scales
  bool is_read = false;
  bool is_constant = false;
  bool differs_by_rank = false;
};

using Demands = std::vector<std::shared_ptr<Demand>>;

// Thrown when an op needs the elements of a placeholder to tell the type of its result.
struct UnknownValue : std::exception {};

// `origins` are the missing tensors whose values this one carries.
Tensor placeholder(TensorType type, Demands origins = {});
bool is_placeholder(const Tensor& tensor);
const Demands& origins_of(const Tensor& tensor);

// These do nothing on real tensors.
void note_use(const Tensor& tensor, const Use& use);
void note_gain(const Tensor& scale, double gain);
// Scales one of the two factors of a sum of `terms` products: a constant, or else the larger one.
void note_product(const Tensor& a, const Tensor& b, double terms);

}  // namespace assay
