// Runs the cases that tests/reference/make_cases.py computed with NumPy and PyTorch, and
// make_relax_cases.py with TVM.
#include "io/json.h"
#include "ops/numeric/rounding.h"
#include "tests/support.h"

namespace assay::test {
namespace {

Tensor from_json(const Json& json) {
  const Tensor tensor = Tensor::allocate(
      {parse_dtype(json["dtype"].get<std::string>()).value_or(DType::Bool), json["shape"].get<Shape>()});
  const auto hex = json["bytes"].get<std::string>();
  for (size_t i = 0; i < hex.size(); i += 2) tensor.data<uint8_t>()[i / 2] = std::stoi(hex.substr(i, 2), nullptr, 16);
  return tensor;
}

std::vector<uint64_t> bits(const Tensor& tensor) {
  std::vector<uint64_t> all;
  for (const Scalar element : elements_of(tensor)) all.push_back(encode(tensor.dtype(), element));
  return all;
}

}  // namespace

TEST_CASE("ops and intrinsics give the bits of NumPy and PyTorch") {
  const Json cases = read_json(repository() / "tests/cases/ops.json");
  REQUIRE(cases.size() > 150);
  for (const Json& each : cases) {
    const auto program = each["program"].get<std::string>();
    INFO(program);
    Tensors inputs;
    for (const auto& input : each["inputs"].items()) inputs[input.key()] = from_json(input.value());
    for (const tir::Tiers tiers : {tir::Tiers::Both, tir::Tiers::PlainOnly}) {
      const std::vector<Tensor> outputs = run(program, inputs, {.tiers = tiers}).outputs;
      REQUIRE(outputs.size() == each["outputs"].size());
      for (size_t i = 0; i < outputs.size(); ++i) {
        const Tensor expected = from_json(each["outputs"][i]);
        REQUIRE(to_string(outputs[i].type()) == to_string(expected.type()));
        CHECK(bits(outputs[i]) == bits(expected));
      }
    }
  }
}

TEST_CASE("each Relax op agrees with TVM") {
  const Json cases = read_json(repository() / "tests/cases/relax_ops.json");
  REQUIRE(cases.size() > 170);
  for (const Json& each : cases) {
    const auto program = each["program"].get<std::string>();
    INFO(program);
    Tensors inputs;
    for (const auto& input : each["inputs"].items()) inputs[input.key()] = from_json(input.value());
    for (const Precision precision : {Precision::Declared, Precision::F64}) {
      const std::vector<Tensor> outputs =
          run(program, inputs, {.assumptions = {"round=even"}, .precision = precision}).outputs;
      REQUIRE(outputs.size() == each["outputs"].size());
      for (size_t i = 0; i < outputs.size(); ++i) {
        const Tensor expected = from_json(each["outputs"][i]);
        REQUIRE(to_string(outputs[i].type()) == to_string(expected.type()));
        const double tolerance = is_float(expected.dtype()) ? each["tolerance"].get<double>() : 0;
        CHECK(std::ranges::equal(numbers(outputs[i]), numbers(expected), [&](double ours, double theirs) {
          return std::isnan(theirs) ? std::isnan(ours)
                                    : std::fabs(ours - theirs) <= tolerance * (1 + std::fabs(theirs));
        }));
      }
    }
  }
}

}  // namespace assay::test
