#include "ops/runtime/attention.h"

#include <cmath>
#include <numbers>

#include "ir/error.h"
#include "ops/engine/product.h"

namespace assay {
namespace {

// What TVM's kernels report for a query that sees no key.
constexpr double kEmptyLogSum = -5e4;

// A view of `tensor` over `box`, whose axis `axes[i]` is its own axis i.
Tensor spread(const Tensor& tensor, const Shape& box, const std::vector<size_t>& axes) {
  Strides strides(box.size(), 0);
  for (size_t i = 0; i < axes.size(); ++i) strides[axes[i]] = tensor.strides()[i];
  return tensor.view(box, strides, tensor.offset());
}

Tensor filled(const TensorType& type, double value, Precision precision) {
  return Term::constant(type.dtype, Scalar::of_real(value), precision).broadcast_to(type.shape).tensor();
}

}  // namespace

Attended attend(const Tensor& q, const Tensor& k, const Tensor& v, double scale, const AttentionMask& mask,
                Precision precision) {
  if (q.rank() != 3 || k.rank() != 3 || v.rank() != 3 || k.size(1) < 1 || q.size(1) % k.size(1) != 0 ||
      q.size(2) != k.size(2) || k.size(0) != v.size(0) || k.size(1) != v.size(1) || !is_float(q.dtype()) ||
      q.dtype() != k.dtype() || q.dtype() != v.dtype()) {
    throw fault("{} cannot attend to the keys {} and the values {}", to_string(q.type()), to_string(k.type()),
                to_string(v.type()));
  }
  const int64_t queries = q.size(0);
  const int64_t keys = k.size(0);
  const TensorType result{q.dtype(), {queries, q.size(1), v.size(2)}};
  const TensorType sums{DType::F32, {queries, q.size(1)}};
  if (keys == 0) return {filled(result, 0, precision), filled(sums, kEmptyLogSum, precision)};

  const DType wide = q.dtype() == DType::F64 ? DType::F64 : DType::F32;
  const Shape heads = {queries, k.size(1), q.size(1) / k.size(1)};
  const auto box = [&](int64_t kept, int64_t summed) { return Shape{heads[0], heads[1], heads[2], kept, summed}; };
  const Tensor grouped = reshaped(q, {heads[0], heads[1], heads[2], q.size(2)});
  const Tensor products = sum_of_products(spread(grouped, box(keys, q.size(2)), {0, 1, 2, 4}),
                                          spread(k, box(keys, q.size(2)), {3, 1, 4}), 1, {}, wide, precision);
  Term scores = Term(products, precision).as(DType::F64) * scale;
  const Term hidden = scores.like(-INFINITY);
  const auto past = static_cast<double>(keys - queries);
  const Term key = Term::position({1, 1, 1, keys}, 3, precision);
  const Term distance = Term::position({queries, 1, 1, 1}, 0, precision) + past - key;
  if (mask.is_causal) scores = select(less(distance, 0), hidden, scores);
  if (mask.window > 0)
    scores = select(minimum(less(key, past), less_equal(static_cast<double>(mask.window), distance)), hidden, scores);

  const Term largest(scores.reduce(ScalarOp::MaxOrNan, {3}).tensor(), precision);
  const Term odds(exp(scores - largest).tensor(), precision);
  const Term total(odds.reduce(ScalarOp::Add, {3}).tensor(), precision);
  const Tensor weights = (odds / total).as(wide).tensor();
  const Tensor values = Term(v, precision).as(wide).tensor();
  const Tensor mixed = sum_of_products(spread(weights, box(v.size(2), keys), {0, 1, 2, 4}),
                                       spread(values, box(v.size(2), keys), {4, 1, 3}), 1, {}, q.dtype(), precision);
  return {reshaped(mixed, result.shape),
          reshaped(((largest + log(total)) * std::numbers::log2e).as(DType::F32).tensor(), sums.shape)};
}

Attended merged(const Attended& a, const Attended& b, Precision precision) {
  const Shape& shape = a.values.shape();
  if (shape.size() != 3 || a.values.type() != b.values.type() || a.log_sums.type() != b.log_sums.type() ||
      a.log_sums.type() != TensorType{DType::F32, {shape[0], shape[1]}}) {
    throw fault("cannot merge the attention {} and {} with {} and {}", to_string(a.values.type()),
                to_string(a.log_sums.type()), to_string(b.values.type()), to_string(b.log_sums.type()));
  }
  const auto wide = [&](const Tensor& tensor) { return Term(tensor, precision).as(DType::F64); };
  const Term first = wide(reshaped(a.log_sums, {shape[0], shape[1], 1}));
  const Term second = wide(reshaped(b.log_sums, {shape[0], shape[1], 1}));
  const Term largest = maximum(first, second);
  const Term first_odds = Term::apply(ScalarOp::Exp2, {first - largest});
  const Term second_odds = Term::apply(ScalarOp::Exp2, {second - largest});
  const Term total = first_odds + second_odds;
  return {((wide(a.values) * first_odds + wide(b.values) * second_odds) / total).as(a.values.dtype()).tensor(),
          reshaped((largest + Term::apply(ScalarOp::Log2, {total})).as(DType::F32).tensor(), a.log_sums.shape())};
}

}  // namespace assay
