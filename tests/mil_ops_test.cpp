// Every MIL op. The cases of single ops come from tests/peers/make_mil_cases.py.
#include <set>

#include "golden/catalogue.h"
#include "io/json.h"
#include "ops/numeric/rounding.h"
#include "parsers/tvm/tir/intrinsics.h"
#include "tests/support.h"

namespace assay::test {
namespace {

using Numbers = std::vector<double>;

const std::string kLoop = mil("tensor<fp32, [3, 2]> x, int32 turns", R"(
  list<tensor<fp32, [2]>, ?> empty = make_list(init_length = int32(1), elem_shape = (int32(2)), dtype = string("fp32"));
  list<tensor<fp32, [2]>, ?> rows = list_scatter(ls = empty, indices = tensor<int32, [3]>([2, 1, 0]), value = x);
  int32 zero = const()[val = int32(0)];
  int32 n, list<tensor<fp32, [2]>, ?> done = while_loop(loop_vars = (zero, rows))
    (int32 i, list<tensor<fp32, [2]>, ?> unused) { bool more = less(x = i, y = turns); } -> (more)
    (int32 j, list<tensor<fp32, [2]>, ?> old) {
      tensor<fp32, [2]> row = list_read(ls = old, index = j);
      bool is_first = equal(x = j, y = zero);
      tensor<fp32, [2]> changed = cond(pred = is_first)
        () { tensor<fp32, [2]> a = mul(x = row, y = fp32(10)); } -> (a)
        () { tensor<fp32, [2]> b = sub(x = row, y = fp32(10)); } -> (b);
      list<tensor<fp32, [2]>, ?> new = list_write(ls = old, index = j, value = changed);
      int32 next = add(x = j, y = int32(1));
    } -> (next, new);
  int32 length = list_length(ls = done);
  tensor<fp32, [3, 2]> y = list_gather(ls = done, indices = tensor<int32, [3]>([0, 1, 2]));)",
                              "y, length");

const std::string kCounter = mil("state<tensor<fp16, [2]>> total, tensor<fp16, [2]> x", R"(
  tensor<fp16, [2]> before = read_state(input = total);
  tensor<fp16, [2]> sum = add(x = before, y = x);
  write_state(data = sum, input = total);
  tensor<fp16, [2]> after = read_state(input = total);)",
                                 "before, after");

const std::string kClassifier = mil("tensor<fp32, [1, 3]> x", R"(
  string label, dict<string, fp64> odds = classify(probabilities = x, classes = list<string, 3>(["cat", "ox", "hen"]));
  int64 code, dict<int64, fp64> same = classify(probabilities = x, classes = list<int64, 3>([7, 8000000000, 9]));)",
                                    "label, odds, code");

const std::string kDraws = mil("", R"(
  tensor<int32, [1]> many = const()[val = tensor<int32, [1]>([20000])];
  tensor<fp16, [20000]> even = random_uniform(shape = many, low = fp16(1), high = fp16(3));
  tensor<fp32, [20000]> bell = random_normal(shape = many, mean = fp32(1), stddev = fp32(2));
  tensor<fp32, [20000]> coin = random_bernoulli(shape = many, prob = fp32(0.2), seed = int32(5));
  tensor<fp32, [20000]> die = random_categorical(x = tensor<fp32, [3]>([1, 6, 3]), mode = string("probs"), size = int32(20000));)",
                               "even, bell, coin, die");

const Tensor kRows = make(DType::F32, {3, 2}, {1, 2, 3, 4, 5, 6});
Tensor integer(int value) { return make(DType::I32, {}, {static_cast<double>(value)}); }
Json cases() { return read_json(repository() / "tests/cases/mil_ops.json"); }

}  // namespace

TEST_CASE("MIL ops agree with coremltools, PyTorch and ONNX Runtime") {
  for (const Json& each : cases()) {
    const auto program = each["program"].get<std::string>();
    INFO(program);
    for (const Precision precision : {Precision::Declared, Precision::F64}) {
      const std::vector<Tensor> outputs = run(program, {}, {.precision = precision}).outputs;
      REQUIRE(outputs.size() == each["outputs"].size());
      for (size_t i = 0; i < outputs.size(); ++i) {
        const DType dtype = outputs[i].dtype();
        const double half_step = is_float(dtype) ? std::ldexp(0.5, -format_of(dtype).fraction_bits) : 0;
        const double allowed = each["outputs"][i]["allowed"].get<double>() + std::ldexp(half_step, -14);
        const auto is_close = [&](double ours, double theirs) {
          return std::fabs(ours - theirs) <= (is_float(dtype) ? allowed + half_step * std::fabs(theirs) : 0);
        };
        CHECK(std::ranges::equal(numbers(outputs[i]), each["outputs"][i]["values"].get<Numbers>(), is_close));
      }
    }
  }
}

