#include "ops/defs/relax/adapters.h"

#include <algorithm>

#include "ir/numerals.h"
#include "ops/assumptions.h"
#include "ops/lookup.h"

namespace assay {
namespace {

struct LayoutAxis {
  char letter = 0;  // in upper case
  int64_t run = 0;  // 0 for the main axis of its letter
};

std::vector<LayoutAxis> parse_layout(const std::string& layout) {
  std::vector<LayoutAxis> axes;
  for (size_t i = 0; i < layout.size(); ++i) {
    const size_t end = std::min(layout.find_first_not_of("0123456789", i), layout.size());
    const int64_t run = parse_integer(layout.substr(i, end - i)).value_or(0);
    const char letter = layout[i = end];
    if (run > 0 ? letter < 'a' || letter > 'z' : letter < 'A' || letter > 'Z')
      throw bad_input("\"{}\" is not a layout", layout);
    axes.push_back({static_cast<char>(letter & ~32), run});
  }
  return axes;
}

// The axes by letter, and each main axis before its runs.
Axes sorted_axes(const std::vector<LayoutAxis>& layout) {
  Axes order(layout.size());
  for (size_t i = 0; i < order.size(); ++i) order[i] = i;
  std::ranges::stable_sort(order, {}, [&](size_t i) { return std::pair(layout[i].letter, layout[i].run > 0); });
  return order;
}

}  // namespace

Value delegate(const Call& call, std::string_view name, const std::vector<std::pair<std::string, Value>>& operands) {
  Node node{.callee = call.node().callee, .op = find_op("mil", name)};
  std::vector<Value> values;
  for (const auto& [operand, value] : operands) {
    node.operands.push_back({operand, {}});
    values.push_back(value);
  }
  for (const Operand& fallback : default_operands("mil", name)) {
    if (std::ranges::count(node.operands, fallback.name, &Operand::name) > 0) continue;
    node.operands.push_back(fallback);
    values.push_back(fallback.arg.value);
  }
  return node.op->run(Call(node, std::move(values), call.context()));
}

Tensor relaid(const Tensor& x, const std::string& from, const std::string& to) {
  const std::vector<LayoutAxis> source = parse_layout(from);
  const std::vector<LayoutAxis> target = parse_layout(to);
  const auto mismatch = [&] {
    return bad_input("cannot take {} from the layout {} to {}", to_string(x.shape()), from, to);
  };
  if (source.size() != x.rank()) throw mismatch();
  std::map<char, int64_t> extents;
  for (size_t i = 0; i < source.size(); ++i) {
    if (source[i].run > 0 ? source[i].run != x.shape()[i] : from.rfind(source[i].letter) != from.find(source[i].letter))
      throw mismatch();
    extents.try_emplace(source[i].letter, 1).first->second *= x.shape()[i];
  }
  for (const LayoutAxis& axis : target) {
    if (!extents.contains(axis.letter) || extents[axis.letter] % std::max<int64_t>(axis.run, 1) != 0) throw mismatch();
    extents[axis.letter] /= std::max<int64_t>(axis.run, 1);
  }
  const Axes order = sorted_axes(target);
  Shape sorted;
  Axes inverse(order.size());
  for (const size_t axis : order) {
    inverse[axis] = sorted.size();
    sorted.push_back(target[axis].run > 0 ? target[axis].run : extents[target[axis].letter]);
  }
  if (std::ranges::count(target, 0, &LayoutAxis::run) != std::ssize(extents)) throw mismatch();
  return reshaped(x.permuted(sorted_axes(source)), sorted).permuted(inverse);
}

std::string with_space(std::string_view letters, size_t spatial_axes) {
  return std::string(letters) + std::string("DHW").substr(3 - spatial_axes);
}

std::pair<Tensor, size_t> along_axis_or_flat(const Call& call) {
  const Tensor& x = call.tensor("x");
  return call.has("axis") ? std::pair(x, axis_of(call, x.rank())) : std::pair(reshaped(x, {x.count()}), size_t{0});
}

DType scalar_dtype(const Call& call, std::string_view name) {
  if (const auto* tensor = call.value(name).get<Tensor>()) return tensor->dtype();
  const auto operand = std::ranges::find(call.node().operands, name, &Operand::name);
  if (operand != call.node().operands.end() && operand->arg.expr) return operand->arg.expr->dtype;
  return call.value(name).get<double>() ? DType::F32 : DType::I64;
}

std::vector<double> reals_of(const Call& call, std::string_view name, size_t count) {
  std::vector<double> reals;
  for (const Value& value : call.value(name).tuple() ? *call.value(name).tuple() : Value::Tuple()) {
    if (const auto* real = value.get<double>()) reals.push_back(*real);
    if (const auto* integer = value.get<int64_t>()) reals.push_back(static_cast<double>(*integer));
  }
  if (reals.size() != count) throw bad_input("`{}` of {} must be {} numbers", name, call.node().callee, count);
  return reals;
}

Term rounded_as_tvm(const Term& x, const Context& context) {
  if (!is_float(x.dtype())) return x;
  const Term even = Term::apply(ScalarOp::RoundEven, {x});
  const Term away = Term::apply(ScalarOp::RoundAway, {x});
  if (const std::string_view ties = assumed(context, "round"); !ties.empty()) return ties == "even" ? even : away;
  const auto compute = [=](const Tensor& out) {
    const Tensor differs = dense(less(0, abs(even - away)).tensor());
    if (std::count(differs.data<uint8_t>(), differs.data<uint8_t>() + differs.count(), 1) > 0) throw ask_for("round");
    even.store(out);
  };
  return {Tensor::defer({x.dtype(), x.shape()}, context.precision, compute), context.precision};
}

}  // namespace assay
