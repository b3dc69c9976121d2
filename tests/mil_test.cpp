// MIL text as people paste it, its weights, and its errors.
#include "io/blob.h"
#include "io/json.h"
#include "tests/support.h"

namespace assay::test {
namespace {

const std::string kScale = R"(program(1.0)
[buildInfo = dict<tensor<string, []>, tensor<string, []>>({{"tool", "1"}})]
{
    func main<ios16>(tensor<fp16, [1, 4, 2]> x) {
        tensor<fp16, [1, 4, 1]> gain = const()[name = tensor<string, []>("gain"), val = tensor<fp16, [1, 4, 1]>(BLOBFILE(path = tensor<string, []>("@model_path/weights/weight.bin"), offset = tensor<uint64, []>(64)))];
        tensor<fp16, []> half = const()[val = tensor<fp16, []>(0x1p-1)];
        tensor<fp16, [1, 4, 2]> scaled = mul(x = x, y = gain);
        tensor<fp16, [1, 4, 2]> y = add(x = scaled, y = half);
    } -> (y);
})";

struct Scaling {
  Scratch scratch;
  Tensors inputs = {{"x", make(DType::F16, {1, 4, 2}, {1, 2, 3, 4, 5, 6, 7, 8})}};
  RunOptions options = {.weights = scratch / "weight.bin"};
  std::vector<double> expected = {1.5, 2.5, 6.5, 8.5, 15.5, 18.5, -6.5, -7.5};

  Scaling() { write_blobs(options.weights, {{64, make(DType::F16, {4}, {1, 2, 3, -1})}}); }
  std::vector<double> result(const std::string& text) const { return numbers(run(text, inputs, options).outputs[0]); }
};

// What an HTML renderer leaves.
std::string stripped(std::string text) {
  for (size_t at = 0; (at = text.find('<', at)) != std::string::npos;) text.erase(at, text.find('>', at) + 1 - at);
  return text;
}

}  // namespace

TEST_CASE_FIXTURE(Scaling, "a pasted program gives the result of the clean one") {
  const std::string page =
      "<html><pre>" + replaced(replaced(replaced(kScale, "<", "&lt;"), ">", "&gt;"), "\"", "&quot;") + "</pre>";
  for (const std::string& text :
       {kScale, "My program (draft)\n\n" + kScale + "\nSign in", replaced(kScale, "\n", " "),
        "\xEF\xBB\xBF" + replaced(kScale, "\n", "\r\n"), "```\n" + replaced(kScale, " ", "\xC2\xA0") + "\n```",
        "| 7 | " + Json({{"format_version", 1}, {"text", kScale}}).dump() + " | |", page, stripped(kScale)}) {
    CHECK(result(text) == expected);
  }
}

TEST_CASE_FIXTURE(Scaling, "a lost type that two shapes fit is an error, until one is given") {
  inputs["x"] = make(DType::F16, {4, 4}, std::vector<double>(16, 1));
  const std::string error = failure(stripped(kScale), inputs, options);
  CHECK_HAS(error, "does not give the type of `gain`");
  CHECK_HAS(error, "float16[4, 1], float16[1, 4]");
  options.shapes = {"gain=1x4:float16"};
  CHECK(result(stripped(kScale))[7] == -0.5);
}

TEST_CASE("lost input types are asked for by name") {
  CHECK_HAS(failure(stripped(kScale), {}, {.seed = 1}), "add --shape x=SIZES:DTYPE");
  CHECK(run(stripped(kScale), {}, {.shapes = {"x=1x4x2:fp16"}, .seed = 1}).outputs[0].shape() == Shape{1, 4, 2});
}

TEST_CASE_FIXTURE(Scaling, "wrong weights are named for what they are") {
  CHECK_HAS(failure(replaced(kScale, "[1, 4, 1]", "[1, 4, 2]"), inputs, options), "weights of another model");
  CHECK_HAS(failure(kScale, inputs), "add --weights PATH");
  CHECK_HAS(failure(replaced(kScale, "weights/weight.bin", "../../secret"), inputs), "lies outside");
  scratch.write("weight.bin", read_text(options.weights).substr(0, 130));
  CHECK_HAS(failure(kScale, inputs, options), "cut short");
  scratch.write("weight.bin", "version https://git-lfs.github.com/spec/v1\n");
  CHECK_HAS(failure(kScale, inputs, options), "Git LFS pointer");
}

