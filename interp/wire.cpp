#include "interp/wire.h"

#include "ops/engine/term.h"

namespace assay {

void Wire::put(int64_t number) { bytes_.append(reinterpret_cast<const char*>(&number), sizeof number); }

void Wire::put(std::string_view text) {
  put(std::ssize(text));
  bytes_ += text;
}

void Wire::put(const Shape& numbers) {
  put(std::ssize(numbers));
  for (const int64_t number : numbers) put(number);
}

void Wire::put(const Tensor& tensor) {
  put(tensor ? static_cast<int64_t>(tensor.dtype()) : -1);
  if (!tensor) return;
  const Tensor flat = dense(tensor);
  put(static_cast<int64_t>(flat.storage().dtype()));
  put(flat.shape());
  bytes_.append(flat.data<const char>(), bytes_for(flat.storage().dtype(), flat.count()));
}

int64_t Wire::number() {
  int64_t number = 0;
  position_ += bytes_.copy(reinterpret_cast<char*>(&number), sizeof number, position_);
  return number;
}

std::string Wire::text() {
  std::string text(number(), '\0');
  position_ += bytes_.copy(text.data(), text.size(), position_);
  return text;
}

Shape Wire::numbers() {
  Shape numbers(number());
  for (int64_t& each : numbers) each = number();
  return numbers;
}

Tensor Wire::tensor() {
  const int64_t declared = number();
  if (declared < 0) return {};
  const auto stored = static_cast<DType>(number());
  const Tensor tensor = Tensor::allocate({stored, numbers()});
  position_ += bytes_.copy(tensor.data<char>(), bytes_for(stored, tensor.count()), position_);
  return tensor.declared_as(static_cast<DType>(declared));
}

}  // namespace assay
