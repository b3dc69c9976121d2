#include "ops/call.h"

#include <algorithm>
#include <numeric>

#include "ir/error.h"
#include "ops/numeric/rounding.h"

namespace assay {
namespace {

constexpr int64_t kLongestAttribute = 1 << 20;

bool collect_integers(const Value& value, std::vector<int64_t>& out) {
  if (const auto* integer = value.get<int64_t>()) {
    out.push_back(*integer);
  } else if (const auto* shape = value.get<ShapeValue>()) {
    out.insert(out.end(), shape->sizes.begin(), shape->sizes.end());
  } else if (const auto* tensor = value.get<Tensor>()) {
    if (is_float(tensor->dtype()) || tensor->count() > kLongestAttribute) return false;
    for (const Scalar element : elements_of(*tensor)) out.push_back(element.integer);
  } else if (const auto* tuple = value.tuple()) {
    return std::ranges::all_of(*tuple, [&](const Value& element) { return collect_integers(element, out); });
  } else {
    return false;
  }
  return true;
}

}  // namespace

void Call::wrong(std::string_view name, std::string_view wanted) const {
  throw bad_input("`{}` of {} must be {}, but is {}", name, node_->callee, wanted, describe(value(name)));
}

const Value& Call::value(std::string_view name) const {
  static const Value none;
  for (size_t i = 0; i < values_.size(); ++i) {
    if (node_->operands[i].name == name) return values_[i];
  }
  return none;
}

const Tensor& Call::tensor(std::string_view name) const {
  const auto* tensor = value(name).get<Tensor>();
  if (!tensor) wrong(name, "a tensor");
  return *tensor;
}

std::vector<Tensor> Call::tensors(std::string_view name) const {
  const auto* tuple = value(name).tuple();
  if (!tuple) return {tensor(name)};
  std::vector<Tensor> all;
  for (const Value& element : *tuple) {
    if (!element.get<Tensor>()) wrong(name, "tensors");
    all.push_back(*element.get<Tensor>());
  }
  if (all.empty()) wrong(name, "at least one tensor");
  return all;
}

std::vector<int64_t> Call::integers(std::string_view name) const {
  std::vector<int64_t> all;
  if (!collect_integers(value(name), all)) wrong(name, "integers");
  return all;
}

std::vector<int64_t> Call::integers(std::string_view name, size_t count, int64_t absent) const {
  std::vector<int64_t> all = has(name) ? integers(name) : std::vector<int64_t>(count, absent);
  if (all.size() != count) wrong(name, fmt::format("{} integers", count));
  return all;
}

int64_t Call::integer(std::string_view name) const {
  const std::vector<int64_t> all = integers(name);
  if (all.size() != 1) wrong(name, "one integer");
  return all[0];
}

double Call::real(std::string_view name) const {
  const Value& given = value(name);
  if (const auto* real = given.get<double>()) return *real;
  if (const auto* integer = given.get<int64_t>()) return static_cast<double>(*integer);
  const auto* tensor = given.get<Tensor>();
  if (!tensor || tensor->count() != 1) wrong(name, "one number");
  return as_double(tensor->dtype(), elements_of(*tensor)[0]);
}

std::vector<size_t> Call::axes(std::string_view name, size_t rank) const {
  std::vector<size_t> all(has(name) ? 0 : rank);
  std::iota(all.begin(), all.end(), 0);
  if (!has(name)) return all;
  for (const int64_t axis : integers(name)) all.push_back(normalize_axis(axis, rank));
  std::ranges::sort(all);
  if (std::ranges::adjacent_find(all) != all.end())
    throw bad_input("`{}` of {} names an axis twice", name, node_->callee);
  return all;
}

const std::string& Call::text(std::string_view name) const {
  const auto* text = value(name).get<std::string>();
  if (!text) wrong(name, "a string");
  return *text;
}

DType Call::dtype(std::string_view name, std::optional<DType> absent) const {
  if (absent && (!has(name) || text(name).empty() || text(name) == "void")) return *absent;
  const std::optional<DType> parsed = parse_dtype(text(name));
  if (!parsed) wrong(name, "the name of a type");
  return *parsed;
}

}  // namespace assay
