#include "ir/value.h"

#include <algorithm>

#include "ir/error.h"

namespace assay {

std::string describe(const Value& value) {
  if (const auto* tensor = value.get<Tensor>()) return to_string(tensor->type());
  if (const auto* integer = value.get<int64_t>()) return std::to_string(*integer);
  if (const auto* real = value.get<double>()) return fmt::format("{}", *real);
  if (const auto* text = value.get<std::string>()) return fmt::format("\"{:.40}\"", *text);
  if (const auto* shape = value.get<ShapeValue>()) return "shape" + to_string(shape->sizes);
  if (const auto* tuple = value.tuple()) return fmt::format("a tuple of {}", tuple->size());
  if (const auto* object = value.object<Object>()) return object->description();
  return value.is_none() ? "nothing" : "a value that depends on data";
}

bool is_unknown(const Value& value) {
  return value.get<Unknown>() || (value.tuple() && std::ranges::any_of(*value.tuple(), is_unknown));
}

Value packed(std::vector<Value> values) { return values.size() == 1 ? std::move(values[0]) : Value(std::move(values)); }

}  // namespace assay
