#include "golden/diff/judge.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "golden/diff/screening.h"
#include "ir/error.h"
#include "ops/engine/term.h"
#include "ops/numeric/rounding.h"
#include "ops/op.h"

namespace assay::diff {
namespace {

constexpr size_t kWorstShown = 5;
// A tensor with fewer elements than this has too few to pool, and gets more samples instead.
constexpr int64_t kSmallTensor = 256;
constexpr int64_t kFewSamples = 2;
constexpr int64_t kManySamples = 8;
constexpr double kNearMiss = 3;  // times an element's limit
// Probing costs a replay for each step of a span.
constexpr size_t kLongestProbed = 24;

// The elements whose score is highest, and above 0.
std::vector<size_t> worst_of(const Numbers& scores) {
  std::vector<size_t> order(scores.size());
  std::iota(order.begin(), order.end(), 0);
  const auto shown = order.begin() + static_cast<int64_t>(std::min(kWorstShown, order.size()));
  std::partial_sort(order.begin(), shown, order.end(),
                    [&](size_t a, size_t b) { return std::pair(scores[a], b) > std::pair(scores[b], a); });
  order.erase(std::find_if(order.begin(), shown, [&](size_t i) { return scores[i] == 0; }), order.end());
  return order;
}

// The elements that an elementwise op reads for the result at `index`.
std::vector<std::pair<std::string, double>> operands_at(const Step& step, const Shape& shape, const Shape& index) {
  std::vector<std::pair<std::string, double>> found;
  const Node& node = *step.application.node;
  for (size_t i = 0; i < step.application.operands.size() && i < node.operands.size(); ++i) {
    const auto* tensor = step.application.operands[i].get<Tensor>();
    const Arg& arg = node.operands[i].arg;
    if (!tensor || tensor->rank() > shape.size()) continue;
    const auto fits = [](int64_t own, int64_t whole) { return own == 1 || own == whole; };
    if (!std::equal(tensor->shape().rbegin(), tensor->shape().rend(), shape.rbegin(), fits)) continue;
    const Tensor spread = tensor->broadcast_to(shape);
    const Tensor element =
        spread.view({}, {}, std::inner_product(index.begin(), index.end(), spread.strides().begin(), spread.offset()));
    const std::string& variable =
        arg.kind == Arg::Kind::Variable ? step.application.function->variables[arg.id].name : "";
    found.emplace_back(variable.empty() ? node.operands[i].name : variable, numbers_of(element)[0]);
  }
  return found;
}

// A step, and how the end of the span moves when that step's result grows.
using Probe = std::pair<const Step*, Numbers>;

// A slight scaling of one step drowns in a span's noise, element by element, but not in all of them together.
Diagnosis find_scaled_step(const Allowance& allowance, const std::vector<Probe>& probes, const Numbers& theirs) {
  for (const auto& [step, direction] : probes) {
    const auto [gain, is_honest] = allowance.gain_along(direction, theirs);
    if (!is_honest)
      return {"scaled", fmt::format("the error is like that of scaling `{}` by {:.4g}", step->name(), 1 + gain)};
  }
  return {};
}

bool has_floats(const std::vector<const Step*>& span) {
  bool found = false;
  for (const Step* step : span)
    for_each_tensor(step->application.operands, [&](const Tensor& tensor) { found |= is_float(tensor.dtype()); });
  return found;
}

}  // namespace

void judge_by_replay(const Tensor& theirs, const Tensor& ours, const Origin& origin, const Options& options,
                     Comparison& comparison) {
  if (is_within_a_rounding(theirs, ours) || is_explained_by_operands(theirs, ours, origin)) return;
  const std::vector<const Step*> span = span_of(origin);
  const bool is_integer = !is_float(ours.dtype());
  const bool has_tables = options.profile == "ane" &&
                          std::ranges::any_of(span, [](const Step* step) { return has_table_activation(*step); });
  const Numbers values = numbers_of(theirs);
  // A variant that faults or changes a shape, as one may at a near-tie, tells nothing.
  const auto try_replay = [&](const Variant& variant) {
    try {
      const Tensor result = replay(origin, ours, variant);
      return result.shape() == ours.shape() ? result : ours;
    } catch (const Error&) {
      return ours;
    }
  };

  Allowance allowance(try_replay({}), ours);
  if (has_tables) allowance.allow_bias();
  std::vector<Probe> probes;
  for (size_t i = 0; !is_integer && span.size() <= kLongestProbed && i + 1 < span.size(); ++i) {
    const Op* op = span[i]->application.node->op;
    if (op && (op->traits & Op::kCarries) != 0) continue;
    Numbers& direction = probes.emplace_back(span[i], numbers_of(try_replay({.probed = span[i]}))).second;
    for (size_t j = 0; j < direction.size(); ++j) direction[j] = (direction[j] - allowance.exact()[j]) / kProbe;
  }
  Judgement judgement;
  Diagnosis scaled_step;
  const auto passes_with = [&](Variant::Arithmetic arithmetic, int64_t first_noise, int64_t last_noise) {
    for (int64_t noise = first_noise; noise <= last_noise; ++noise) {
      allowance.add(try_replay({arithmetic, noise, has_tables}), arithmetic == Variant::Arithmetic::Narrow);
    }
    allowance.fit();
    judgement = allowance.judge(values);
    scaled_step = judgement.passes ? find_scaled_step(allowance, probes, values) : Diagnosis();
    return judgement.passes && scaled_step.kind.empty() && (!is_integer || has_floats(span));
  };
  // The narrow variants are slow and allow the most, so they are tried only if the others do not explain the result.
  const bool is_small = is_integer || ours.count() < kSmallTensor;
  if (passes_with(Variant::Arithmetic::Exact, 1, is_small ? kManySamples : kFewSamples)) return;
  if (passes_with(Variant::Arithmetic::Narrow, 0, is_small ? kManySamples : 0)) return;
  // One sample may not have shown an element whose terms cancel, or the error that a whole row shares.
  const bool is_near_miss =
      judgement.wrong * kSmallTensor <= ours.count() && std::ranges::max(judgement.excess) < kNearMiss;
  if (!is_small && is_near_miss && passes_with(Variant::Arithmetic::Narrow, 1, kManySamples)) return;

  comparison.status = Comparison::Status::Faulty;
  comparison.wrong = judgement.wrong;
  comparison.spread = is_integer ? 0 : judgement.spread;
  comparison.diagnosis = scaled_step.kind.empty() ? diagnose(allowance, values, judgement) : scaled_step;
  for (const Step* step : span) comparison.span.push_back(step->name());
  for (const size_t element : worst_of(judgement.excess)) {
    const Shape index = index_of(static_cast<int64_t>(element), ours.shape());
    comparison.worst.push_back({index, values[element], allowance.exact()[element], allowance.limit(element)});
    const Op* op = origin.step ? origin.step->application.node->op : nullptr;
    if (op && (op->traits & Op::kElementwise) != 0)
      comparison.worst.back().operands = operands_at(*origin.step, ours.shape(), index);
  }
}

void judge_by_tolerance(const Tensor& theirs, const Tensor& ours, const Options& options, Comparison& comparison) {
  const Numbers got = numbers_of(theirs);
  const Numbers want = numbers_of(ours);
  const auto allowed = [&](size_t i) {
    return is_float(ours.dtype()) && std::isfinite(want[i])
               ? options.atol.value_or(0) + options.rtol.value_or(0) * std::fabs(want[i])
               : 0;
  };
  Numbers errors(got.size());
  for (size_t i = 0; i < got.size(); ++i) {
    const bool is_same =
        options.exact ? encode(DType::F64, Scalar::of_real(got[i])) == encode(DType::F64, Scalar::of_real(want[i]))
                      : got[i] == want[i] || (std::isnan(got[i]) && std::isnan(want[i])) ||
                            std::fabs(got[i] - want[i]) <= allowed(i);
    if (is_same) continue;
    ++comparison.wrong;
    errors[i] = std::isnan(got[i] - want[i])
                    ? HUGE_VAL
                    : std::max(std::fabs(got[i] - want[i]), std::numeric_limits<double>::min());
  }
  // Large integers differ in ways that float64 does not show.
  if (comparison.wrong == 0 && (is_float(ours.dtype()) || is_within_a_rounding(theirs, ours))) return;
  comparison.status = Comparison::Status::Faulty;
  for (const size_t i : worst_of(errors))
    comparison.worst.push_back({index_of(static_cast<int64_t>(i), ours.shape()), got[i], want[i], allowed(i)});
}

}  // namespace assay::diff
