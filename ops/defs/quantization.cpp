// Ops between real numbers and the small integers that stand for them: real = scale * (integer - offset).
#include <algorithm>
#include <utility>

#include "ops/defs/compression.h"
#include "ops/engine/strip_op.h"
#include "ops/numeric/rounding.h"

namespace assay {
namespace {

// Computes in float32, where integers and their product with a float16 scale are exact, or else in float64.
class Dequantized final : public Generator {
 public:
  // `scale` and `offset` have an element for each block.
  Dequantized(Tensor data, Tensor scale, Tensor offset, DType held)
      : data_(std::move(data)),
        scale_(std::move(scale)),
        offset_(std::move(offset)),
        blocks_(data_.shape(), scale_.shape()),
        held_(held),
        rounding_(ScalarOp::Cast, DType::F32, held) {}

  void prepare() override {
    data_.storage().force();
    if (!data_.is_row_major()) data_ = dense(data_);
    const auto widened = [&](const Tensor& x) {
      return dense(Term(x.declared_as(x.storage().dtype()), Precision::Declared)
                       .as(held_ == DType::F64 ? DType::F64 : DType::F32)
                       .tensor());
    };
    if (!std::exchange(is_prepared_, true)) std::tie(scale_, offset_) = std::pair(widened(scale_), widened(offset_));
  }

  void generate(int64_t first, int64_t count, void* out) const override {
    const Lane lane = held_ == DType::F64 ? Lane::Double : Lane::Float;
    for (int64_t done = 0; done < count; done += kChunk) {
      const int64_t size = std::min(kChunk, count - done);
      alignas(64) double values[kChunk];
      lane == Lane::Double ? compute(first + done, size, values)
                           : compute(first + done, size, reinterpret_cast<float*>(values));
      store_lanes(held_, static_cast<std::byte*>(out) + bytes_for(held_, done), 1, size, lane, values);
    }
  }

  int64_t generate_floats(int64_t first, int64_t count, float* out) const override {
    if (held_ == DType::F64) return 0;
    if (held_ != DType::F32) count -= count % kStripPadding;
    compute(first, count, out);
    if (held_ != DType::F32) rounding_(out, out, out, nullptr, count);
    return count;
  }

  void prefetch(int64_t first, int64_t count) const override {
    data_.storage().prefetch(data_.offset() + first, count);
  }

 private:
  static constexpr int64_t kChunk = 1024;

  template <class T>
  void compute(int64_t first, int64_t count, T* out) const {
    load_lanes(data_.storage(), data_.offset() + first, 1, count, sizeof(T) == 8 ? Lane::Double : Lane::Float, out);
    for (int64_t done = 0; done < count;) {
      const int64_t end = std::min(count, done + blocks_.run_from(first + done));
      const int64_t block = blocks_.block_of(first + done);
      const T scale = scale_.data<T>()[block];
      const T offset = offset_.data<T>()[block];
#pragma omp simd
      for (int64_t i = done; i < end; ++i) out[i] = scale * (out[i] - offset);
      done = end;
    }
  }

  Tensor data_;
  Tensor scale_;
  Tensor offset_;
  Blocks blocks_;
  DType held_;
  StripOp rounding_;
  bool is_prepared_ = false;
};

// About the spread of random integers of this type around a random offset.
double typical_size(DType dtype) { return is_float(dtype) ? 1 : std::ldexp(0.4, bits_of(dtype)); }

// `scale` and `offset`, which may be null, broadcast to a count of blocks for each axis.
Tensor dequantized(const Call& call, const Tensor& data, const Tensor& scale, Tensor offset) {
  if (!offset) offset = integer_tensor({DType::I32, {}}, {0});
  const Shape counts = broadcast_shapes(broadcast_shapes(scale.shape(), offset.shape()), Shape(data.rank(), 1));
  if (!is_float(scale.dtype()) || !std::ranges::equal(data.shape(), counts, [](int64_t size, int64_t count) {
        return count > 0 && size % count == 0;
      }))
    throw bad_input("the scale {} does not fit the data {}", to_string(scale.type()), to_string(data.type()));
  note_gain(scale, typical_size(data.dtype()));
  const DType held = held_as(scale.dtype(), call.precision());
  const auto generator =
      std::make_shared<Dequantized>(data, scale.broadcast_to(counts), offset.broadcast_to(counts), held);
  return {{scale.dtype(), data.shape()}, std::make_shared<Storage>(held, data.count(), generator)};
}

// One number, or one for each place along the axis. Null if it is absent.
Tensor by_axis(const Call& call, std::string_view name) {
  if (!call.has(name)) return {};
  const Tensor& x = call.tensor("x");
  if (call.tensor(name).count() == 1) return reshaped(call.tensor(name), {});
  return spread_along(call, name, x.shape(), {axis_of(call, x.rank())});
}

Value quantize(const Call& call) {
  const DType dtype = call.dtype("dtype");
  real_tensor(call, "x");
  if (!is_int(dtype)) throw bad_input("cannot quantize to {}", name_of(dtype));
  note_use(call.tensor("scale"), {Use::Kind::Positive});
  note_gain(call.tensor("scale"), typical_size(dtype) / 2);
  const auto wide = [&](std::string_view name) { return call.term(by_axis(call, name)).as(DType::F64); };
  // The quotient is rounded to float32 first, so that ties fall as they do in Core ML's own quantizer.
  const Term quotient = call.term("x").as(DType::F32) / wide("scale").as(DType::F32);
  const Term steps = Term::apply(ScalarOp::RoundEven, {quotient}).as(DType::F64);
  return (call.has("zero_point") ? steps + wide("zero_point") : steps).as(dtype).tensor();
}

Value dequantize(const Call& call) {
  return dequantized(call, call.tensor("x"), by_axis(call, "scale"), by_axis(call, "zero_point"));
}

}  // namespace

Tensor shift_and_scale(const Call& call, const Tensor& data) {
  const Tensor& scale = call.tensor("scale");
  if (scale.rank() != data.rank()) throw bad_input("`scale` must have as many axes as the data, {}", data.rank());
  return dequantized(call, data, scale, call.has("offset") ? shaped_tensor(call, "offset", scale.shape()) : Tensor());
}

std::vector<Op> quantization_ops() {
  return {
      {{"mil quantize(input:x, zero_point?, scale, axis?, output_dtype:dtype)"},
       "x / scale, rounded to the nearest even integer, plus zero_point, saturated",
       quantize},
      {{"mil dequantize(input:x, zero_point?, scale, axis?)",
        "mil constexpr_affine_dequantize(quantized_data:x, zero_point, scale, axis)"},
       "scale * (x - zero_point), where each is one number, or one for each place along an axis",
       dequantize,
       Op::kCarries},
      {{"mil constexpr_blockwise_shift_scale(data, scale, offset?)"},
       "scale * (data - offset), with a scale and an offset for each block",
       [](const Call& call) { return shift_and_scale(call, call.tensor("data")); },
       Op::kCarries},
  };
}

}  // namespace assay
