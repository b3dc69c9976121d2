// TVM's attention KV cache: a growing list of rows, passed around by reference.
#pragma once

#include "ir/value.h"
#include "ops/call.h"
#include "ops/placeholder.h"

namespace assay {

class KvCache final : public Object {
 public:
  // Empty. It takes the type of its rows from the first that it is given.
  KvCache() = default;
  // For a check: a cache that nobody supplied. If a view shows that it must already hold rows, `history` gets their
  // type.
  explicit KvCache(std::shared_ptr<Demand> history) : history_(std::move(history)) {}

  std::string description() const override { return length_ == 0 ? "an empty cache" : "a KV cache"; }
  int64_t length() const { return length_; }
  void expect_rows(const Shape& row_shape) { row_shape_ = row_shape; }
  // Replaces the rows from `first` on, growing if need be. Views that were taken earlier keep their values.
  void write(int64_t first, const Tensor& rows, const Context& context);
  void truncate(int64_t length) { length_ = length; }
  Tensor view(const std::optional<Shape>& shape);

  int64_t window_cursor = 0;  // where a sliding window writes next

 private:
  Tensor rows_;  // with spare capacity
  std::optional<Shape> row_shape_;
  int64_t length_ = 0;
  int64_t viewed_ = 0;  // rows that a view may still be showing
  std::shared_ptr<Demand> history_;
};

}  // namespace assay
