// The blocked, threaded engines against plain loops in the order that docs/numerics.md states.
#include "ops/defs/families.h"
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

TEST_CASE("a matrix times a vector adds its terms in the same order") {
  for (const DType dtype : {DType::F16, DType::F32}) {
    Random random(1);
    const Tensor matrix = random.tensor({dtype, {150, 96}});
    const Tensor vector = random.tensor({dtype, {96}});
    const auto x = numbers(matrix), y = numbers(vector);
    std::vector<double> expected;
    for (size_t row = 0; row < 150; ++row) {
      float sum = 0;
      for (size_t k = 0; k < 96; ++k)
        sum = std::fma(static_cast<float>(x[row * 96 + k]), static_cast<float>(y[k]), sum);
      expected.push_back(sum);
    }
    CHECK(numbers(sum_of_products(matrix, vector.broadcast_to({150, 96}), 1, {}, DType::F32, Precision::Declared)) ==
          expected);
  }
}

TEST_CASE("a product over sliding windows reads the elements that a copy of them has") {
  for (int seed = 0; seed < 60; ++seed) {
    Random random(seed);
    const int64_t side = random.between(3, 21), step = random.between(1, 3), outputs = random.pick<int64_t>({1, 5, 40});
    const int64_t places = (side - 3) / step + 1;
    const Shape box = {outputs, places, places, 4, 3, 3};
    const Tensor windows =
        random.tensor({DType::F32, {4, side, side}}).view(box, {0, side * step, step, side * side, side, 1}, 0);
    const Tensor weight = random.tensor({DType::F32, {outputs, 1, 1, 4, 3, 3}}).broadcast_to(box);
    const auto product = [&](const Tensor& x) {
      return fingerprint(sum_of_products(weight, x, 3, {}, DType::F32, Precision::Declared));
    };
    INFO("seed ", seed);
    REQUIRE(product(windows) == product(dense(windows)));
  }
}

TEST_CASE("softmax gives the same bits along the last axis as along another") {
  for (int seed = 0; seed < 30; ++seed) {
    Random random(seed);
    const DType dtype = random.pick<DType>({DType::F16, DType::F32, DType::F64});
    const Term spread = Term(random.tensor({dtype, {40, random.between(16, 700)}}), Precision::Declared) *
                        random.pick<double>({0, 1, 9, 500});
    const Tensor x = dense((seed % 5 == 0   ? log(spread + 1.99)
                            : seed % 5 == 1 ? log(maximum(spread, 0))
                                            : spread)
                               .tensor());
    INFO("seed ", seed);
    REQUIRE(fingerprint(softmax(x, {1}, Precision::Declared)) ==
            fingerprint(softmax(x.permuted({1, 0}), {0}, Precision::Declared).permuted({1, 0})));
  }
}

TEST_CASE("the normal probability is accurate far into its tails") {
  std::vector<double> points = {-HUGE_VAL, HUGE_VAL};
  for (int i = -37 * 64; i < 9 * 64; ++i) points.push_back(i / 64.0);
  const auto found =
      numbers(Term(make(DType::F64, {std::ssize(points)}, points), Precision::Declared).normal_probability().tensor());
  for (size_t i = 0; i < points.size(); ++i) {
    const long double expected = std::erfc(-points[i] / std::sqrt(2.0L)) / 2;
    REQUIRE_MESSAGE(std::fabs(found[i] - expected) <= 1e-15 * expected, points[i]);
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
