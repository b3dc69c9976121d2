#include "ops/numeric/rounding.h"

#include <cstring>

namespace assay {
namespace {

static_assert(std::endian::native == std::endian::little, "tensor files are mapped as they are");

constexpr double kInfinity = std::numeric_limits<double>::infinity();

double power_of_two(int exponent) { return std::bit_cast<double>(static_cast<uint64_t>(exponent + 1023) << 52); }

// Truncates and saturates; NaN gives 0.
int64_t to_integer(double x, DType to) {
  if (std::isnan(x)) return 0;
  const double past_highest = power_of_two(bits_of(to) - (is_signed_int(to) ? 1 : 0));
  if (x >= past_highest) return highest_value(to).integer;
  if (x <= (is_signed_int(to) ? -past_highest : 0.0)) return lowest_value(to).integer;
  return to == DType::U64 ? static_cast<int64_t>(static_cast<uint64_t>(x)) : static_cast<int64_t>(x);
}

double to_real(int64_t value, DType from, DType to) {
  const bool negative = value < 0 && from != DType::U64;
  uint64_t magnitude = negative ? 0 - static_cast<uint64_t>(value) : value;
  // Bits that float64 would round away become one sticky bit, or the result would be rounded twice.
  if (to != DType::F64 && magnitude >> 53 != 0 && (magnitude & 0x7FF) != 0) magnitude = (magnitude | 0x800) & ~0x7FFULL;
  return round_to(to, negative ? -static_cast<double>(magnitude) : static_cast<double>(magnitude));
}

uint64_t encode_narrow(DType dtype, double x) {
  const FloatFormat format = format_of(dtype);
  const uint64_t sign_bit = uint64_t{1} << (bits_of(dtype) - 1);
  const uint64_t unit = uint64_t{1} << format.fraction_bits;
  if (std::isnan(x)) return dtype == DType::F8E4M3 ? sign_bit - 1 : sign_bit - unit / 2;
  const uint64_t sign = std::signbit(x) ? sign_bit : 0;
  if (std::isinf(x)) return sign | (sign_bit - unit);
  const int exponent = std::max(static_cast<int>(std::bit_cast<uint64_t>(x) >> 52 & 0x7FF) - 1023, format.min_exponent);
  const auto significand = static_cast<uint64_t>(std::fabs(x) * power_of_two(format.fraction_bits - exponent));
  return sign | ((exponent - format.min_exponent) * unit + significand);
}

double decode_narrow(DType dtype, uint64_t bits) {
  const FloatFormat format = format_of(dtype);
  const uint64_t sign_bit = uint64_t{1} << (bits_of(dtype) - 1);
  const uint64_t unit = uint64_t{1} << format.fraction_bits;
  const uint64_t fraction = bits & (unit - 1);
  const int field = static_cast<int>((bits & (sign_bit - 1)) >> format.fraction_bits);
  double magnitude = static_cast<double>(field == 0 ? fraction : unit + fraction) *
                     power_of_two(std::max(field - 1, 0) + format.min_exponent - format.fraction_bits);
  if (magnitude > format.largest) magnitude = fraction == 0 ? kInfinity : std::nan("");
  return (bits & sign_bit) != 0 ? -magnitude : magnitude;
}

template <class T>
uint64_t read_bits(const std::byte* array, int64_t index) {
  T bits = 0;
  std::memcpy(&bits, array + index * sizeof(T), sizeof(T));
  return bits;
}

template <class T>
void write_bits(std::byte* array, int64_t index, uint64_t bits) {
  std::memcpy(array + index * sizeof(T), &bits, sizeof(T));
}

}  // namespace

Scalar lowest_value(DType dtype) {
  if (is_float(dtype))
    return Scalar::of_real(dtype == DType::F8E4M3 || dtype == DType::F4E2M1 ? -format_of(dtype).largest : -kInfinity);
  return Scalar::of_integer(is_signed_int(dtype) ? wrap_to(dtype, int64_t{1} << (bits_of(dtype) - 1)) : 0);
}

Scalar highest_value(DType dtype) {
  if (is_float(dtype)) return Scalar::of_real(-lowest_value(dtype).real);
  return Scalar::of_integer(wrap_to(dtype, ~lowest_value(dtype).integer));
}

Scalar cast(Scalar value, DType from, DType to) {
  if (to == DType::Bool) return Scalar::of_integer(is_float(from) ? value.real != 0 : value.integer != 0);
  if (is_float(to))
    return Scalar::of_real(is_float(from) ? round_to(to, value.real) : to_real(value.integer, from, to));
  return Scalar::of_integer(is_float(from) ? to_integer(value.real, to) : wrap_to(to, value.integer));
}

uint64_t encode(DType dtype, Scalar value) {
  if (!is_float(dtype)) return static_cast<uint64_t>(value.integer) & (~uint64_t{0} >> (64 - bits_of(dtype)));
  if (bits_of(dtype) < 32) return encode_narrow(dtype, value.real);
  const double x = std::isnan(value.real) ? std::numeric_limits<double>::quiet_NaN() : value.real;
  return dtype == DType::F32 ? std::bit_cast<uint32_t>(static_cast<float>(x)) : std::bit_cast<uint64_t>(x);
}

Scalar decode(DType dtype, uint64_t bits) {
  if (dtype == DType::Bool) return Scalar::of_integer(bits != 0);
  if (!is_float(dtype)) return Scalar::of_integer(wrap_to(dtype, static_cast<int64_t>(bits)));
  if (dtype == DType::F64) return Scalar::of_real(std::bit_cast<double>(bits));
  if (dtype == DType::F32) return Scalar::of_real(std::bit_cast<float>(static_cast<uint32_t>(bits)));
  return Scalar::of_real(decode_narrow(dtype, bits));
}

Scalar load_element(DType dtype, const std::byte* array, int64_t index) {
  const int width = bits_of(dtype);
  switch (width) {
    case 8: return decode(dtype, read_bits<uint8_t>(array, index));
    case 16: return decode(dtype, read_bits<uint16_t>(array, index));
    case 32: return decode(dtype, read_bits<uint32_t>(array, index));
    case 64: return decode(dtype, read_bits<uint64_t>(array, index));
    default: break;
  }
  const int64_t bit = index * width;
  uint64_t bits = read_bits<uint8_t>(array, bit / 8);
  if (bit % 8 + width > 8) bits |= read_bits<uint8_t>(array, bit / 8 + 1) << 8;
  return decode(dtype, bits >> bit % 8);
}

void store_element(DType dtype, std::byte* array, int64_t index, Scalar value) {
  const uint64_t bits = encode(dtype, value);
  switch (bits_of(dtype)) {
    case 8: return write_bits<uint8_t>(array, index, bits);
    case 16: return write_bits<uint16_t>(array, index, bits);
    case 32: return write_bits<uint32_t>(array, index, bits);
    case 64: return write_bits<uint64_t>(array, index, bits);
    default: break;
  }
  for (int64_t i = 0, bit = index * bits_of(dtype); i < bits_of(dtype); ++i, ++bit) {
    const std::byte place = std::byte{1} << bit % 8;
    array[bit / 8] = (bits >> i & 1) != 0 ? array[bit / 8] | place : array[bit / 8] & ~place;
  }
}

}  // namespace assay
