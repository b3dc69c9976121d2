// The array tier gives the plain tier's bits or the plain tier's fault, whatever the schedule.
#include <cstdlib>

#include "tests/schedules.h"

namespace assay::test {
namespace {

// ASSAY_TEST_SCALE=100 makes a long run of it.
int64_t scaled(int64_t count) {
  const char* scale = std::getenv("ASSAY_TEST_SCALE");
  return count * (scale ? std::stoll(scale) : 1);
}

struct Outcome {
  std::string bits_or_error;
  bool is_error = false;
  bool on_array_tier = false;
};

Outcome outcome_of(const Schedule& schedule, const RunOptions& options) {
  try {
    const Result result = run(schedule.text, schedule.inputs, options);
    return {fingerprint(result.outputs[0]), false, !result.used_plain_tier};
  } catch (const Error& error) {
    return {error.render(), true};
  }
}

Outcome compare_tiers(uint64_t seed, Flaw flaw) {
  Random random(seed);
  const DType dtype = random.pick<DType>({DType::F16, DType::F16, DType::F32, DType::BF16, DType::I32});
  const Schedule schedule = random_schedule(random, dtype, random.one_in(3), flaw);
  const Precision precision = random.one_in(6) ? Precision::F64 : Precision::Declared;
  Outcome both = outcome_of(schedule, {.precision = precision});
  const Outcome plain = outcome_of(schedule, {.precision = precision, .tiers = tir::Tiers::PlainOnly});
  INFO("seed ", seed, "\n", schedule.text);
  REQUIRE(both.bits_or_error == plain.bits_or_error);
  if (flaw == Flaw::None) REQUIRE_FALSE(both.is_error);
  return both;
}

}  // namespace

TEST_CASE("sound schedules give the same bits on both tiers, and most reach the array tier") {
  const int64_t count = scaled(600);
  int64_t on_array_tier = 0;
  for (int64_t seed = 0; seed < count; ++seed) on_array_tier += compare_tiers(seed, Flaw::None).on_array_tier;
  CHECK(on_array_tier > count * 7 / 10);
}

TEST_CASE("broken schedules give the same wrong bits or the same fault on both tiers") {
  for (const Flaw flaw : {Flaw::ShortLoop, Flaw::LostPredicate, Flaw::MisplacedInit, Flaw::EarlyWriteBack,
                          Flaw::ShiftedIndex, Flaw::SwappedVariable}) {
    const int64_t count = scaled(200);
    int64_t faults = 0;
    for (int64_t seed = 0; seed < count; ++seed)
      faults += compare_tiers(seed + 1'000'000 * static_cast<int64_t>(flaw), flaw).is_error;
    const bool only_changes_values = flaw == Flaw::MisplacedInit || flaw == Flaw::EarlyWriteBack;
    CHECK((faults > 0) != only_changes_values);
    CHECK(faults < count);
  }
}

TEST_CASE("every sound integer schedule computes the product") {
  for (int64_t seed = 0; seed < scaled(100); ++seed) {
    Random random(seed);
    const Schedule schedule = random_schedule(random, DType::I32, false, Flaw::None);
    const auto a = elements_of(schedule.inputs.at("A"));
    const auto b = elements_of(schedule.inputs.at("B"));
    std::vector<double> expected;
    for (int64_t i = 0; i < schedule.m * schedule.n; ++i) {
      uint32_t sum = 1;
      for (int64_t k = 0; k < schedule.k; ++k) {
        sum += static_cast<uint32_t>(a[i / schedule.n * schedule.k + k].integer *
                                     b[k * schedule.n + i % schedule.n].integer);
      }
      expected.push_back(static_cast<int32_t>(sum));
    }
    REQUIRE(numbers(run(schedule.text, schedule.inputs).outputs[0]) == expected);
  }
}

}  // namespace assay::test