TEST_CASE("every MIL op has a case, and docs/ops.md is up to date") {
  std::string programs = kLoop + kCounter + kClassifier + kDraws;
  for (const Json& each : cases()) programs += each["program"].get<std::string>();
  int count = 0;
  for (const OpFamily& family : op_families()) {
    for (const Op& op : family.ops) {
      for (const std::string& spelling : op.spellings) {
        if (!spelling.starts_with("mil ")) continue;
        CHECK_MESSAGE(programs.find(spelling.substr(3, spelling.find('(') - 2)) != std::string::npos, spelling);
        ++count;
      }
    }
  }
  CHECK(count == 168);
  CHECK_MESSAGE((read_text(repository() / "docs/ops.md") == op_catalogue() + tvm::intrinsic_catalogue()),
                "run build/assay ops >docs/ops.md");
}

TEST_CASE("loops, branches and lists") {
  const auto outputs = run(kLoop, {{"x", kRows}, {"turns", integer(2)}}).outputs;
  CHECK(numbers(outputs[0]) == Numbers{50, 60, -7, -6, 1, 2});
  CHECK(numbers(outputs[1]) == Numbers{3});
  const Tensors once = {{"x", kRows}, {"turns", integer(1)}};
  CHECK_HAS(failure(kLoop, {{"x", kRows}, {"turns", integer(4)}}), "index 3 is out of bounds: the list has 3 elements");
  CHECK_HAS(failure(replaced(kLoop, "[2, 1, 0]", "[2, 3, 0]"), once), "nothing wrote element 1 of the list");
  CHECK_HAS(failure(replaced(kLoop, "elem_shape", "dynamic_length = bool(false), elem_shape"), once), "out of bounds");
}

TEST_CASE("a state starts at zero or as supplied, and lasts through a plan") {
  const Scratch scratch;
  const Tensor x = make(DType::F16, {2}, {1, 2});
  scratch.save("reset.npy", make(DType::F16, {2}, {-5, -5}));
  const RunOptions options = {
      .plan = scratch.write("plan.json", R"({"steps": [{}, {}, {"args": {"total": "reset.npy"}}]})")};
  Numbers firsts;
  for (const Tensor& output : run(kCounter, {{"x", x}}, options).outputs) firsts.push_back(numbers(output)[0]);
  CHECK(firsts == Numbers{0, 1, 1, 2, -5, -4});
  CHECK(numbers(run(kCounter, {{"x", x}, {"total", x}}, options).outputs[3]) == Numbers{3, 6});
  CHECK_HAS(failure(kCounter, {{"x", x}, {"total", make(DType::F16, {1}, {0})}}), "`total` is declared as float16[2]");
}

TEST_CASE("a classifier gives its label and its probabilities") {
  const auto outputs = run(kClassifier, {{"x", make(DType::F32, {1, 3}, {0.25, 0.5, 0.25})}}).outputs;
  CHECK(numbers(outputs[0]) == Numbers{'o', 'x'});
  CHECK(numbers(outputs[1]) == Numbers{0.25, 0.5, 0.25});
  CHECK(numbers(outputs[2]) == Numbers{8e9});
}

TEST_CASE("random ops have their distributions, and follow the seed and the step") {
  const auto outputs = run(kDraws).outputs;
  const std::vector<Numbers> moments = {{2, 1.0 / 3}, {1, 4}, {0.2, 0.16}, {1.2, 0.36}};
  for (size_t i = 0; i < outputs.size(); ++i) {
    double sum = 0;
    double squares = 0;
    for (const double value : numbers(outputs[i])) sum += value, squares += std::pow(value - moments[i][0], 2);
    CHECK(std::fabs(sum / 20000 - moments[i][0]) < std::sqrt(moments[i][1]) / 30);
    CHECK(std::fabs(squares / 20000 / moments[i][1] - 1) < 0.05);
  }
  CHECK(std::ranges::max(numbers(outputs[0])) < 3);
  CHECK(fingerprint(run(kDraws).outputs[1]) == fingerprint(outputs[1]));
  const auto reseeded = run(kDraws, {}, {.seed = 1}).outputs;
  CHECK(fingerprint(reseeded[1]) != fingerprint(outputs[1]));
  CHECK(fingerprint(reseeded[2]) == fingerprint(outputs[2]));
  const Scratch scratch;
  const auto twice = run(kDraws, {}, {.plan = scratch.write("plan.json", R"({"steps": [{}, {}]})")}).outputs;
  CHECK(fingerprint(twice[2]) != fingerprint(twice[6]));
}

