#include "ops/engine/lanes.h"

#include <cstring>

#include "ops/numeric/rounding.h"
#include "ops/simd/convert.h"
#include "ops/simd/kernels.h"

namespace assay {
namespace {

constexpr int64_t kChunk = 1024;

// Calls `visit` with a zero of the C++ type that has the layout of `dtype`. False if there is none.
template <class Visit>
bool with_native_type(DType dtype, const Visit& visit) {
  switch (dtype) {
    case DType::I8: visit(int8_t{}); return true;
    case DType::I16: visit(int16_t{}); return true;
    case DType::I32: visit(int32_t{}); return true;
    case DType::U8: visit(uint8_t{}); return true;
    case DType::U16: visit(uint16_t{}); return true;
    case DType::U32: visit(uint32_t{}); return true;
    case DType::I64:
    case DType::U64: visit(int64_t{}); return true;
    case DType::F32: visit(float{}); return true;
    case DType::F64: visit(double{}); return true;
    default: return false;
  }
}

template <class Visit>
void with_lane_type(Lane lane, const Visit& visit) {
  if (lane == Lane::Float) visit(float{});
  if (lane == Lane::Double) visit(double{});
  if (lane == Lane::Integer) visit(int64_t{});
}

// At most kChunk contiguous elements.
void widen(DType dtype, const std::byte* from, int64_t count, Lane lane, void* lanes) {
  if (dtype == DType::F16 && lane == Lane::Float) return simd().widen_half(from, static_cast<float*>(lanes), count);
  if (dtype == DType::F16 && lane == Lane::Double) {
    float floats[kChunk];
    simd().widen_half(from, floats, count);
    return simd().widen_float(floats, static_cast<double*>(lanes), count);
  }
  if (dtype == DType::F32 && lane == Lane::Double) return simd().widen_float(from, static_cast<double*>(lanes), count);
  if ((dtype == DType::I8 || dtype == DType::U8) && lane == Lane::Float)
    return simd().widen_bytes(from, dtype == DType::I8, static_cast<float*>(lanes), count);
  const bool converted = with_native_type(dtype, [&](auto in) {
    with_lane_type(lane, [&](auto out) { convert<decltype(in), decltype(out)>(from, lanes, count); });
  });
  for (int64_t i = 0; i < count && !converted; ++i) set_lane(lane, lanes, i, load_element(dtype, from, i));
}

// Integers of less than a byte, into a byte each.
void unpack(DType dtype, const std::byte* from, int64_t first, int64_t stride, int64_t count, int8_t* __restrict out) {
  int64_t done = 0;
  if (bits_of(dtype) == 4 && stride == 1 && first % 2 == 0) {
    const auto* pairs = reinterpret_cast<const uint8_t*>(from) + first / 2;
    const int sign = is_signed_int(dtype) ? 8 : 0;
#pragma omp simd
    for (int64_t i = 0; i < count / 2; ++i) {
      out[2 * i] = static_cast<int8_t>(((pairs[i] & 15) ^ sign) - sign);
      out[2 * i + 1] = static_cast<int8_t>(((pairs[i] >> 4) ^ sign) - sign);
    }
    done = count / 2 * 2;
  }
  for (; done < count; ++done)
    out[done] = static_cast<int8_t>(load_element(dtype, from, first + done * stride).integer);
}

void narrow(DType dtype, std::byte* to, int64_t count, Lane lane, const void* lanes) {
  if (dtype == DType::F16 && lane == Lane::Float)
    return simd().narrow_half(static_cast<const float*>(lanes), to, count);
  if (dtype == DType::F32 && lane == Lane::Double)
    return simd().narrow_double(static_cast<const double*>(lanes), to, count);
  if (dtype == DType::F16 && lane == Lane::Double && count >= kStripPadding) {
    const int64_t whole = std::min(kChunk, count - count % kStripPadding);
    float floats[kChunk];
    simd().strip(ScalarOp::Cast, DType::F64, DType::F16)(floats, lanes, lanes, whole);
    simd().narrow_half(floats, to, whole);
    return narrow(dtype, to + 2 * whole, count - whole, lane, static_cast<const double*>(lanes) + whole);
  }
  if (dtype == DType::Bool && lane == Lane::Integer) {
#pragma omp simd
    for (int64_t i = 0; i < count; ++i) to[i] = static_cast<std::byte>(static_cast<const int64_t*>(lanes)[i] != 0);
    return;
  }
  const bool converted = with_native_type(dtype, [&](auto out) {
    with_lane_type(lane, [&](auto in) { convert<decltype(in), decltype(out)>(lanes, to, count); });
  });
  for (int64_t i = 0; i < count && !converted; ++i) {
    store_element(dtype, to, i, cast(get_lane(lane, lanes, i), is_float(dtype) ? DType::F64 : DType::I64, dtype));
  }
}

template <size_t kBytes>
void copy_elements(const std::byte* from, int64_t from_stride, std::byte* to, int64_t to_stride, int64_t count) {
#pragma GCC unroll 4
  for (int64_t i = 0; i < count; ++i) {
    std::memcpy(to + i * to_stride * int64_t{kBytes}, from + i * from_stride * int64_t{kBytes}, kBytes);
  }
}

template <size_t kBytes>
void gather_elements(const Storage& from, const int64_t* addresses, int64_t count, std::byte* to) {
  static constexpr std::byte kZero[kBytes] = {};
  const std::byte* const data = from.data();
  const auto size = static_cast<uint64_t>(from.count());
  for (int64_t i = 0; i < count; ++i)
    std::memcpy(to + i * kBytes, static_cast<uint64_t>(addresses[i]) < size ? data + addresses[i] * kBytes : kZero,
                kBytes);
}

}  // namespace

void fill_lanes(Lane lane, void* lanes, int64_t count, Scalar value) {
  with_lane_type(lane, [&]<class T>(T /*type*/) {
    const T filler = std::is_integral_v<T> ? static_cast<T>(value.integer) : static_cast<T>(value.real);
    T* const out = static_cast<T*>(lanes);
    int64_t done = 0;
    for (; done + kStripPadding <= count; done += kStripPadding) {
#pragma GCC unroll 16
      for (int64_t i = 0; i < kStripPadding; ++i) out[done + i] = filler;
    }
    for (; done < count; ++done) out[done] = filler;
  });
}

void copy_strided(int64_t bytes, const std::byte* from, int64_t from_stride, std::byte* to, int64_t to_stride,
                  int64_t count) {
  if (from_stride == 1 && to_stride == 1) {
    std::memcpy(to, from, count * bytes);
  } else {
    const auto copy = bytes == 1   ? copy_elements<1>
                      : bytes == 2 ? copy_elements<2>
                      : bytes == 4 ? copy_elements<4>
                                   : copy_elements<8>;
    copy(from, from_stride, to, to_stride, count);
  }
}

void load_lanes(const Storage& from, int64_t first, int64_t stride, int64_t count, Lane lane, void* lanes) {
  const DType dtype = from.dtype();
  if (stride == 1 && count > 0 && holds_lanes(from, lane)) {
    std::memcpy(lanes, from.data() + first * bytes_of(lane), count * bytes_of(lane));
    return;
  }
  if (is_packed(dtype) && is_float(dtype)) {
    for (int64_t i = 0; i < count; ++i) set_lane(lane, lanes, i, load_element(dtype, from.data(), first + i * stride));
    return;
  }
  alignas(64) std::byte scratch[kChunk * 8];
  if (stride == 0 && count > 1) {
    load_lanes(from, first, 1, 1, lane, lanes);
    return fill_lanes(lane, lanes, count, get_lane(lane, lanes, 0));
  }
  const int64_t bytes = bytes_for(dtype, 1);
  const bool has_shortcut = from.generator() && stride == 1 && lane == Lane::Float;
  for (int64_t done = has_shortcut ? from.generator()->generate_floats(first, count, static_cast<float*>(lanes)) : 0;
       done < count; done += kChunk) {
    const int64_t size = std::min(kChunk, count - done);
    const int64_t start = first + done * stride;
    const std::byte* elements = scratch;
    if (is_packed(dtype)) {
      unpack(dtype, from.data(), start, stride, size, reinterpret_cast<int8_t*>(scratch));
    } else if (stride == 1) {
      elements = from.read(start, size, scratch);
    } else if (from.generator() == nullptr) {
      copy_strided(bytes, from.data() + start * bytes, stride, scratch, 1, size);
    } else {
      for (int64_t i = 0; i < size; ++i) from.generator()->generate(start + i * stride, 1, scratch + i * bytes);
    }
    widen(is_packed(dtype) || dtype == DType::Bool ? DType::I8 : dtype, elements, size, lane,
          static_cast<std::byte*>(lanes) + done * bytes_of(lane));
  }
}

void store_lanes(DType dtype, std::byte* to, int64_t stride, int64_t count, Lane lane, const void* lanes) {
  if (stride == 1) return narrow(dtype, to, count, lane, lanes);
  alignas(64) std::byte scratch[kChunk * 8];
  const int64_t bytes = bytes_for(dtype, 1);
  for (int64_t done = 0; done < count; done += kChunk) {
    const int64_t size = std::min(kChunk, count - done);
    narrow(dtype, scratch, size, lane, static_cast<const std::byte*>(lanes) + done * bytes_of(lane));
    copy_strided(bytes, scratch, 1, to + done * stride * bytes, stride, size);
  }
}

void store_lanes(const Storage& to, int64_t first, int64_t stride, int64_t count, Lane lane, const void* lanes) {
  store_lanes(to.dtype(), to.data() + bytes_for(to.dtype(), first), stride, count, lane, lanes);
}

void gather_lanes(const Storage& from, const int64_t* addresses, int64_t count, Lane lane, void* lanes) {
  const int64_t bytes = bytes_for(from.dtype(), 1);
  const auto gather = bytes == 1   ? gather_elements<1>
                      : bytes == 2 ? gather_elements<2>
                      : bytes == 4 ? gather_elements<4>
                                   : gather_elements<8>;
  alignas(64) std::byte scratch[kChunk * 8];
  for (int64_t done = 0; done < count; done += kChunk) {
    const int64_t size = std::min(kChunk, count - done);
    gather(from, addresses + done, size, scratch);
    widen(from.dtype() == DType::Bool ? DType::I8 : from.dtype(), scratch, size, lane,
          static_cast<std::byte*>(lanes) + done * bytes_of(lane));
  }
}

void transpose_lanes(Lane lane, const void* in, int64_t in_stride, void* out, int64_t out_stride, int64_t rows,
                     int64_t columns) {
  if (lane == Lane::Float) return simd().transpose_words(in, in_stride, out, out_stride, rows, columns);
  for (int64_t column = 0; column < columns; ++column) {
    copy_elements<8>(static_cast<const std::byte*>(in) + column * 8, in_stride,
                     static_cast<std::byte*>(out) + column * out_stride * 8, 1, rows);
  }
}

}  // namespace assay
