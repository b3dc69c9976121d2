// The attention that the paged KV cache computes, for one sequence.
#pragma once

#include "ops/engine/term.h"

namespace assay {

struct AttentionMask {
  bool is_causal = true;  // the queries are the last of the keys, and see none after themselves
  int64_t window = 0;     // if not 0, a query sees no key from before the call that is this far back
};

struct Attended {
  Tensor values;    // (queries, query heads, value size)
  Tensor log_sums;  // (queries, query heads) in float32: the base-2 logarithm of the softmax's denominator
};

// q, k and v are (tokens, heads, size). Consecutive query heads share a head of k and v. Scores and weights are kept
// in float32 or wider, and the result is rounded once.
Attended attend(const Tensor& q, const Tensor& k, const Tensor& v, double scale, const AttentionMask& mask,
                Precision precision);

// The attention over two sets of keys together.
Attended merged(const Attended& a, const Attended& b, Precision precision);

}  // namespace assay
