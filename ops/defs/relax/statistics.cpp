// Relax's ops that sum, sort, search or sample.
#include <algorithm>
#include <cmath>

#include "ops/defs/relax/adapters.h"

namespace assay {
namespace {

Value collapse_sum(const Call& call) {
  const Tensor& x = call.tensor("x");
  const Shape shape = call.has("like") ? call.tensor("like").shape() : call.integers("shape");
  if (broadcast_shapes(shape, x.shape()) != x.shape())
    throw bad_input("{} does not broadcast to {}", to_string(shape), to_string(x.shape()));
  Axes axes;
  for (size_t axis = 0, added = x.rank() - shape.size(); axis < x.rank(); ++axis) {
    if (axis < added || shape[axis - added] != x.shape()[axis]) axes.push_back(axis);
  }
  return reshaped(call.term(x).reduce(ScalarOp::Add, axes).as(x.dtype()).tensor(), shape);
}

// The first `count` of a sorted axis, and their indices.
Value::Tuple sorted(const Call& call, const Tensor& x, size_t axis, int64_t count, bool ascends, DType indices) {
  return *delegate(call, "topk",
                   {{"x", x},
                    {"k", count},
                    {"axis", static_cast<int64_t>(axis)},
                    {"ascending", int64_t{ascends}},
                    {"dtype", std::string(name_of(indices))}})
              .tuple();
}

Value sort(const Call& call, size_t which) {
  const auto [x, axis] = along_axis_or_flat(call);
  return sorted(call, x, axis, -1, !call.flag("descending"), call.dtype("dtype", DType::I32))[which];
}

Value topk(const Call& call) {
  const auto [x, axis] = along_axis_or_flat(call);
  const Value::Tuple both = sorted(call, x, axis, call.integer("k") < 1 ? -1 : call.integer("k"), !call.flag("largest"),
                                   call.dtype("dtype", DType::I32));
  const size_t wanted = choice_of(call, "ret_type", {"values", "indices", "both"});
  return wanted < 2 ? both[wanted] : both;
}

Value median(const Call& call) {
  const auto [x, axis] = along_axis_or_flat(call);
  const int64_t lower_half = ceil_div(x.shape()[axis], 2);
  if (lower_half == 0) throw bad_input("median needs at least one element");
  const Value middle =
      map_tensors(sorted(call, x, axis, lower_half, true, DType::I64), [&, axis = axis](const Tensor& half) {
        const Tensor last = half.sliced(axis, lower_half - 1, 1);
        if (!call.flag("keep_dims")) return without_axes(last, {axis});
        return call.has("axis") ? last : reshaped(last, Shape(call.tensor("x").rank(), 1));
      });
  return call.has("axis") ? middle : middle.tuple()->front();
}

Value scan(const Call& call, bool multiplies) {
  const auto [x, axis] = along_axis_or_flat(call);
  return delegate(call, "cumsum",
                  {{"x", call.term(x).as(call.dtype("dtype", x.dtype())).tensor()},
                   {"axis", static_cast<int64_t>(axis)},
                   {"exclusive", int64_t{call.has("exclusive") && call.flag("exclusive")}},
                   {"multiplies", int64_t{multiplies}}});
}

// As NumPy's, which TVM calls. NaNs come last, and count as one value.
Value unique(const Call& call) {
  const auto [x, axis] = along_axis_or_flat(call);
  std::vector<std::vector<Scalar>> slices(x.shape()[axis]);
  const Tensor whole = dense(x);
  for (int64_t i = 0; i < std::ssize(slices); ++i) slices[i] = elements_of(whole.sliced(axis, i, 1));
  const auto is_below = [is_real = is_float(x.dtype())](Scalar a, Scalar b) {
    return is_real ? a.real < b.real || (std::isnan(b.real) && !std::isnan(a.real)) : a.integer < b.integer;
  };
  const auto precedes = [&](int64_t a, int64_t b) {
    return std::ranges::lexicographical_compare(slices[a], slices[b], is_below);
  };
  std::map<int64_t, std::vector<int64_t>, decltype(precedes)> by_first(precedes);
  for (int64_t i = 0; i < std::ssize(slices); ++i) by_first[i].push_back(i);
  std::vector<std::pair<int64_t, std::vector<int64_t>>> groups(by_first.begin(), by_first.end());
  if (!call.flag("sorted")) std::ranges::sort(groups);

  std::vector<int64_t> firsts;
  std::vector<int64_t> inverse(slices.size());
  std::vector<int64_t> counts;
  for (const auto& [first, members] : groups) {
    for (const int64_t member : members) inverse[member] = std::ssize(firsts);
    firsts.push_back(first);
    counts.push_back(std::ssize(members));
  }
  const auto vector_of = [](const std::vector<int64_t>& values) {
    return integer_tensor({DType::I64, {std::ssize(values)}}, values);
  };
  Value::Tuple results = {
      delegate(call, "gather", {{"x", whole}, {"indices", vector_of(firsts)}, {"axis", static_cast<int64_t>(axis)}})};
  if (call.flag("return_index")) results.emplace_back(vector_of(firsts));
  if (call.flag("return_inverse")) results.emplace_back(vector_of(inverse));
  if (call.flag("return_counts")) results.emplace_back(vector_of(counts));
  return packed(std::move(results));
}

Value nonzero(const Call& call) {
  const Tensor& x = call.tensor("x");
  const Tensor rows = delegated(call, "non_zero", {{"x", x.rank() == 0 ? with_axis(x, 0) : x}});
  return call.term(transposed_matrices(rows)).as(DType::I64).tensor();
}

// How many elements along the last axis of `ascending` are below x, or not above it.
Tensor rank_among(const Term& x, const Term& ascending, bool counts_equals, DType dtype) {
  const Term is_before = counts_equals ? less_equal(ascending, x) : less(ascending, x);
  return is_before.as(DType::I64).reduce(ScalarOp::Add, {is_before.shape().size() - 1}).as(dtype).tensor();
}

Value bucketize(const Call& call) {
  const Tensor& x = call.tensor("x");
  const Tensor& boundaries = shaped_tensor(call, "boundaries", {call.tensor("boundaries").count()});
  const DType common = boundaries.dtype() == x.dtype() ? x.dtype() : DType::F64;
  return reshaped(rank_among(call.term(with_axis(x, x.rank())).as(common), call.term(boundaries).as(common),
                             call.flag("right"), call.flag("out_int32") ? DType::I32 : DType::I64),
                  x.shape());
}

Value multinomial(const Call& call) {
  const Tensor& odds = real_tensor(call, "odds", 2);
  const int64_t draws = call.tensor("uniform").size(0);
  const Term uniform = call.term(shaped_tensor(call, "uniform", {draws, 1})).as(DType::F64);
  note_use(odds, {Use::Kind::Positive});
  Tensor bounds = running(ScalarOp::Add, call.term(odds.sliced(1, 0, odds.size(1) - 1)), 1).tensor();
  if (call.has("rows"))
    bounds = delegated(call, "gather",
                       {{"x", bounds}, {"indices", reshaped(shaped_tensor(call, "rows", {draws, 1}), {draws})}});
  return rank_among(uniform, call.term(bounds), true, call.dtype("dtype", DType::I64));
}

Value cross_entropy(const Call& call) {
  const Tensor& x = real_tensor(call, "x", 1);
  const Term products =
      call.term(x).as(DType::F64) * call.term(shaped_tensor(call, "labels", x.shape())).as(DType::F64);
  const Term total = products.reduce(ScalarOp::Add, call.axes("all", x.rank()));
  return reshaped((-total / static_cast<double>(x.rank() > 1 ? x.size(0) : 1)).as(x.dtype()).tensor(), {});
}

Value nll_loss(const Call& call) {
  const Tensor& x = real_tensor(call, "x", 1);
  const size_t axis = x.rank() > 1 ? 1 : 0;
  Shape shape = x.shape();
  shape.erase(shape.begin() + static_cast<int64_t>(axis));
  note_use(call.tensor("targets"), {Use::Kind::Index, static_cast<double>(x.shape()[axis])});
  const Term given = call.term(with_axis(shaped_tensor(call, "targets", shape), axis)).as(DType::I64);
  const Term is_ignored = equal(given, number(call, "ignore_index", DType::I64));
  const Term target = select(is_ignored, given.like(0), given).checked(x.shape()[axis]);
  const Term chosen = take_along(x, axis, target).as(DType::F64);
  const Term weight = call.has("weights")
                          ? take_along(spread_along(call, "weights", x.shape(), {axis}), axis, target).as(DType::F64)
                          : chosen.like(1);
  Term loss = select(is_ignored, chosen.like(0), -chosen * weight);
  const size_t reduction = choice_of(call, "reduction", {"none", "sum", "mean"});
  const Axes all = call.axes("all", x.rank());
  if (reduction > 0) loss = loss.reduce(ScalarOp::Add, all);
  if (reduction == 2) loss = loss / select(is_ignored, chosen.like(0), weight).reduce(ScalarOp::Add, all);
  return reshaped(loss.as(x.dtype()).tensor(), reduction == 0 ? shape : Shape());
}

}  // namespace

std::vector<Op> relax_statistics_ops() {
  const std::string unique_operands =
      "(x, sorted=true, return_index=false, return_inverse=false, return_counts=false, axis?)";
  return {
      {{"relax collapse_sum_to(data:x, shape)", "relax collapse_sum_like(data:x, collapse_target:like)"},
       "Sums over the axes along which a shape broadcasts to x",
       collapse_sum},
      {{"relax sort(x, axis=-1, descending=false)"},
       "x, sorted along an axis",
       [](const Call& call) { return sort(call, 0); },
       Op::kCarries},
      {{"relax argsort(data:x, axis=-1, descending=false, dtype?)"},
       "The indices that sort an axis",
       [](const Call& call) { return sort(call, 1); }},
      {{"relax topk(data:x, k=1, axis=-1, ret_type='both', largest=true, dtype?)"}, "MIL's topk", topk},
      {{"relax median(x, axis?, keepdims:keep_dims=false)"},
       "The lower median, and along an axis its index too",
       median},
      {{"relax cumsum(data:x, axis?, dtype?, exclusive?)"},
       "MIL's cumsum",
       [](const Call& call) { return scan(call, false); }},
      {{"relax cumprod(data:x, axis?, dtype?, exclusive?)"},
       "Running products along an axis",
       [](const Call& call) { return scan(call, true); }},
      {{"relax unique" + unique_operands, "packed relax.run.unique" + unique_operands},
       "The distinct elements or slices, as in NumPy",
       unique},
      {{"relax nonzero(x)", "packed relax.run.nonzero(x)"},
       "A column of coordinates for each element that is not zero",
       nonzero},
      {{"relax bucketize(input_tensor:x, boundaries, out_int32=false, right=false)"},
       "How many of the ascending boundaries lie below each element",
       bucketize},
      {{"relax multinomial_from_uniform(prob:odds, uniform_sample:uniform, sample_indices:rows, dtype?)",
        "packed vm.builtin.multinomial_from_uniform(odds, uniform)"},
       "The first index at which the running sum of a row of probabilities exceeds a uniform sample",
       multinomial},
      {{"relax nn.cross_entropy_with_logits(predictions:x, labels)"},
       "-sum(x * labels), divided by the size of the batch",
       cross_entropy},
      {{"relax nn.nll_loss(predictions:x, targets, weights?, reduction='mean', ignore_index=-100)"},
       "-x at each target's class, times the weight of that class",
       nll_loss},
  };
}

}  // namespace assay
