// The one driver of every sum of products: matmul, linear, einsum, conv and the multiply-accumulate of a loop body.
#pragma once

#include <optional>
#include <variant>

#include "ops/engine/factor.h"
#include "ops/simd/kernels.h"

namespace assay {

// out[b, i, j] starts as initial[b, i, j], or zero, and takes a step with left[b, i, k] and right[b, k, j] for each k
// in ascending order. It is rounded once more when it is stored.
struct Contraction {
  Step step = Step::Fused;
  Matrices left;
  std::variant<Matrices, BitFields> right;
  std::optional<Matrices> initial;
  Matrices out;
};

void contract(Contraction contraction);

// The faster of the float32 steps, for operands whose products are exact, so that both give the same bits.
Step step_for_exact_products();

}  // namespace assay
