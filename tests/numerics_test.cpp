// Rounding against Eigen's 16-bit types, and the vector paths against the scalar definition.
#include <Eigen/Core>

#include "ops/engine/strip_op.h"
#include "ops/numeric/arithmetic.h"
#include "tests/support.h"

namespace assay::test {
namespace {

template <class Narrow>
void check_against_eigen(DType dtype) {
  const auto value_of = [](uint32_t bits) {
    return static_cast<float>(Eigen::numext::bit_cast<Narrow>(static_cast<uint16_t>(bits)));
  };
  int64_t wrong = 0;
  for (uint32_t bits = 0; bits < 1 << 16; ++bits) {
    const float value = value_of(bits);
    if (std::isnan(value)) {
      wrong += !std::isnan(decode(dtype, bits).real);
      continue;
    }
    wrong += decode(dtype, bits).real != value || encode(dtype, Scalar::of_real(value)) != bits;
    const auto tie = static_cast<float>((double{value} + value_of(bits + 1)) / 2);
    for (const float x : {tie, std::nextafter(tie, 0.F), std::nextafter(tie, 2 * tie), value * 1.5F}) {
      wrong += !std::isnan(x) && encode(dtype, scalar_of(dtype, x)) != Eigen::numext::bit_cast<uint16_t>(Narrow(x));
    }
  }
  CHECK(wrong == 0);
}

// Any bit pattern of the type, or a value near 1.
Scalar any_value(Random& random, DType dtype) {
  if (random.one_in(2)) return scalar_of(dtype, 4 * random.real());
  return decode(dtype, static_cast<uint64_t>(random.between(0, UINT32_MAX)) << 32 | random.between(0, UINT32_MAX));
}

void check_strip(ScalarOp op, DType from, DType to) {
  constexpr int64_t kCount = 1000;
  Random random(static_cast<uint64_t>(op));
  std::vector<Scalar> a(1024);
  std::vector<Scalar> b(1024);
  std::vector<Scalar> out(1024);
  const Lane lane = lane_of(from);
  for (int64_t i = 0; i < kCount; ++i) {
    set_lane(lane, a.data(), i, any_value(random, from));
    set_lane(lane, b.data(), i,
             can_fault(op, from) ? Scalar::of_integer(random.between(1, 7)) : any_value(random, from));
  }
  StripOp(op, from, to)(out.data(), a.data(), b.data(), nullptr, kCount);
  int64_t wrong = 0;
  for (int64_t i = 0; i < kCount; ++i) {
    const Scalar expected = apply(op, from, to, get_lane(lane, a.data(), i), get_lane(lane, b.data(), i));
    const DType whole = is_float(to) ? DType::F64 : DType::I64;
    wrong += encode(whole, get_lane(lane_of(to), out.data(), i)) != encode(whole, expected);
  }
  CHECK_MESSAGE(wrong == 0, std::string(name_of(op)), " from ", std::string(name_of(from)), " to ",
                std::string(name_of(to)));
}

}  // namespace

TEST_CASE("every float16 and bfloat16 value and tie rounds as Eigen has it") {
  check_against_eigen<Eigen::half>(DType::F16);
  check_against_eigen<Eigen::bfloat16>(DType::BF16);
}

TEST_CASE("the 8-bit floats have the values of their specification") {
  CHECK(decode(DType::F8E4M3, 0x7E).real == 448);
  CHECK(decode(DType::F8E4M3, 0x01).real == 0x1p-9);
  CHECK(std::isnan(decode(DType::F8E4M3, 0x7F).real));
  CHECK(round_to(DType::F8E4M3, 464) == 448);
  CHECK(std::isnan(round_to(DType::F8E4M3, 465)));
  CHECK(decode(DType::F8E5M2, 0x7B).real == 57344);
  CHECK(std::isinf(decode(DType::F8E5M2, 0x7C).real));
  CHECK(round_to(DType::F8E5M2, 1.125) == 1);
}

TEST_CASE("casts round once, and saturate") {
  const int64_t just_past_a_tie = (int64_t{1} << 60) + (int64_t{1} << 36) + 1;
  CHECK(cast(Scalar::of_integer(just_past_a_tie), DType::I64, DType::F32).real == 0x1p60 + 0x1p37);
  CHECK(cast(Scalar::of_integer(-1), DType::U64, DType::F32).real == 0x1p64);
  CHECK(cast(Scalar::of_real(1e30), DType::F32, DType::I64).integer == INT64_MAX);
  CHECK(cast(Scalar::of_real(-3), DType::F32, DType::U8).integer == 0);
  CHECK(apply(ScalarOp::FloorDiv, DType::I64, DType::I64, Scalar::of_integer(INT64_MIN), Scalar::of_integer(-1))
            .integer == INT64_MIN);
}

TEST_CASE("each operation gives the same bits on a strip as on a scalar") {
  const std::vector dtypes = {DType::F16, DType::BF16, DType::F32, DType::F64, DType::F8E4M3,
                              DType::I8,  DType::I32,  DType::U32, DType::U64};
  for (const DType from : dtypes) {
    for (size_t i = 0; static_cast<ScalarOp>(i) != ScalarOp::Cast; ++i) {
      const auto op = static_cast<ScalarOp>(i);
      if (is_defined_on(op, from)) check_strip(op, from, is_comparison(op) ? DType::Bool : from);
    }
    for (const DType to : dtypes) check_strip(ScalarOp::Cast, from, to);
  }
}

}  // namespace assay::test
