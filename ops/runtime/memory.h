// The memory of late stages, in which tensors are allocated first and written by calls afterwards.
//
// Tensors themselves never change. An arena remembers which tensor was last written to each run of its bytes, so
// allocations that overlap see each other's writes, and a wrong memory plan gives its own wrong answer.
#pragma once

#include <map>

#include "ir/value.h"

namespace assay {

class Arena final : public Object {
 public:
  explicit Arena(int64_t size) : size_(size) {}

  std::string description() const override;
  int64_t size() const { return size_; }
  void write(int64_t offset, const Tensor& tensor);
  // A fault if nothing wrote some of those bytes.
  Tensor read(int64_t offset, const TensorType& type) const;
  bool is_written(int64_t offset, int64_t count) const;

 private:
  // What remains of a tensor that was written at `origin`.
  struct Piece {
    Tensor tensor;
    int64_t origin = 0;
    int64_t end = 0;
  };

  int64_t size_;
  std::map<int64_t, Piece> pieces_;  // by first byte
};

// A tensor that calls may write into.
class Allocation final : public Object {
 public:
  // A fault if it does not fit in the arena.
  Allocation(std::shared_ptr<Arena> arena, int64_t offset, TensorType type);
  // One with memory of its own.
  static std::shared_ptr<Allocation> of(const TensorType& type);

  std::string description() const override { return to_string(type_); }
  const TensorType& type() const { return type_; }
  std::shared_ptr<Allocation> view(int64_t offset, TensorType type) const;
  Tensor load() const { return arena_->read(offset_, type_); }
  void store(const Tensor& tensor);
  bool can_load() const;
  bool overlaps(const Allocation& other) const;
  // Whether a call has filled it, as opposed to its holding what an earlier tenant left.
  bool has_contents() const { return *has_been_stored_ && can_load(); }

 private:
  std::shared_ptr<Arena> arena_;
  int64_t offset_;
  TensorType type_;
  std::shared_ptr<bool> has_been_stored_ = std::make_shared<bool>();  // shared with its views
};

// Null if `value` is neither a tensor nor an allocation.
const TensorType* tensor_type_of(const Value& value);
bool has_allocations(const Value& value);
// `value` with each tensor in an allocation of its own.
Value made_mutable(const Value& value);
// `value` with the contents of each allocation in its place.
Value loaded(const Value& value);
// Likewise, but those that no call has filled stay as they are.
Value peeked(const Value& value);
// Stores each tensor of `contents` in the allocation at the same place in `targets`, if there is one.
void store_in(const Value& targets, const Value& contents);

}  // namespace assay
