// Attention as one op. Scores and weights are held in float32, and the result is rounded once.
#include <cmath>

#include "ops/defs/families.h"

namespace assay {
namespace {

// Larger scores are made a part of the batch at a time, so that they stay in the cache.
constexpr int64_t kMostScores = 1 << 20;

struct Attention {
  Tensor query, key, value, mask;  // the mask may be null
  double scale;
  Precision precision;

  Tensor whole() const {
    const DType wide = query.dtype() == DType::F64 ? DType::F64 : DType::F32;
    Term scores = Term(matrix_product(query, transposed_matrices(key), wide, precision), precision) * scale;
    if (mask && mask.dtype() == DType::Bool) scores = select(Term(mask, precision), scores, scores.like(-HUGE_VAL));
    if (mask && mask.dtype() != DType::Bool) scores = scores + Term(mask, precision).as(wide);
    return matrix_product(softmax(scores.tensor(), {query.rank() - 1}, precision), value, query.dtype(), precision);
  }

  void store(const Tensor& out, size_t axis) const {
    if (axis + 2 == out.rank() || out.count() / out.size(-1) * key.size(-2) <= kMostScores)
      return Term(whole(), precision).store(out);
    for (int64_t i = 0; i < out.shape()[axis]; ++i) {
      const auto part = [&](const Tensor& x) { return x && x.shape()[axis] > 1 ? x.sliced(axis, i, 1) : x; };
      Attention{part(query), part(key), part(value), part(mask), scale, precision}.store(part(out), axis + 1);
    }
  }
};

Value scaled_dot_product_attention(const Call& call) {
  const Tensor& query = real_tensor(call, "query", 2);
  Attention attention{query,
                      real_tensor(call, "key", 2),
                      real_tensor(call, "value", 2),
                      {},
                      call.has("scale") ? call.real("scale") : 1 / std::sqrt(static_cast<double>(query.size(-1))),
                      call.precision()};
  if (attention.key.rank() != query.rank() || attention.value.rank() != query.rank())
    throw bad_input("query, key and value must have the same rank");
  if (call.has("attn_mask")) {
    Shape scores = query.shape();
    scores.back() = attention.key.size(-2);
    note_use(call.tensor("attn_mask"), {Use::Kind::Addend});
    attention.mask = call.tensor("attn_mask").broadcast_to(scores);
  }
  return call.defer(attention.whole().type(), [attention](const Tensor& out) {
    if (out.count() > 0) attention.store(out, 0);
  });
}

}  // namespace

std::vector<Op> attention_ops() {
  return {
      {{"mil scaled_dot_product_attention(query, key, value, attn_mask?)"},
       "softmax(query * key' / sqrt(its last size) + mask) * value; a bool mask keeps what is true",
       scaled_dot_product_attention},
  };
}

}  // namespace assay
