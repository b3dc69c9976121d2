// Tensors are strided views of a storage, whose elements are in memory, still to be computed, or made on demand.
#pragma once

#include <functional>
#include <memory>
#include <string>

#include "ir/dtype.h"
#include "ir/memory.h"
#include "ir/shape.h"

namespace assay {

class Tensor;

struct TensorType {
  DType dtype = DType::F32;
  Shape shape;

  bool operator==(const TensorType&) const = default;
};

std::string to_string(const TensorType& type);

// Makes any run of a storage's elements, on any thread, so that compressed and synthetic weights are never whole.
class Generator {
 public:
  virtual ~Generator() = default;
  // Computes what it reads. Called before `generate`, outside any parallel region.
  virtual void prepare() {}
  virtual void generate(int64_t first, int64_t count, void* out) const = 0;
  // A shortcut to the same values as floats. Returns how many of them it has made, which may be none.
  virtual int64_t generate_floats(int64_t /*first*/, int64_t /*count*/, float* /*out*/) const { return 0; }
  virtual void prefetch(int64_t /*first*/, int64_t /*count*/) const {}
};

// Computes a whole storage when it is first needed. An op returns its result's type at once and defers the work, so
// one function is both its type rule and its kernel.
class Deferred {
 public:
  virtual ~Deferred() = default;
  virtual void compute(const Tensor& out) const = 0;
};

class Storage {
 public:
  Storage(DType dtype, int64_t count, Bytes bytes) : dtype_(dtype), count_(count), bytes_(std::move(bytes)) {}
  Storage(DType dtype, int64_t count, std::shared_ptr<Generator> generator)
      : dtype_(dtype), count_(count), generator_(std::move(generator)) {}
  Storage(const TensorType& type, std::shared_ptr<const Deferred> deferred)
      : dtype_(type.dtype), count_(element_count(type.shape)), deferred_(std::move(deferred)), shape_(type.shape) {}

  DType dtype() const { return dtype_; }
  int64_t count() const { return count_; }
  // Null while the elements are deferred, and always if they are generated.
  std::byte* data() const { return bytes_.get(); }
  const Generator* generator() const { return generator_.get(); }
  const Deferred* deferred() const { return deferred_.get(); }
  // Makes the elements readable, by running what was deferred. Not for use inside a parallel region.
  void force();
  // The bytes of a run of whole-byte elements: in place, or generated into `scratch`.
  const std::byte* read(int64_t first, int64_t count, void* scratch) const;
  // Asks the cache for a run that will be read soon.
  void prefetch(int64_t first, int64_t count) const;

 private:
  DType dtype_;
  int64_t count_;
  Bytes bytes_;
  std::shared_ptr<Generator> generator_;
  std::shared_ptr<const Deferred> deferred_;
  Shape shape_;  // of the deferred result
};

// Once computed, a tensor's elements do not change.
class Tensor {
 public:
  Tensor() = default;
  // A row-major view of all of `storage`.
  Tensor(TensorType type, std::shared_ptr<Storage> storage);

  static Tensor allocate(TensorType type, Precision precision = Precision::Declared);
  static Tensor defer(TensorType type, Precision precision, std::function<void(const Tensor& out)> compute);

  explicit operator bool() const { return storage_ != nullptr; }
  const TensorType& type() const { return type_; }
  // The declared type. The storage's may be wider: see `held_as`.
  DType dtype() const { return type_.dtype; }
  const Shape& shape() const { return type_.shape; }
  size_t rank() const { return type_.shape.size(); }
  int64_t size(int64_t axis) const { return type_.shape[normalize_axis(axis, rank())]; }
  int64_t count() const { return element_count(type_.shape); }
  const Strides& strides() const { return strides_; }
  int64_t offset() const { return offset_; }
  Storage& storage() const { return *storage_; }
  bool is_shared() const { return storage_.use_count() > 1; }
  bool is_row_major() const;
  // The first element of a tensor that is in memory.
  template <class T>
  T* data() const {
    return reinterpret_cast<T*>(storage_->data() + bytes_for(storage_->dtype(), offset_));
  }

  // Views. They share the storage and force nothing.
  Tensor view(Shape shape, Strides strides, int64_t offset) const;
  Tensor declared_as(DType dtype) const;
  Tensor permuted(const std::vector<size_t>& order) const;
  Tensor sliced(size_t axis, int64_t first, int64_t count, int64_t step = 1) const;
  Tensor broadcast_to(const Shape& shape) const;
  // Null if no strides can express the new shape.
  Tensor try_reshape(const Shape& shape) const;

 private:
  TensorType type_;
  Strides strides_;
  int64_t offset_ = 0;
  std::shared_ptr<Storage> storage_;
};

}  // namespace assay