TEST_CASE("packed palettes in a weight file feed a product") {
  for (const DType code_type : {DType::U3, DType::U4, DType::U6}) {
    Random random(1);
    const Scratch scratch;
    const int64_t entries = int64_t{1} << bits_of(code_type);
    const Tensor codes = random.tensor({code_type, {40, 100}});
    const Tensor tables = random.tensor({DType::F16, {5, 1, entries, 1}});
    write_blobs(scratch / "w.bin", {{64, codes}});
    std::vector<double> identity(10'000), expected;
    for (size_t i = 0; i < 100; ++i) identity[i * 101] = 1;
    const auto code = numbers(codes), table = numbers(tables);
    for (int64_t i = 0; i < 4000; ++i) expected.push_back(table[i / 800 * entries + static_cast<int64_t>(code[i])]);
    const std::string body = fmt::format(
        "tensor<fp16, [40, 100]> w = constexpr_lut_to_dense(lut = lut, indices = tensor<{}, [40, 100]>(BLOBFILE(path = "
        "string(\"w.bin\"), offset = uint64(64))));"
        "tensor<fp16, [40, 100]> y = matmul(x = w, y = x);",
        name_of(code_type));
    const Result result =
        run(mil(fmt::format("tensor<fp16, [100, 100]> x, tensor<fp16, [5, 1, {}, 1]> lut", entries), body, "w, y"),
            {{"x", make(DType::F16, {100, 100}, identity)}, {"lut", tables}}, {.weights = scratch / "w.bin"});
    CHECK(numbers(result.outputs[0]) == expected);
    CHECK(numbers(result.outputs[1]) == expected);
  }
}

TEST_CASE("errors have a file, a line and a caret") {
  const Tensors inputs = {{"x", make(DType::F16, {2}, {1, 2})}};
  const auto error_in = [&](const std::string& body) { return failure(mil("tensor<fp16, [2]> x", body, "y"), inputs); };
  CHECK(error_in("    tensor<fp16, [3]> y = abs(x = x);") ==
        "bad input: model:4:23: error: `y` is declared as float16[3], but is float16[2]\n"
        "    tensor<fp16, [3]> y = abs(x = x);\n"
        "                      ^^^^^^^^^^^^^^\n");
  CHECK_HAS(error_in("tensor<fp16, [2]> y = abs(x = z);"), "model:4:31: error: `z` is not defined");
  CHECK_HAS(error_in("tensor<fp16, [2]> y = frobnicate(x = x);"), "assay cannot run frobnicate");
  CHECK_HAS(error_in("tensor<fp16, [2]> y = abs(x = x, z = x);"), "abs has no operand `z`");
  CHECK_HAS(error_in("tensor<fp16, [2]> y = add(x = x, y = fp32(1));"), "float16 meets float32");
  CHECK_HAS(error_in("tensor<fp16, [2]> y = const()[val = tensor<fp16, [2]>([1])];"),
            "has 2 elements, but 1 are given");
  CHECK_HAS(error_in("tensor<fp16, [2]> y = abs(x = " + std::string(100'000, '(')), "nested past the limit");
  CHECK_HAS(failure(kScale.substr(0, 300)), "bad input: model:5:");
  CHECK_HAS(failure("\xFF\xFEp"), "UTF-16");
  CHECK_HAS(failure("hello"), "neither a MIL program nor TVMScript");
}

TEST_CASE("types are checked before anything runs") {
  const std::string body = "tensor<fp16, [1]> a = gather(x = x, indices = i);\ntensor<fp16, [SIZE]> y = abs(x = a);";
  const std::string parameters = "tensor<fp16, [2]> x, tensor<int32, [1]> i";
  const Tensors inputs = {{"x", make(DType::F16, {2}, {1, 2})}, {"i", make(DType::I32, {1}, {2})}};
  CHECK_HAS(failure(mil(parameters, replaced(body, "SIZE", "1"), "y"), inputs),
            "fault: model:4:19: error: index 2 is out of bounds");
  CHECK_HAS(failure(mil(parameters, replaced(body, "SIZE", "5"), "y"), inputs), "`y` is declared as float16[5]");
}

TEST_CASE("regions run as branches and loops") {
  const std::string body = R"(
    int32 n, fp32 power = while_loop(loop_vars = (count, fp32(1)))
      (int32 i, fp32 p) { bool more = cast(x = i, dtype = string("bool")); } -> (more)
      (int32 i, fp32 p) { int32 fewer = sub(x = i, y = int32(1)); fp32 next = mul(x = p, y = x); } -> (fewer, next);
    fp32 y = cond(pred = flag) () { fp32 a = add(x = power, y = x); } -> (a) () { fp32 b = identity(x = power); } -> (b);)";
  for (const double flag : {0, 1}) {
    const Tensors inputs = {{"count", make(DType::I32, {}, {4})},
                            {"x", make(DType::F32, {}, {3})},
                            {"flag", make(DType::Bool, {}, {flag})}};
    CHECK(numbers(run(mil("int32 count, fp32 x, bool flag", body, "y"), inputs).outputs[0])[0] == 81 + 3 * flag);
  }
}

TEST_CASE("f64 precision drops the roundings and keeps the declared values of literals") {
  const std::string program = mil("fp16 x", "fp16 y = add(x = x, y = fp16(0.1));", "y");
  const Tensors inputs = {{"x", make(DType::F16, {}, {2048})}};
  CHECK(numbers(run(program, inputs).outputs[0])[0] == 2048);
  CHECK(numbers(run(program, inputs, {.precision = Precision::F64}).outputs[0])[0] == 2048 + 1638.0 / 16384);
}

}  // namespace assay::test
