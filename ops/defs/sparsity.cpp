// Ops on sparse weights: a mask of bits, and the values at its ones in row-major order.
#include <bit>
#include <cstring>
#include <utility>

#include "ops/defs/compression.h"
#include "ops/engine/lanes.h"
#include "ops/engine/parallel.h"

namespace assay {
namespace {

// A mask in words of 64 bits, with the number of ones before each.
class Mask {
 public:
  // `tensor` has a bit in each element, or eight.
  Mask(Tensor tensor, int64_t size) : tensor_(std::move(tensor)), size_(size) {}

  void prepare(int64_t ones) {
    if (!before_.empty()) return;
    words_.assign(ceil_div(size_, 64), 0);
    const bool is_bits = tensor_.storage().dtype() == DType::U1 && tensor_.offset() == 0 && tensor_.is_row_major();
    const Tensor flat = is_bits ? tensor_ : dense(tensor_);
    const auto* bytes = flat.data<uint8_t>();
    if (is_bits || tensor_.dtype() == DType::U8) {
      std::copy_n(bytes, ceil_div(size_, 8), reinterpret_cast<uint8_t*>(words_.data()));
      if (size_ % 64 != 0) words_.back() &= (uint64_t{1} << size_ % 64) - 1;
    } else {
      for (int64_t i = 0; i < size_; ++i) words_[i / 64] |= uint64_t{bytes[i]} << (i % 64);
    }
    std::vector<int64_t> before = {0};
    for (const uint64_t word : words_) before.push_back(before.back() + std::popcount(word));
    if (before.back() != ones) throw bad_input("the mask has {} ones, but there are {} values", before.back(), ones);
    before_ = std::move(before);
  }

  int64_t ones_before(int64_t position) const {
    return before_[position / 64] +
           (position % 64 == 0 ? 0 : std::popcount(words_[position / 64] << (64 - position % 64)));
  }

  // Calls `visit(position - first)` for each one in the run.
  template <class Visit>
  void for_each_one(int64_t first, int64_t count, const Visit& visit) const {
    for (int64_t done = 0; done < count; done += 64 - (first + done) % 64) {
      uint64_t word = words_[(first + done) / 64] >> ((first + done) % 64);
      if (count - done < 64) word &= (uint64_t{1} << (count - done)) - 1;
      for (; word != 0; word &= word - 1) visit(done + std::countr_zero(word));
    }
  }

 private:
  Tensor tensor_;
  int64_t size_;
  std::vector<uint64_t> words_;
  std::vector<int64_t> before_;
};

constexpr int64_t kChunk = 1024;

void copy_element(int64_t bytes, const std::byte* from, std::byte* to) {
  bytes == 2 ? std::memcpy(to, from, 2) : bytes == 1 ? std::memcpy(to, from, 1) : std::memcpy(to, from, bytes);
}

class Scattered final : public Generator {
 public:
  Scattered(Mask mask, Tensor values) : mask_(std::move(mask)), values_(std::move(values)) {}

  void prepare() override {
    values_.storage().force();
    if (!values_.storage().generator() || !values_.is_row_major()) values_ = dense(values_);
    mask_.prepare(values_.count());
  }

  void generate(int64_t first, int64_t count, void* out) const override {
    const int64_t bytes = bytes_for(values_.storage().dtype(), 1);
    std::memset(out, 0, count * bytes);
    for (int64_t done = 0; done < count; done += kChunk) {
      const int64_t size = std::min(kChunk, count - done);
      const int64_t start = mask_.ones_before(first + done);
      alignas(64) std::byte scratch[kChunk * 8];
      const std::byte* next =
          values_.storage().read(values_.offset() + start, mask_.ones_before(first + done + size) - start, scratch);
      mask_.for_each_one(first + done, size, [&](int64_t i) {
        copy_element(bytes, std::exchange(next, next + bytes), static_cast<std::byte*>(out) + (done + i) * bytes);
      });
    }
  }

