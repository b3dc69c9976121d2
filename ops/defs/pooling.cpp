// Ops that combine the elements of each window: one spatial axis after another, with sums in float64.
#include <cmath>

#include "ops/defs/window.h"

namespace assay {
namespace {

// Up to this size, a window's elements are joined one by one in a single pass.
constexpr int64_t kLongestUnrolled = 8;

class Pool {
 public:
  explicit Pool(const Call& call)
      : call_(call),
        x_(real_tensor(call, "x", 3)),
        windows_(windows_of(call, spatial_sizes(x_), call.integers("kernel_sizes", x_.rank() - 2, 1))),
        reaching_(windows_) {
    for (size_t i = 0; i < windows_.size() && call.flag("ceil_mode"); ++i) {
      const Window& window = windows_[i];
      const int64_t padding = window.before + window.after;
      int64_t last_start = round_up(extent(i) + padding - window.reach(), window.stride);
      // Each dialect has its own idea of a window that starts past the end.
      const bool is_past = call.node().opset == 0 ? last_start >= extent(i) + window.before
                                                  : padding > 0 && 2 * last_start >= 2 * extent(i) + padding;
      if (is_past) last_start -= window.stride;
      reaching_[i].after = std::max(window.after, last_start + window.reach() - extent(i) - window.before);
      places_.push_back(last_start / window.stride + 1);
    }
    for (size_t i = places_.size(); i < windows_.size(); ++i) places_.push_back(windows_[i].places(extent(i)));
  }

  Term x() const { return call_.term(x_); }

  // Joins `of_element` of each element of a window, where the padding holds `filler`.
  Term joined(ScalarOp op, double filler, const std::function<Term(const Term&)>& of_element) const {
    Tensor partial = padded_for(x_, reaching_, x().like(filler));
    for (size_t i = 0;; ++i) {
      const Term result = along(op, partial, i, [&](const Term& each) { return i == 0 ? of_element(each) : each; });
      if (i + 1 == windows_.size()) return result;
      partial = result.tensor();
    }
  }

  // How many elements of each window lie in x, or in x and its padding.
  Term counts(bool with_padding) const {
    Term product = x().as(DType::F64).like(1);
    for (size_t i = 0; i < windows_.size(); ++i) {
      const Window& window = windows_[i];
      std::vector<int64_t> inside(places_[i]);
      for (int64_t place = 0; place < places_[i]; ++place) {
        const int64_t start = place * window.stride - window.before;
        const int64_t first = with_padding ? 0 : std::max<int64_t>(0, -floor_div(start, window.dilation));
        const int64_t end = -floor_div(start - extent(i) - (with_padding ? window.after : 0), window.dilation);
        inside[place] = std::max<int64_t>(0, std::min(end, window.size) - first);
      }
      Shape shape(windows_.size() - i, 1);
      shape[0] = places_[i];
      product = product * call_.term(integer_tensor({DType::I64, shape}, inside)).as(DType::F64);
    }
    return product;
  }

 private:
  int64_t extent(size_t i) const { return x_.shape()[2 + i]; }

  Term along(ScalarOp op, const Tensor& x, size_t i, const std::function<Term(const Term&)>& of_element) const {
    const Window& window = windows_[i];
    const auto tap = [&](int64_t k) { return x.sliced(2 + i, k * window.dilation, places_[i], window.stride); };
    if (window.size <= kLongestUnrolled) {
      Term result = of_element(call_.term(tap(0)));
      for (int64_t k = 1; k < window.size; ++k) result = Term::apply(op, {result, of_element(call_.term(tap(k)))});
      return result;
    }
    Shape shape = tap(0).shape();
    Strides strides = tap(0).strides();
    shape.push_back(window.size);
    strides.push_back(x.strides()[2 + i] * window.dilation);
    const Term all = of_element(call_.term(x.view(shape, strides, x.offset())));
    return call_.term(without_axes(all.reduce(op, {x.rank()}).tensor(), {x.rank()}));
  }

  const Call& call_;
  const Tensor& x_;
  std::vector<Window> windows_;
  std::vector<Window> reaching_;  // with the further padding that ceil_mode needs
  Shape places_;
};

Op pooling(const std::string& name, const std::string& more_operands, std::string meaning,
           Term (*formula)(const Pool&, const Call&)) {
  return {{"mil " + name + "(x, kernel_sizes, strides?, pad_type, pad?, ceil_mode=false" + more_operands + ")"},
          std::move(meaning),
          [formula](const Call& call) { return formula(Pool(call), call).as(call.tensor("x").dtype()).tensor(); }};
}

Term widened(const Term& x) { return x.as(DType::F64); }

}  // namespace

std::vector<Op> pooling_ops() {
  return {
      pooling("max_pool", "", "The largest element of each window",
              [](const Pool& pool, const Call&) {
                return pool.joined(ScalarOp::MaxOrNan, -HUGE_VAL, [](const Term& x) { return x; });
              }),
      pooling("avg_pool", ", exclude_padding_from_average=false", "The mean of each window",
              [](const Pool& pool, const Call& call) {
                const Term sums = pool.joined(ScalarOp::Add, 0, widened);
                return sums / pool.counts(!call.flag("exclude_padding_from_average"));
              }),
      pooling("l2_pool", "", "The root of each window's sum of squares",
              [](const Pool& pool, const Call&) {
                return sqrt(pool.joined(ScalarOp::Add, 0, [](const Term& x) { return widened(x) * widened(x); }));
              }),
  };
}

}  // namespace assay
