// Element types.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string_view>

namespace assay {

// clang-format off
enum class DType : uint8_t {
  Bool, I4, I8, I16, I32, I64, U1, U2, U3, U4, U6, U8, U16, U32, U64, F8E4M3, F8E5M2, F16, BF16, F32, F64, F4E2M1
};
// clang-format on

struct DTypeTraits {
  std::string_view name;   // numpy's and TVM's spelling
  std::string_view alias;  // another spelling in use: MIL's, or an older TVM's
  int bits;                // in memory; types below 8 bits are packed, low bits first
};

inline constexpr std::array<DTypeTraits, 22> kDTypes = {{
    {"bool", "", 8},
    {"int4", "", 4},
    {"int8", "", 8},
    {"int16", "", 16},
    {"int32", "", 32},
    {"int64", "", 64},
    {"uint1", "", 1},
    {"uint2", "", 2},
    {"uint3", "", 3},
    {"uint4", "", 4},
    {"uint6", "", 6},
    {"uint8", "", 8},
    {"uint16", "", 16},
    {"uint32", "", 32},
    {"uint64", "", 64},
    {"float8_e4m3fn", "e4m3_float8", 8},
    {"float8_e5m2", "e5m2_float8", 8},
    {"float16", "fp16", 16},
    {"bfloat16", "bf16", 16},
    {"float32", "fp32", 32},
    {"float64", "fp64", 64},
    {"float4_e2m1fn", "e2m1_float4", 4},
}};

constexpr std::string_view name_of(DType dtype) { return kDTypes[static_cast<size_t>(dtype)].name; }
constexpr int bits_of(DType dtype) { return kDTypes[static_cast<size_t>(dtype)].bits; }
constexpr bool is_float(DType dtype) { return dtype >= DType::F8E4M3; }
constexpr bool is_signed_int(DType dtype) { return dtype >= DType::I4 && dtype <= DType::I64; }
constexpr bool is_unsigned_int(DType dtype) { return dtype >= DType::U1 && dtype <= DType::U64; }
constexpr bool is_int(DType dtype) { return is_signed_int(dtype) || is_unsigned_int(dtype); }
constexpr bool is_packed(DType dtype) { return bits_of(dtype) < 8; }
constexpr int64_t bytes_for(DType dtype, int64_t count) { return (count * bits_of(dtype) + 7) / 8; }

// The smallest type of whole bytes that holds every value of `dtype`.
constexpr DType unpacked(DType dtype) {
  if (!is_packed(dtype)) return dtype;
  if (is_float(dtype)) return DType::F8E4M3;
  return is_signed_int(dtype) ? DType::I8 : DType::U8;
}

constexpr std::optional<DType> parse_dtype(std::string_view name) {
  for (size_t i = 0; i < kDTypes.size(); ++i) {
    if (!name.empty() && (name == kDTypes[i].name || name == kDTypes[i].alias)) return static_cast<DType>(i);
  }
  return std::nullopt;
}

// Whether a run rounds as the dump declares, or computes and stores every floating-point value in float64.
// F32 and F16 serve only to imitate a back end that has nothing wider, one op at a time.
enum class Precision : uint8_t { Declared, F64, F32, F16 };

// The type in which a run holds a value that is declared as `dtype`.
constexpr DType held_as(DType dtype, Precision precision) {
  if (precision == Precision::Declared || !is_float(dtype)) return dtype;
  if (precision == Precision::F64) return DType::F64;
  const DType widest = precision == Precision::F32 ? DType::F32 : DType::F16;
  return bits_of(dtype) > bits_of(widest) ? widest : dtype;
}

}  // namespace assay