TEST_CASE("a product's constant may have another type, and exp2 takes integers") {
  const auto outputs = run(mil("tensor<fp32, [3, 2]> x", R"(
    tensor<fp32, [2]> left = matmul(x = tensor<fp16, [3]>([1, 0, 1000.5]), y = x);
    tensor<fp32, [3, 1]> right = linear(x = x, weight = tensor<int32, [1, 2]>([2, -1]), bias = tensor<int32, [1]>([7]));
    tensor<int32, [3]> powers = exp2(x = tensor<int32, [3]>([-1, 0, 30]));)",
                               "left, right, powers"),
                           {{"x", kRows}})
                           .outputs;
  CHECK(numbers(outputs[0]) == Numbers{5003.5, 6005});
  CHECK(numbers(outputs[1]) == Numbers{7, 9, 11});
  CHECK(numbers(outputs[2]) == Numbers{0, 1, 1 << 30});
}

TEST_CASE("an LSTM clips its cell state") {
  const auto outputs = run(mil("", R"(
    tensor<fp32, [1, 1]> two = const()[val = tensor<fp32, [1, 1]>([2])];
    tensor<fp32, [4, 1]> ones = const()[val = tensor<fp32, [4, 1]>([1, 1, 1, 1])];
    tensor<fp32, [1, 1, 1]> all, tensor<fp32, [1, 1]> h, tensor<fp32, [1, 1]> c = lstm(x = tensor<fp32, [1, 1, 1]>([1]),
      initial_h = two, initial_c = two, weight_ih = ones, weight_hh = ones, clip = fp32(5),
      recurrent_activation = string("linear"), cell_activation = string("relu"), activation = string("linear"));)",
                               "h, c"))
                           .outputs;
  CHECK(numbers(outputs[0]) == Numbers{15});  // every gate is 3, and 3 * 2 + 3 * 3 is clipped to 5
  CHECK(numbers(outputs[1]) == Numbers{5});
}

// The numbers of this case and the next are those that coremltools' tests expect of Core ML.
TEST_CASE("crop_resize pads outside the image, and mirrors a reversed box") {
  const auto outputs = run(mil("", R"(
    tensor<fp32, [16]> flat = range_1d(start = fp32(1), end = fp32(17), step = fp32(1));
    tensor<fp32, [1, 1, 4, 4]> x = reshape(x = flat, shape = tensor<int32, [4]>([1, 1, 4, 4]));
    tensor<fp32, [2, 1, 2, 2]> y = crop_resize(x = x, boxes = tensor<fp32, [2, 4]>([0.1, 0.3, 1.3, 1, 0.5, 1.8, 1, 0.3]),
      box_indices = tensor<int32, [2]>([0, 0]), target_height = int32(2), target_width = int32(2), pad_value = fp32(-1),
      normalized_coordinates = bool(true), sampling_mode = string("ALIGN_CORNERS"));)",
                               "y"))
                           .outputs;
  CHECK(std::ranges::equal(numbers(outputs[0]), Numbers{3.1, 5.2, -1, -1, -1, 7.9, -1, 13.9},
                           [](double a, double b) { return std::fabs(a - b) < 1e-5; }));
}

TEST_CASE("resize to the nearest element takes the one under each centre") {
  const auto outputs = run(mil("", R"(tensor<fp32, [1, 3, 2]> y = resize(x = tensor<fp32, [1, 2, 1]>([-6, 9]),
    shape = tensor<int32, [2]>([3, 2]), resized_dims = uint32(2), interpolation_mode = string("NEAREST_NEIGHBOR"));)",
                               "y"))
                           .outputs;
  CHECK(numbers(outputs[0]) == Numbers{-6, -6, 9, 9, 9, 9});
}

TEST_CASE("a synthetic mask has as many ones as there are values") {
  const auto blob = [](const std::string& type, int offset) {
    return fmt::format("{}(BLOBFILE(path = string(\"@model_path/w.bin\"), offset = uint64({})))", type, offset);
  };
  for (const std::string& mask : {blob("tensor<uint1, [37, 101]>", 64),
                                  blob("tensor<uint8, [468]>", 64) + ", shape = tensor<uint32, [2]>([37, 101])"}) {
    const std::string statement =
        fmt::format("tensor<fp16, [37, 101]> w = constexpr_sparse_to_dense(mask = {}, nonzero_data = {});", mask,
                    blob("tensor<fp16, [1234]>", 640));
    CHECK(std::ranges::count(numbers(run(mil("", statement, "w"), {}, {.seed = 3}).outputs[0]), 0) == 37 * 101 - 1234);
  }
  CHECK_HAS(failure(mil("", R"(tensor<fp16, [3]> w = constexpr_sparse_to_dense(mask = tensor<uint1, [3]>([1, 0, 1]),
    nonzero_data = tensor<fp16, [1]>([2]));)",
                        "w")),
            "the mask has 2 ones, but there are 1 values");
}

}  // namespace assay::test
