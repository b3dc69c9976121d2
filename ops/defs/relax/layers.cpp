// Relax's normalizations, products and attention.
#include <algorithm>
#include <cmath>

#include "ops/assumptions.h"
#include "ops/defs/relax/adapters.h"

namespace assay {
namespace {

Term wide(const Call& call, const Tensor& x) { return call.term(x).as(DType::F64); }

// With a mean of 0 and a variance of 1 over `axes`.
Term standardized(const Call& call, const Tensor& x, const Axes& axes) {
  return call.term(delegated(call, "layer_norm",
                             {{"x", wide(call, x).tensor()},
                              {"axes", ShapeValue{{axes.begin(), axes.end()}}},
                              {"epsilon", call.value("epsilon")}}));
}

Term along(const Call& call, std::string_view name, const Axes& axes, Use::Kind use) {
  note_use(call.tensor(name), {use});
  return wide(call, spread_along(call, name, call.tensor("x").shape(), axes));
}

Tensor rescaled(const Call& call, Term unit, size_t channels) {
  if (call.flag("scale")) unit = unit * along(call, "gamma", {channels}, Use::Kind::Multiplier);
  if (call.flag("center")) unit = unit + along(call, "beta", {channels}, Use::Kind::Addend);
  return unit.as(call.tensor("x").dtype()).tensor();
}

Value layer_norm(const Call& call) {
  return delegate(call, "layer_norm",
                  {{"x", call.value("x")},
                   {"axes", call.value("axes")},
                   {"epsilon", call.value("epsilon")},
                   {"gamma", call.flag("scale") ? call.value("gamma") : Value()},
                   {"beta", call.flag("center") ? call.value("beta") : Value()}});
}

Value group_norm(const Call& call) {
  const Tensor& x = real_tensor(call, "x");
  const size_t channels = axis_of(call, x.rank(), "channel_axis");
  const int64_t groups = call.has("groups") ? call.integer("groups") : x.shape()[channels];
  if (groups < 1 || x.shape()[channels] % groups != 0)
    throw bad_input("{} channels do not make {} groups", x.shape()[channels], groups);
  Axes axes = call.axes("axes", x.rank());
  if (std::ranges::count(axes, channels) > 0) throw bad_input("`axes` must not hold the channel axis");
  for (size_t& axis : axes) axis += axis > channels ? 1 : 0;
  axes.push_back(channels + 1);
  const Term unit = standardized(call, split_axis(x, channels, {groups, x.shape()[channels] / groups}), axes);
  return rescaled(call, call.term(reshaped(unit.tensor(), x.shape())), channels);
}

Value batch_norm(const Call& call) {
  const Tensor& x = real_tensor(call, "x");
  const size_t channels = axis_of(call, x.rank());
  const Term old_mean = along(call, "mean", {channels}, Use::Kind::Addend);
  const Term old_variance = along(call, "variance", {channels}, Use::Kind::Positive);
  const std::string_view statistics = assumed(call.context(), "batch-norm");
  if (!call.has("training") && statistics.empty()) throw ask_for("batch-norm");
  if (call.has("training") ? !call.flag("training") : statistics == "running") {
    const Term unit = (wide(call, x) - old_mean) * (1 / sqrt(old_variance + call.real("epsilon")));
    return Value::Tuple{rescaled(call, unit, channels), call.value("mean"), call.value("variance")};
  }
  Axes others = call.axes("all", x.rank());
  std::erase(others, channels);
  const Term centre = call.term(mean(call.term(x), others).tensor());
  const Term centred = wide(call, x) - centre;
  const Term variance = call.term(mean(centred * centred, others).tensor());
  const auto moved = [&](const Term& old, const Term& now, std::string_view name) {
    const double momentum = call.real("momentum");
    return reshaped((old * (1 - momentum) + now * momentum).as(call.tensor(name).dtype()).tensor(),
                    {x.shape()[channels]});
  };
  return Value::Tuple{rescaled(call, centred * (1 / sqrt(variance + call.real("epsilon"))), channels),
                      moved(old_mean, centre, "mean"), moved(old_variance, variance, "variance")};
}

Value log_softmax(const Call& call) {
  const Tensor& x = real_tensor(call, "x");
  const Axes axes = call.axes("axis", x.rank());
  const Term shifted = wide(call, x) - wide(call, x).reduce(ScalarOp::MaxOrNan, axes);
  return (shifted - log(exp(shifted).reduce(ScalarOp::Add, axes))).as(x.dtype()).tensor();
}

Value outer(const Call& call) {
  const auto vector = [&](std::string_view name) { return shaped_tensor(call, name, {call.tensor(name).count()}); };
  return (call.term(with_axis(vector("x"), 1)) * call.term(vector("y"))).tensor();
}

// Spells out `...` with letters that the equation lacks. The result has its implicit form if none is given.
std::pair<std::vector<std::string>, std::string> parse_equation(std::string equation,
                                                                const std::vector<Tensor>& operands) {
  std::erase(equation, ' ');
  std::string spare = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";
  std::erase_if(spare, [&](char letter) { return equation.find(letter) != std::string::npos; });
  const size_t arrow = std::min(equation.find("->"), equation.size());
  size_t widest = 0;
  const auto spelled = [&](std::string term, size_t count) {
    if (const size_t dots = term.find("..."); dots != std::string::npos && count <= spare.size())
      term.replace(dots, 3, spare.substr(spare.size() - count));
    return term;
  };
  std::vector<std::string> terms;
  for (size_t begin = 0; begin <= arrow && terms.size() <= operands.size();) {
    const size_t end = std::min(equation.find(',', begin), arrow);
    const std::string term = equation.substr(begin, end - begin);
    const size_t rank = terms.size() < operands.size() ? operands[terms.size()].rank() : 0;
    const size_t hidden = term.find("...") != std::string::npos && rank + 3 > term.size() ? rank + 3 - term.size() : 0;
    widest = std::max(widest, hidden);
    terms.push_back(spelled(term, hidden));
    begin = end + 1;
  }
  if (terms.size() != operands.size()) throw bad_input("the equation does not have {} operands", operands.size());
  if (arrow < equation.size()) return {terms, spelled(equation.substr(arrow + 2), widest)};
  std::string once = equation;
  std::erase_if(once, [&](char letter) { return letter == ',' || std::ranges::count(equation, letter) > 1; });
  std::ranges::sort(once);
  return {terms, spelled("..." + once, widest)};
}

// Takes the operands two at a time, and keeps the products in float32 or wider.
Value einsum(const Call& call) {
  std::vector<Tensor> operands = call.tensors("operands");
  auto [terms, result] = parse_equation(call.text("subscripts"), operands);
  const DType dtype = operands[0].dtype();
  if (operands.size() == 1) {
    operands.push_back(call.term(operands[0]).like(1).tensor());
    terms.emplace_back();
  }
  const DType wide = operands.size() > 2 && is_float(dtype) && bits_of(dtype) < 32 ? DType::F32 : dtype;
  for (Tensor& operand : operands) operand = wide == dtype ? operand : call.term(operand).as(wide).tensor();
  for (size_t i = 1; i < operands.size(); ++i) {
    std::string later = result;
    for (size_t j = i + 1; j < terms.size(); ++j) later += terms[j];
    std::string kept;
    for (const char letter : terms[0] + terms[i]) {
      if (later.find(letter) != std::string::npos && kept.find(letter) == std::string::npos) kept += letter;
    }
    const std::string equation = fmt::format("{},{}->{}", terms[0], terms[i], i + 1 == terms.size() ? result : kept);
    operands[0] =
        delegated(call, "einsum", {{"values", Value::Tuple{operands[0], operands[i]}}, {"equation", equation}});
    terms[0] = kept;
  }
  return wide == dtype ? operands[0] : call.term(operands[0]).as(dtype).tensor();
}

// What to add to the scores, as [queries, keys] or with the axes of the bias. Null for nothing.
Tensor attention_mask(const Call& call, int64_t queries, int64_t keys) {
  Tensor bias = call.has("bias") ? call.tensor("bias") : Tensor();
  if (!call.has("causal_mask") && call.has("window_size")) throw bad_input("`window_size` needs `causal_mask`");
  if (!call.has("causal_mask")) return bias;
  const Term ahead =
      Term::position({queries, keys}, 1, call.precision()) - Term::position({queries, keys}, 0, call.precision());
  const int64_t offset = choice_of(call, "causal_mask", {"TopLeft", "BottomRight"}) == 0 ? 0 : std::abs(queries - keys);
  Term is_seen = less_equal(ahead, static_cast<double>(offset));
  if (call.has("window_size")) {
    if (offset != 0) throw bad_input("TVM's references disagree on where this window lies");
    is_seen = minimum(is_seen, less(-call.real("window_size"), ahead));
  }
  if (!bias) return is_seen.tensor();
  note_use(bias, {Use::Kind::Addend});
  return select(is_seen, call.term(bias), call.term(bias).like(-HUGE_VAL)).tensor();
}

// Each is [batch, tokens, heads, size]. Consecutive query heads share a head of the keys or values.
Tensor attend(const Call& call, const Tensor& query, const Tensor& key, const Tensor& value) {
  const auto by_head = [&](const Tensor& x) {
    if (x.rank() != 4 || x.size(2) < 1 || query.size(2) % x.size(2) != 0)
      throw bad_input("{} does not fit the queries {}", to_string(x.shape()), to_string(query.shape()));
    const Shape grouped = {x.size(0), x.size(1), x.size(2), query.size(2) / x.size(2), x.size(3)};
    return reshaped(with_axis(x, 3).broadcast_to(grouped), {x.size(0), x.size(1), query.size(2), x.size(3)})
        .permuted({0, 2, 1, 3});
  };
  const Tensor mask = attention_mask(call, query.size(1), key.size(1));
  return delegated(call, "scaled_dot_product_attention",
                   {{"query", by_head(query)},
                    {"key", by_head(key)},
                    {"value", by_head(value)},
                    {"attn_mask", mask ? Value(mask) : Value()},
                    {"scale", call.value("scale")}})
      .permuted({0, 2, 1, 3});
}

Value attention_by_sequence(const Call& call) {
  const Shape query_starts = call.integers("query_starts");
  const Shape key_starts = call.has("key_starts") ? call.integers("key_starts", query_starts.size(), 0) : query_starts;
  const auto part = [&](std::string_view name, const Shape& starts, size_t i) {
    const Tensor& x = call.tensor(name);
    if (starts[0] != 0 || starts.back() != x.size(1) || !std::ranges::is_sorted(starts))
      throw fault("the starts {} do not divide the {} tokens of `{}`", to_string(starts), x.size(1), name)
          .caused_by_data();
    return x.sliced(1, starts[i], starts[i + 1] - starts[i]);
  };
  if (query_starts.size() < 2) throw bad_input("there must be at least one sequence");
  std::vector<Tensor> results;
  for (size_t i = 0; i + 1 < query_starts.size(); ++i)
    results.push_back(
        attend(call, part("query", query_starts, i), part("key", key_starts, i), part("value", key_starts, i)));
  return concatenate(results, 1, false, call.precision());
}

}  // namespace

std::vector<Op> relax_layer_ops() {
  const std::string affine = "epsilon=1e-5, center=true, scale=true";
  const std::string masks = "scale?, causal_mask?, window_size?)";
  return {
      {{"relax nn.layer_norm(data:x, gamma, beta, axes, " + affine + ")"}, "MIL's layer_norm", layer_norm},
      {{"relax nn.group_norm(data:x, gamma, beta, num_groups:groups, channel_axis, axes, " + affine + ")",
        "relax nn.instance_norm(data:x, gamma, beta, channel_axis, axes, " + affine + ")"},
       "layer_norm over some axes and each group of channels, or each channel, with gamma and beta by channel",
       group_norm},
      {{"relax nn.batch_norm(data:x, gamma, beta, moving_mean:mean, moving_var:variance, axis, " + affine +
        ", momentum=0.1, training?)"},
       "Normalizes each channel by the batch's statistics in training, or else by the stored ones; and gives those, "
       "updated",
       batch_norm},
      {{"relax nn.log_softmax(data:x, axis=-1)"}, "x - log(sum(exp(x))) along an axis", log_softmax},
      {{"relax outer(x1:x, x2:y)"}, "Each element of x times each of y", outer},
      {{"relax einsum(operands, subscripts)"},
       "MIL's einsum for any number of operands, with NumPy's equations",
       einsum,
       Op::kSums},
      {{"relax nn.attention(query, key, value, bias?, " + masks,
        "relax nn.attention_bias(query, key, value, bias?, " + masks},
       "MIL's scaled_dot_product_attention on [batch, tokens, heads, size], with shared heads and a causal mask",
       [](const Call& call) { return attend(call, call.tensor("query"), call.tensor("key"), call.tensor("value")); }},
      {{"relax nn.attention_var_len(queries:query, keys:key, values:value, seqstart_q:query_starts, "
        "seqstart_k:key_starts?, max_seqlen_q?, max_seqlen_k?, " +
        masks},
       "attention within each of the sequences that lie one after another",
       attention_by_sequence},
  };
}

}  // namespace assay
