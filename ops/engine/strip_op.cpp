#include "ops/engine/strip_op.h"

#include <array>
#include <mutex>
#include <numeric>

#include "ops/numeric/arithmetic.h"

namespace assay {
namespace {

// The function's value for each of the 65,536 bit patterns.
const float* half_table(ScalarOp op) {
  static std::array<std::once_flag, std::size(kScalarOps)> made;
  static std::array<std::vector<float>, std::size(kScalarOps)> tables;
  const auto slot = static_cast<size_t>(op);
  std::call_once(made[slot], [&] {
    constexpr int64_t kBatch = 1024;
    tables[slot].resize(1 << 16);
    for (int64_t first = 0; first < std::ssize(tables[slot]); first += kBatch) {
      std::array<uint16_t, kBatch> bits{};
      std::array<double, kBatch> wide{};
      float* const values = &tables[slot][first];
      std::iota(bits.begin(), bits.end(), first);
      simd().widen_half(bits.data(), values, kBatch);
      StripOp(ScalarOp::Cast, DType::F16, DType::F64)(wide.data(), values, values, nullptr, kBatch);
      StripOp(op, DType::F64, DType::F64)(wide.data(), wide.data(), wide.data(), nullptr, kBatch);
      StripOp(ScalarOp::Cast, DType::F64, DType::F16)(values, wide.data(), wide.data(), nullptr, kBatch);
    }
  });
  return tables[slot].data();
}

template <ScalarOp kOp>
void integer_strip(DType from, DType to, int64_t* out, const int64_t* a, const int64_t* b, int64_t count) {
  for (int64_t i = 0; i < count; ++i) out[i] = wrap_to(to, integer_function(kOp, from, a[i], b[i]));
}

template <size_t... kOps>
constexpr auto integer_strips(std::index_sequence<kOps...> /*unused*/) {
  return std::array{integer_strip<static_cast<ScalarOp>(kOps)>...};
}

constexpr auto kIntegerStrips = integer_strips(std::make_index_sequence<static_cast<size_t>(ScalarOp::Sqrt)>());

// By bits, since a branch would be mispredicted.
template <class Bits>
void select_strip(void* out, const void* conditions, const void* a, const void* b, int64_t count) {
  using Aliasing [[gnu::may_alias]] = Bits;
#pragma omp simd
  for (int64_t i = 0; i < count; ++i) {
    const uint64_t condition = static_cast<const uint64_t*>(conditions)[i];
    const auto mask = static_cast<Bits>(0 - ((condition | (0 - condition)) >> 63));
    static_cast<Aliasing*>(out)[i] =
        (static_cast<const Aliasing*>(a)[i] & mask) | (static_cast<const Aliasing*>(b)[i] & ~mask);
  }
}

}  // namespace

StripOp::StripOp(ScalarOp op, DType from, DType to) : op_(op), from_(from), to_(to) {
  if (from == DType::F16 && is_elementary(op) && op != ScalarOp::Sqrt) table_ = half_table(op);
  kernel_ = simd().strip(op, from, to);
}

void StripOp::operator()(void* out, const void* a, const void* b, const void* c, int64_t count) const {
  const int64_t padded = round_up(count, kStripPadding);
  const Lane in = lane_of(from_);
  if (kernel_) return kernel_(out, a, b, padded);
  if (table_) return simd().look_up_by_half(table_, static_cast<const float*>(a), static_cast<float*>(out), padded);
  if (op_ == ScalarOp::Select)
    return (in == Lane::Float ? select_strip<uint32_t> : select_strip<uint64_t>)(out, a, b, c, padded);
  if (in == Lane::Integer && op_ < ScalarOp::Sqrt) {
    return kIntegerStrips[static_cast<size_t>(op_)](
        from_, to_, static_cast<int64_t*>(out), static_cast<const int64_t*>(a), static_cast<const int64_t*>(b), count);
  }
  for (int64_t i = 0; i < count; ++i) {
    set_lane(lane_of(to_), out, i, apply(op_, from_, to_, get_lane(in, a, i), get_lane(in, b, i)));
  }
}

}  // namespace assay
