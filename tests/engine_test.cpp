// The blocked, threaded engines against plain loops in the order that docs/numerics.md states.
#include "ops/engine/parallel.h"
#include "ops/engine/product.h"
#include "ops/numeric/rounding.h"
#include "tests/support.h"

namespace assay::test {
namespace {

// A tensor of this shape, whose axes lie in memory in a random order, perhaps with gaps.
Tensor strided(Random& random, DType dtype, const Shape& shape) {
  std::vector<size_t> order;
  for (size_t axis = 0; axis < shape.size(); ++axis) order.push_back(axis);
  random.shuffle(order);
  Shape stored(shape.size());
  for (size_t axis = 0; axis < shape.size(); ++axis) stored[order[axis]] = shape[axis] + random.between(0, 1);
  Tensor view = random.tensor({dtype, stored}).permuted(order);
  for (size_t axis = 0; axis < shape.size(); ++axis)
    view = view.sliced(axis, view.shape()[axis] - shape[axis], shape[axis]);
  return view;
}

class Threads {
 public:
  explicit Threads(int count) { set_thread_count(count); }
  Threads(const Threads&) = delete;
  Threads& operator=(const Threads&) = delete;
  ~Threads() { set_thread_count(before_); }

 private:
  int before_ = thread_count();
};

}  // namespace

TEST_CASE("a product adds its terms in ascending order, fused, whatever its shape, layout and threads") {
  for (int seed = 0; seed < 60; ++seed) {
    Random random(seed);
    const Threads threads(random.pick<int>({1, 2, 7}));
    Shape sizes = {random.pick<int64_t>({1, 2, 7, 13}), random.pick<int64_t>({5, 33, 70}),
                   random.pick<int64_t>({17, 230, 1100})};
    random.shuffle(sizes);
    const int64_t batches = random.between(1, 2), m = sizes[0], n = sizes[1], k = sizes[2];
    const DType dtype = random.pick<DType>({DType::F16, DType::F32, DType::F64});
    const Tensor a = strided(random, dtype, {batches, m, 1, k});
    const Tensor b = strided(random, dtype, {batches, 1, n, k});
    const Tensor bias = random.tensor({dtype, {n}});
    const Shape box = {batches, m, n, k};
    const auto x = numbers(a), y = numbers(b), start = numbers(bias);
    std::vector<double> expected;
    for (int64_t i = 0; i < batches * m * n; ++i) {
      double sum = start[i % n];
      for (int64_t j = 0; j < k; ++j) {
        const double left = x[i / n * k + j], right = y[(i / n / m * n + i % n) * k + j];
        sum = dtype == DType::F64
                  ? std::fma(left, right, sum)
                  : std::fma(static_cast<float>(left), static_cast<float>(right), static_cast<float>(sum));
      }
      expected.push_back(round_to(dtype, sum));
    }
    INFO("seed ", seed);
    REQUIRE(numbers(sum_of_products(a.broadcast_to(box), b.broadcast_to(box), 1, bias, dtype, Precision::Declared)) ==
            expected);
  }
}

TEST_CASE("a sum keeps sixteen partial sums, whatever its shape, layout and threads") {
  for (int seed = 0; seed < 60; ++seed) {
    Random random(seed);
    const Threads threads(random.pick<int>({1, 2, 7}));
    Shape shape = {random.between(1, 4), random.between(1, 40), random.pick<int64_t>({3, 50, 1100})};
    random.shuffle(shape);
    const Tensor x = strided(random, DType::F64, shape);
    const auto values = numbers(x);
    const int64_t terms = shape[1] * shape[2];
    std::vector<double> expected;
    for (int64_t row = 0; row < shape[0]; ++row) {
      std::array<double, 16> partial{};
      for (int64_t i = 0; i < terms; ++i) partial[i % 16] += values[row * terms + i];
      for (size_t half = 8; half > 0; half /= 2) {
        for (size_t i = 0; i < half; ++i) partial[i] += partial[i + half];
      }
      expected.push_back(partial[0]);
    }
    INFO("seed ", seed);
    REQUIRE(numbers(Term(x, Precision::Declared).reduce(ScalarOp::Add, {1, 2}).tensor()) == expected);
  }
}

TEST_CASE("a fused term keeps each rounding, whatever its layouts") {
  for (int seed = 0; seed < 60; ++seed) {
    Random random(seed);
    const Shape shape = {random.between(1, 5), random.between(1, 70), random.between(1, 70)};
    Shape partial = shape;
    partial[random.between(0, 2)] = 1;
    const Tensor a = strided(random, DType::F16, shape);
    const Tensor b = strided(random, DType::F16, partial);
    const auto x = numbers(a), y = numbers(b.broadcast_to(shape));
    std::vector<double> expected;
    const auto half = [](double value) { return round_to(DType::F16, value); };
    for (size_t i = 0; i < x.size(); ++i) expected.push_back(half(half(std::exp(half(x[i] * y[i]))) + x[i]));
    const Term term(a, Precision::Declared);
    INFO("seed ", seed);
    REQUIRE(numbers((exp(term * Term(b, Precision::Declared)) + term).tensor()) == expected);
  }
}

TEST_CASE("a reshaped view has the same elements in the same order") {
  for (int seed = 0; seed < 200; ++seed) {
    Random random(seed);
    Shape factors = {2, 2, 3, 1, 4};
    const Tensor x = strided(random, DType::I32, {4, 3, 1, 4});
    random.shuffle(factors);
    REQUIRE(numbers(reshaped(x, factors)) == numbers(x));
  }
}

}  // namespace assay::test
