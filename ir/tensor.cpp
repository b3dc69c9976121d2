#include "ir/tensor.h"

#include <algorithm>

#include "ir/error.h"

namespace assay {
namespace {

class DeferredFunction final : public Deferred {
 public:
  explicit DeferredFunction(std::function<void(const Tensor&)> function) : function_(std::move(function)) {}
  void compute(const Tensor& out) const override { function_(out); }

 private:
  std::function<void(const Tensor&)> function_;
};

}  // namespace

std::string to_string(const TensorType& type) { return std::string(name_of(type.dtype)) + to_string(type.shape); }

void Storage::force() {
  if (generator_) generator_->prepare();
  if (!deferred_) return;
  const Tensor out = Tensor::allocate({dtype_, shape_});
  deferred_->compute(out);
  bytes_ = out.storage().bytes_;
  deferred_.reset();
}

const std::byte* Storage::read(int64_t first, int64_t count, void* scratch) const {
  if (!generator_) return data() + bytes_for(dtype_, first);
  generator_->generate(first, count, scratch);
  return static_cast<const std::byte*>(scratch);
}

void Storage::prefetch(int64_t first, int64_t count) const {
  if (generator_) return generator_->prefetch(first, count);
  const int64_t end = bytes_for(dtype_, std::min(first + count, count_));
  for (int64_t byte = first * bits_of(dtype_) / 8; byte < end; byte += 64) __builtin_prefetch(data() + byte, 0, 2);
}

Tensor::Tensor(TensorType type, std::shared_ptr<Storage> storage)
    : type_(std::move(type)), strides_(row_major_strides(type_.shape)), storage_(std::move(storage)) {}

Tensor Tensor::allocate(TensorType type, Precision precision) {
  const DType held = unpacked(held_as(type.dtype, precision));
  const int64_t count = element_count(type.shape);
  return {std::move(type), std::make_shared<Storage>(held, count, allocate_bytes(bytes_for(held, count)))};
}

Tensor Tensor::defer(TensorType type, Precision precision, std::function<void(const Tensor&)> compute) {
  auto storage = std::make_shared<Storage>(TensorType{unpacked(held_as(type.dtype, precision)), type.shape},
                                           std::make_shared<DeferredFunction>(std::move(compute)));
  return {std::move(type), std::move(storage)};
}

bool Tensor::is_row_major() const {
  int64_t expected = 1;
  for (size_t axis = rank(); axis-- > 0;) {
    if (shape()[axis] != 1 && strides_[axis] != expected) return count() == 0;
    expected *= shape()[axis];
  }
  return true;
}

Tensor Tensor::view(Shape shape, Strides strides, int64_t offset) const {
  Tensor result;
  result.type_ = {dtype(), std::move(shape)};
  result.strides_ = std::move(strides);
  result.offset_ = offset;
  result.storage_ = storage_;
  return result;
}

Tensor Tensor::declared_as(DType dtype) const {
  Tensor result = *this;
  result.type_.dtype = dtype;
  return result;
}

Tensor Tensor::permuted(const std::vector<size_t>& order) const {
  Shape sizes;
  Strides steps;
  for (const size_t axis : order) {
    sizes.push_back(shape()[axis]);
    steps.push_back(strides_[axis]);
  }
  return view(std::move(sizes), std::move(steps), offset_);
}

Tensor Tensor::sliced(size_t axis, int64_t first, int64_t count, int64_t step) const {
  Tensor result = *this;
  if (count > 0) result.offset_ += first * strides_[axis];
  if (count > 1) result.strides_[axis] *= step;
  result.type_.shape[axis] = count;
  return result;
}

Tensor Tensor::broadcast_to(const Shape& target) const {
  if (broadcast_shapes(shape(), target) != target) {
    throw bad_input("the shape {} does not broadcast to {}", to_string(shape()), to_string(target));
  }
  element_count(target);
  Strides steps(target.size(), 0);
  for (size_t axis = 0; axis < rank(); ++axis) {
    if (shape()[axis] != 1) steps[target.size() - rank() + axis] = strides_[axis];
  }
  return view(target, std::move(steps), offset_);
}

Tensor Tensor::try_reshape(const Shape& target) const {
  if (element_count(target) != count())
    throw bad_input("cannot reshape {} to {}", to_string(shape()), to_string(target));
  if (is_row_major()) return view(target, row_major_strides(target), offset_);

  // From the last axis up, each new axis is cut from a run of old axes that are evenly spaced.
  Strides steps(target.size(), 0);
  size_t old_axis = rank();
  int64_t run = 1;
  int64_t step = 1;
  for (size_t axis = target.size(); axis-- > 0;) {
    while (run % target[axis] != 0) {
      if (shape()[--old_axis] == 1) continue;
      if (run == 1) step = strides_[old_axis];
      if (strides_[old_axis] != step * run) return {};
      run *= shape()[old_axis];
    }
    steps[axis] = step;
    step *= target[axis];
    run /= target[axis];
  }
  return view(target, std::move(steps), offset_);
}

}  // namespace assay
