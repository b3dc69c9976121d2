// What a variable of a graph holds while it runs.
#pragma once

#include <memory>
#include <string>
#include <variant>
#include <vector>

#include "ir/tensor.h"

namespace assay {

// Mutable state that a program passes around by reference, such as a KV cache.
class Object {
 public:
  virtual ~Object() = default;
  // For messages.
  virtual std::string description() const { return "an object"; }
};

struct ShapeValue {
  Shape sizes;
};

// Stands for a value that a check could not type, because it depends on data.
struct Unknown {};

class Value {
 public:
  using Tuple = std::vector<Value>;

  Value() = default;  // none: an absent operand
  template <class T>
    requires(!std::is_same_v<T, Value>)
  Value(T content) : content_(std::move(content)) {}                                       // NOLINT: implicit by design
  Value(Tuple elements) : content_(std::make_shared<const Tuple>(std::move(elements))) {}  // NOLINT: likewise

  bool is_none() const { return content_.index() == 0; }
  // Null if the value is of another kind.
  template <class T>
  const T* get() const {
    return std::get_if<T>(&content_);
  }
  const Tuple* tuple() const {
    const auto* shared = get<std::shared_ptr<const Tuple>>();
    return shared ? shared->get() : nullptr;
  }
  template <class T>
  T* object() const {
    const auto* shared = get<std::shared_ptr<Object>>();
    return shared ? dynamic_cast<T*>(shared->get()) : nullptr;
  }

 private:
  std::variant<std::monostate, Unknown, Tensor, int64_t, double, std::string, ShapeValue, std::shared_ptr<const Tuple>,
               std::shared_ptr<Object>>
      content_;
};

// For messages: the value's type, or the value itself if it is short.
std::string describe(const Value& value);

// Calls `visit(name, tensor)` on each tensor in `value`. Element i of a tuple is named `name.i`.
template <class Visit>
void for_each_tensor(const Value& value, const std::string& name, const Visit& visit) {
  if (const auto* tensor = value.get<Tensor>()) visit(name, *tensor);
  if (const auto* tuple = value.tuple()) {
    for (size_t i = 0; i < tuple->size(); ++i) for_each_tensor((*tuple)[i], name + "." + std::to_string(i), visit);
  }
}

template <class Visit>
void for_each_tensor(const Value& value, const Visit& visit) {
  if (const auto* tensor = value.get<Tensor>()) visit(*tensor);
  if (const auto* tuple = value.tuple()) {
    for (const Value& element : *tuple) for_each_tensor(element, visit);
  }
}

// Whether it is Unknown, or holds something that is.
bool is_unknown(const Value& value);
// One value as it is, and any other number as a tuple.
Value packed(std::vector<Value> values);

// `value` with `change` of each tensor in its place.
template <class Change>
Value map_tensors(const Value& value, const Change& change) {
  if (const auto* tensor = value.get<Tensor>()) return change(*tensor);
  if (!value.tuple()) return value;
  Value::Tuple elements;
  for (const Value& element : *value.tuple()) elements.push_back(map_tensors(element, change));
  return elements;
}

}  // namespace assay