 private:
  Mask mask_;
  Tensor values_;
};

Tensor scattered(const Tensor& mask, const Tensor& values, const Shape& shape) {
  const int64_t size = element_count(shape);
  const bool fits = mask.dtype() == DType::U8 ? mask.shape() == Shape{ceil_div(size, 8)}
                                              : mask.dtype() == DType::U1 && mask.shape() == shape;
  if (!fits || values.rank() != 1 || values.count() > size) {
    throw bad_input("the mask {} and the values {} do not make up {}", to_string(mask.type()), to_string(values.type()),
                    to_string(shape));
  }
  note_use(mask, {Use::Kind::Mask, static_cast<double>(values.count()), static_cast<double>(size)});
  return {{values.dtype(), shape},
          std::make_shared<Storage>(unpacked(values.storage().dtype()), size,
                                    std::make_shared<Scattered>(Mask(mask, size), values))};
}

// The inverse: the mask, and the `ones` elements of `whole` at its ones.
Value compacted(const Tensor& mask, const Tensor& whole, int64_t ones) {
  const auto compute = [=](const Tensor& out) {
    Mask bits(mask, whole.count());
    bits.prepare(ones);
    whole.storage().force();
    const int64_t size = whole.count();
    const int64_t bytes = bytes_for(whole.storage().dtype(), 1);
    parallel_for(ceil_div(size, kChunk), static_cast<double>(size), [&](int64_t first, int64_t last) {
      for (int64_t start = first * kChunk; start < last * kChunk; start += kChunk) {
        alignas(64) std::byte scratch[kChunk * 8];
        const int64_t count = std::min(kChunk, size - start);
        const std::byte* from = whole.storage().read(start, count, scratch);
        std::byte* next = out.data<std::byte>() + bits.ones_before(start) * bytes;
        bits.for_each_one(start, count,
                          [&](int64_t i) { copy_element(bytes, from + i * bytes, std::exchange(next, next + bytes)); });
      }
    });
  };
  const Tensor values = Tensor::defer({whole.storage().dtype(), {ones}}, Precision::Declared, compute);
  return Value::Tuple{mask, values.declared_as(whole.dtype())};
}

Tensor dense_operand(const Call& call) {
  const Tensor& mask = call.tensor("mask");
  return scattered(mask, call.tensor("values"), call.has("shape") ? call.integers("shape") : mask.shape());
}

Value lut_to_sparse(const Call& call) {
  const Tensor whole = look_up(call, dense_operand(call));
  const int64_t components = call.tensor("lut").size(-1);
  Tensor mask = call.tensor("mask");
  if (components > 1)
    mask =
        concatenate(std::vector(components, mask), axis_of(call, mask.rank(), "vector_axis"), true, call.precision());
  return compacted(mask, whole, call.tensor("values").count() * components);
}

Value sparse_shift_scale(const Call& call) {
  return compacted(call.tensor("mask"), shift_and_scale(call, dense_operand(call)), call.tensor("values").count());
}

}  // namespace

std::vector<Op> sparsity_ops() {
  std::vector<Op> ops = {
      {{"mil constexpr_sparse_to_dense(nonzero_data:values, mask, shape?)"},
       "The values at the ones of a mask, and zero elsewhere. Before ios18 the mask is packed into bytes",
       dense_operand},
      {{"mil constexpr_lut_to_sparse(indices_mask:mask, indices_nonzero_data:values, lut, vector_axis?)"},
       "constexpr_lut_to_dense at the ones of a mask. Gives the mask and the values",
       lut_to_sparse},
      {{"mil constexpr_sparse_blockwise_shift_scale(data_mask:mask, nonzero_data:values, scale, offset?)"},
       "constexpr_blockwise_shift_scale at the ones of a mask. Gives the mask and the values",
       sparse_shift_scale},
  };
  return with_trait(Op::kCarries, std::move(ops));
}

}  // namespace assay
