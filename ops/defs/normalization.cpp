// Ops that rescale by a statistic. They compute in float64 and round once.
#include <numeric>

#include "ops/defs/families.h"
#include "ops/engine/lines.h"
#include "ops/simd/kernels.h"

namespace assay {
namespace {

Term wide(const Call& call, const Tensor& tensor) { return call.term(tensor).as(DType::F64); }

Term along(const Call& call, std::string_view name, const Axes& axes, Use::Kind use) {
  note_use(call.tensor(name), {use});
  return wide(call, spread_along(call, name, call.tensor("x").shape(), axes));
}

// unit * gamma + beta, where those are given, in the type of x.
Tensor rescaled(const Call& call, Term unit, const Axes& axes) {
  if (call.has("gamma")) unit = unit * along(call, "gamma", axes, Use::Kind::Multiplier);
  if (call.has("beta")) unit = unit + along(call, "beta", axes, Use::Kind::Addend);
  return unit.as(call.tensor("x").dtype()).tensor();
}

Term standardized(const Term& centred, const Term& variance, const Term& epsilon) {
  return centred * (1 / sqrt(variance + epsilon));
}

// With a mean of 0 and a variance of 1 over `axes`.
Term standardized(const Call& call, const Tensor& x, const Axes& axes) {
  const Term centred = wide(call, x) - mean(call.term(x), axes);
  return standardized(centred, mean(centred * centred, axes), number(call, "epsilon"));
}

Axes axes_from(size_t first, size_t rank) {
  Axes axes(rank - first);
  std::iota(axes.begin(), axes.end(), first);
  return axes;
}

Value layer_norm(const Call& call) {
  const Tensor& x = real_tensor(call, "x");
  const Axes axes = call.axes("axes", x.rank());
  return rescaled(call, standardized(call, x, axes), axes);
}

Value instance_norm(const Call& call) {
  const Tensor& x = real_tensor(call, "x", 3);
  return rescaled(call, standardized(call, x, axes_from(2, x.rank())), {1});
}

Value batch_norm(const Call& call) {
  const Term centred = wide(call, real_tensor(call, "x", 2)) - along(call, "mean", {1}, Use::Kind::Addend);
  return rescaled(
      call, standardized(centred, along(call, "variance", {1}, Use::Kind::Positive), number(call, "epsilon")), {1});
}

Value rms_norm(const Call& call) {
  const Term x = wide(call, real_tensor(call, "x"));
  const Axes axes = call.axes("axes", x.shape().size());
  return rescaled(call, x / sqrt(mean(x * x, axes) + call.real("epsilon")), axes);
}

Value l2_norm(const Call& call) {
  const Term x = wide(call, real_tensor(call, "x", 3));
  const Axes axes = axes_from(x.shape().size() - 3, x.shape().size());
  return rescaled(call, x / sqrt((x * x).reduce(ScalarOp::Add, axes) + number(call, "epsilon")), {});
}

Value local_response_norm(const Call& call) {
  const Tensor& x = real_tensor(call, "x", 3);
  const int64_t size = call.integer("size");
  if (size < 1) throw bad_input("`size` must be positive");
  std::vector<int64_t> margins(2 * (x.rank() - 1));
  margins[0] = size / 2;
  margins[1] = (size - 1) / 2;
  const Tensor whole = padded(x, margins, call.term(x).like(0));
  Shape shape = x.shape();
  Strides strides = whole.strides();
  shape.push_back(size);
  strides.push_back(strides[1]);
  const Term near = wide(call, whole.view(shape, strides, whole.offset()));
  const Term energy = call.term(without_axes(mean(near * near, {x.rank()}).tensor(), {x.rank()}));
  const Term base = number(call, "k") + number(call, "alpha") * energy;
  return (wide(call, x) / Term::apply(ScalarOp::Pow, {base, number(call, "exponent")})).as(x.dtype()).tensor();
}

}  // namespace

Tensor softmax(const Tensor& x, const Axes& axes, Precision precision) {
  // The same bits, a line at a time, so that nothing leaves the cache.
  if (axes.size() == 1 && axes[0] + 1 == x.rank() && x.size(-1) >= kPartials &&
      held_as(DType::F64, precision) == DType::F64) {
    return map_lines(x, axes[0], x.size(-1), x.dtype(), precision,
                     [held = held_as(x.dtype(), precision)](std::span<Scalar> in, std::span<Scalar> out) {
                       simd().softmax(&in.data()->real, &out.data()->real, std::ssize(in), held);
                     });
  }
  const Term logits = Term(x, precision).as(DType::F64);
  const Term odds(exp(logits - logits.reduce(ScalarOp::MaxOrNan, axes)).tensor(), precision);
  return (odds / odds.reduce(ScalarOp::Add, axes)).as(x.dtype()).tensor();
}

std::vector<Op> normalization_ops() {
  return {
      {{"mil softmax(x, axis=-1)", "relax nn.softmax(data:x, axis=-1)"},
       "exp(x) / sum(exp(x)) along an axis",
       [](const Call& call) {
         const Tensor& x = real_tensor(call, "x");
         return softmax(x, call.axes("axis", x.rank()), call.precision());
       }},
      {{"mil layer_norm(x, axes?, gamma?, beta?, epsilon=1e-5)"},
       "(x - mean) / sqrt(variance + epsilon) * gamma + beta, over some axes",
       layer_norm},
      {{"mil instance_norm(x, gamma?, beta?, epsilon=1e-5)"},
       "layer_norm over the spatial axes, with gamma and beta by channel",
       instance_norm},
      {{"mil batch_norm(x, mean, variance, gamma?, beta?, epsilon=1e-5)"},
       "(x - mean) / sqrt(variance + epsilon) * gamma + beta, with each given by channel",
       batch_norm},
      {{"relax nn.rms_norm(data:x, weight:gamma, axes=-1, epsilon=1e-5)"},
       "x / sqrt(mean(x * x) + epsilon) * weight",
       rms_norm},
      {{"mil l2_norm(x, epsilon=1e-6)"}, "x / sqrt(sum(x * x) + epsilon), over the last three axes", l2_norm},
      {{"mil local_response_norm(x, size, alpha=1e-4, beta:exponent=0.75, k=1.0)"},
       "x / (k + alpha * the mean square of `size` neighbouring channels) ^ beta",
       local_response_norm},
  };
}

}  // namespace assay
