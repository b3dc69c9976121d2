// Ops that draw random numbers. Each is a pure function of a seed and of the occasion, so a run can be repeated.
#include <xxhash.h>

#include <numbers>

#include "ops/defs/families.h"
#include "ops/simd/kernels.h"

namespace assay {
namespace {

// Evenly spread between 0 and 1, in float64, and never either. An op with no seed of its own has the run's and its
// name.
Term uniform(const Call& call, const Shape& shape, int stream = 0) {
  const int64_t own_seed = call.integer("seed");
  const std::string source = own_seed >= 0 ? fmt::format("{} {}", stream, own_seed)
                                           : fmt::format("{} {} {}", stream, call.context().seed, call.node().label);
  const uint64_t key = XXH3_64bits_withSeed(source.data(), source.size(), call.context().occasion);
  const Tensor words = call.defer({DType::U32, shape}, [key](const Tensor& out) {
    std::vector<uint32_t> drawn(round_up(out.count(), kStripPadding));
    simd().random_words(key, 0, drawn.data(), out.count());
    std::copy_n(drawn.begin(), out.count(), out.data<uint32_t>());
  });
  return (call.term(words).as(DType::F64) + 0.5) * 0x1p-32;
}

// That of the first of the operands which is given as a tensor.
DType dtype_of(const Call& call, std::initializer_list<std::string_view> names) {
  for (const std::string_view name : names) {
    if (const auto* tensor = call.value(name).get<Tensor>()) return tensor->dtype();
  }
  return DType::F32;
}

Value random_uniform(const Call& call) {
  const DType dtype = dtype_of(call, {"low", "high"});
  const Term low = number(call, "low");
  const Term high = number(call, "high");
  const Term drawn = (low + uniform(call, call.integers("shape")) * (high - low)).as(dtype);
  return select(less(drawn, high.as(dtype)), drawn, low.as(dtype)).tensor();  // rounding must not reach `high`
}

// By Box and Muller's method.
Value random_normal(const Call& call) {
  const Shape shape = call.integers("shape");
  const Term unit = sqrt(-2 * log(uniform(call, shape))) *
                    Term::apply(ScalarOp::Cos, {2 * std::numbers::pi * uniform(call, shape, 1)});
  return (number(call, "mean") + unit * number(call, "stddev")).as(dtype_of(call, {"mean", "stddev"})).tensor();
}

Value random_bernoulli(const Call& call) {
  return less(uniform(call, call.integers("shape")), number(call, "prob")).as(dtype_of(call, {"prob"})).tensor();
}

// The class that is drawn is the number of running sums that the draw passes.
Value random_categorical(const Call& call) {
  const Tensor& x = real_tensor(call, "x", 1);
  const size_t axis = x.rank() - 1;
  Tensor odds = call.term(x).as(DType::F64).tensor();
  if (choice_of(call, "mode", {"logits", "probs"}) == 0) odds = softmax(odds, {axis}, call.precision());
  const Tensor sums = with_axis(running(ScalarOp::Add, call.term(odds), axis).tensor(), axis);
  if (x.size(-1) == 0) throw bad_input("there is no class to draw");
  Shape draws = sums.shape();
  draws[axis] = call.integer("size");
  draws.back() = 1;
  const Term passed = less(call.term(sums), uniform(call, draws) * call.term(sums.sliced(axis + 1, x.size(-1) - 1, 1)));
  return without_axes(passed.as(DType::I64).reduce(ScalarOp::Add, {axis + 1}).as(x.dtype()).tensor(), {axis + 1});
}

}  // namespace

std::vector<Op> random_ops() {
  std::vector<Op> ops = {
      {{"mil random_uniform(shape, low=0.0, high=1.0, seed=-1)"}, "Evenly spread from low up to high", random_uniform},
      {{"mil random_normal(shape, mean=0.0, stddev=1.0, seed=-1)"}, "Normally distributed", random_normal},
      {{"mil random_bernoulli(shape, prob=0.5, seed=-1)"}, "1 with a probability, and otherwise 0", random_bernoulli},
      {{"mil random_categorical(x, mode='logits', size=1, seed=-1)"},
       "Draws `size` classes by the logits or probabilities in the last axis",
       random_categorical},
  };
  return with_trait(Op::kRandom, std::move(ops));
}

}  // namespace assay
