// Messages between the processes of a run. They are all the same program, so the bytes need no portable form.
#pragma once

#include <string>
#include <utility>

#include "ir/tensor.h"

namespace assay {

class Wire {
 public:
  Wire() = default;
  explicit Wire(std::string bytes) : bytes_(std::move(bytes)) {}

  void put(int64_t number);
  void put(std::string_view text);
  void put(const Shape& numbers);
  void put(const Tensor& tensor);  // may be null

  int64_t number();
  std::string text();
  Shape numbers();
  Tensor tensor();

  bool has_more() const { return position_ < bytes_.size(); }
  std::string take() { return std::exchange(bytes_, {}); }

 private:
  std::string bytes_;
  size_t position_ = 0;
};

}  // namespace assay
