// Synthetic tensors. Each element is a pure function of a recipe and its index, so any tile can be made when it is
// needed. Manifests record recipes: how one is chosen may improve, but what one gives may never change.
#pragma once

#include "ops/placeholder.h"

namespace assay {

struct Recipe {
  enum class Distribution : uint8_t {
    Uniform,   // 65,536 evenly spaced values over centre ± spread, rounded to the type
    Integers,  // 0 to spread - 1
    Bits,      // every bit random
  };

  int64_t seed = 0;
  std::string stream;
  Distribution distribution = Distribution::Uniform;
  double centre = 0;
  double spread = 0;
};

// Values of the size that the tensor's use asks for.
Recipe recipe_for(const Demand& demand, int64_t seed, int rank);
Tensor synthesize(const Recipe& recipe, const TensorType& type);

}  // namespace assay
