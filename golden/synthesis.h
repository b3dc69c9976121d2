// Synthetic tensors. Each element is a pure function of a recipe and its index, so any tile can be made when it is
// needed. Manifests record recipes: how one is chosen may improve, but what one gives may never change.
#pragma once

#include <optional>

#include "ops/placeholder.h"

namespace assay {

struct Recipe {
  enum class Distribution : uint8_t {
    Uniform,   // 65,536 evenly spaced values over centre ± spread, rounded to the type
    Integers,  // 0 to spread - 1
    Bits,      // every bit random
    Mask,      // just `spread` of the first `centre` bits are set
  };

  int64_t seed = 0;
  std::string stream;
  Distribution distribution = Distribution::Uniform;
  double centre = 0;
  double spread = 0;
};

std::string stream_of(const std::string& name, std::optional<int> rank);
// Values of the size that the tensor's use asks for.
Recipe recipe_for(const Demand& demand, int64_t seed, int rank);
Tensor synthesize(const Recipe& recipe, const TensorType& type);

// Ways to make synthetic inputs harder on a program. Golden runs use ordinary ones.
enum class Texture : uint8_t {
  Ordinary,
  Ties,   // a few distinct values, with zero among them
  Large,  // one element in 16 is about 100 in size
};

// Weights and tensors that must stay positive keep their ordinary values.
bool takes_texture(const Demand& demand, Texture texture);
Tensor textured(const Tensor& tensor, const Recipe& recipe, Texture texture);

}  // namespace assay
