// `assay check`: precision, races and equivalence.
#include "golden/check/check.h"

#include "io/json.h"
#include "tests/support.h"

namespace assay::test {
namespace {

using checking::Report;

Report checked(const std::string& program, const Tensors& inputs = {}) {
  const Scratch scratch;
  for (const auto& [name, tensor] : inputs) scratch.save("in/" + name + ".npy", tensor);
  return checking::check_model(
      {.model = scratch.write("model", program), .inputs = inputs.empty() ? "" : scratch / "in"});
}

// The text of the report, or nothing if it has no finding.
std::string found(const Report& report) { return report.findings.empty() ? "" : report_text(report); }

std::string relax(const std::string& parameters, const std::vector<std::string>& lines) {
  std::string text = "@R.function\ndef main(" + parameters + "):\n";
  for (const std::string& line : lines) text += "    " + line + "\n";
  return text;
}

std::string kernel(const std::string& parameters, const std::vector<std::string>& lines) {
  return replaced(relax(parameters, lines), "@R.function", "@T.prim_func");
}

std::string on_halves(const std::vector<std::string>& lines, const std::vector<double>& x) {
  return found(checked(relax("x: R.Tensor((2, 2), 'float16')", lines), {{"x", make(DType::F16, {2, 2}, x)}}));
}

const std::string kBlocks = "for b in T.thread_binding(2, thread='blockIdx.x'):";
const std::string kThreads = "for t in T.thread_binding(4, thread='threadIdx.x'):";

std::string races(const std::vector<std::string>& lines, int results = 8) {
  return found(
      checked(kernel(fmt::format("x: T.Buffer((8,), 'float32'), y: T.Buffer(({},), 'float32')", results), lines),
              {{"x", make(DType::F32, {8}, {1, 2, 3, 4, 5, 6, 7, 8})}}));
}

Report compared(const std::vector<std::string>& dumps, const std::string& map = "", int ranks = 1) {
  const Scratch scratch;
  std::vector<fs::path> others;
  for (size_t i = 1; i < dumps.size(); ++i) others.push_back(scratch.write(fmt::format("pass{}", i), dumps[i]));
  return checking::check_against({.model = scratch.write("model", dumps[0]), .ranks = ranks}, others,
                                 map.empty() ? "" : scratch.write("map.json", map));
}

std::string summing(const std::string& loop, const std::string& index) {
  return kernel("a: T.handle, y: T.Buffer((1,), 'float16')",
                {"n = T.int32()", "x = T.match_buffer(a, (n,), 'float16')", "y[0] = T.float16(0)", loop,
                 "    y[0] = y[0] + x[" + index + "]"});
}

}  // namespace

TEST_CASE("check names the op that overflows, though the output is finite") {
  const std::string shown = on_halves({"s = R.multiply(x, x)", "y = R.divide(x, s)", "return y"}, {1, 2, 300, 4});
  CHECK_HAS(shown.c_str(), "model:3:");
  CHECK_HAS(shown.c_str(), "overflows float16: 90000 becomes inf");
  CHECK_HAS(shown.c_str(), "s[1, 0]");
  CHECK_HAS(shown.c_str(), "1 finding on the given inputs");
}

TEST_CASE("check tells a lost row from a tail, and a new NaN from an old one") {
  const std::vector<std::string> squaring = {"y = R.multiply(x, x)", "return y"};
  CHECK_HAS(on_halves(squaring, {1, 2, 0x1p-13, 0x1p-14}), "underflows float16");
  CHECK(on_halves(squaring, {1, 0x1p-13, 2, 0x1p-14}) == "");
  CHECK(on_halves(squaring, {1, INFINITY, NAN, 2}) == "");
  CHECK(on_halves({"y = R.nn.softmax(x, axis=0)", "return y"}, {0, 0, -30, -30}) == "");
  CHECK_HAS(on_halves({"y = R.sqrt(x)", "return y"}, {1, -1, 1, 1}), "makes a NaN");
  CHECK_HAS(on_halves({"y = R.log(x)", "return y"}, {1, 0, 1, 1}), "makes -inf from finite operands");
}

TEST_CASE("check finds casts that change a value") {
  const std::vector<std::string> narrowing = {"y = R.astype(x, 'int8')", "return y"};
  CHECK_HAS(on_halves(narrowing, {1, 200, 3, 4}), "200 becomes 127");
  CHECK(on_halves(narrowing, {1.5, -2.5, 127, -128}) == "");
  const Tensors positions = {{"x", make(DType::I32, {2}, {2048, 2049})}};
  CHECK_HAS(found(checked(relax("x: R.Tensor((2,), 'int32')", {"return R.astype(x, 'float16')"}), positions)),
            "2049 becomes 2048");
  CHECK_HAS(found(checked(kernel("x: T.Buffer((2,), 'int32'), y: T.Buffer((2,), 'float16')",
                                 {"for i in range(2):", "    y[i] = T.Cast('float16', x[i])"}),
                          positions)),
            "2049 becomes 2048");
}

TEST_CASE("check points at the expression in a kernel") {
  const std::string program = kernel("x: T.Buffer((2,), 'float16'), y: T.Buffer((2,), 'float32')",
                                     {"for i in range(2):", "    y[i] = T.Cast('float32', x[i] * x[i])"});
  const auto on = [&](double a, double b) { return found(checked(program, {{"x", make(DType::F16, {2}, {a, b})}})); };
  CHECK_HAS(on(1, 256), "model:4:34: overflow: this mul in main overflows float16: 65536 becomes inf");
  CHECK_HAS(on(0x1p-13, 0x1p-14), "model:4:34: underflow");
  CHECK(on(1, 0x1p-14) == "");
}

TEST_CASE("check ranks ops by their own rounding") {
  // 1 + 2^-12 rounds to 1, and doubling is exact.
  const Report report = checked(relax("x: R.Tensor((1,), 'float16'), d: R.Tensor((1,), 'float16')",
                                      {"a = R.add(x, d)", "b = R.add(a, a)", "return b"}),
                                {{"x", make(DType::F16, {1}, {1})}, {"d", make(DType::F16, {1}, {0x1p-12})}});
  REQUIRE(report.ops.size() == 1);
  CHECK(report.ops[0].name == "a");
  CHECK(report.ops[0].error * 4097 == doctest::Approx(1));
  CHECK(report.outputs.at(0).error * 4097 == doctest::Approx(1));
}

TEST_CASE("check tries large values and ties") {
  CHECK_HAS(found(checked(relax("x: R.Tensor((256,), 'float32')", {"return R.exp(x)"}))), "only with large inputs");
  const std::string strict =
      kernel("x: T.Buffer((64,), 'float32'), z: T.Buffer((64,), 'float32'), y: T.Buffer((64,), 'bool')",
             {"for i in range(64):", "    y[i] = x[i] < z[i]"});
  CHECK_HAS(found(compared({strict, replaced(strict, "<", "<=")})), "only with tied inputs");
}

TEST_CASE("check excuses an underflow that large inputs cause and no output feels") {
  // The largest of x is about 1.7 or about 110, so e is about 2^-17 or, below float16's least, 2^-29.
  const auto returning = [](const std::string& result) {
    return checked(mil("tensor<fp16, [256]> x",
                       "tensor<fp16, [256]> s = mul(x = x, y = x);\n"
                       "tensor<fp16, [1]> m = reduce_max(x = s, keep_dims = bool(true));\n"
                       "tensor<fp16, [1]> e = real_div(x = fp16(0x1p-15), y = m);\n"
                       "tensor<fp16, [1]> y = add(x = m, y = e);",
                       result));
  };
  const Report unfelt = returning("y");
  CHECK(found(unfelt) == "");
  CHECK_HAS(listed(unfelt.notes), "`e` underflows");
  CHECK_HAS(found(returning("e")), "underflows float16");
}

TEST_CASE("check reports a race with its element and both threads") {
  const std::string shown = races({kBlocks, "    " + kThreads, "        y[t] = x[b * 4 + t]"}, 4);
  CHECK_HAS(shown.c_str(), "race on y[0]");
  CHECK_HAS(shown.c_str(), "(blockIdx.x = 0, threadIdx.x = 0) writes it on line 5");
  CHECK_HAS(shown.c_str(), "(blockIdx.x = 1, threadIdx.x = 0) writes it on line 5");
  CHECK_HAS(races({"y[0] = T.float32(0)", kThreads, "    y[0] = y[0] + x[t]"}, 1), "(threadIdx.x = 1) reads it");
  CHECK_HAS(races({"for i in range(5):", "    y[i] = x[i]", kThreads, "    y[t] = y[t + 1]"}, 5), "race on y[1]");
}

TEST_CASE("check allows equal values, reductions and separate launches") {
  CHECK(races({kBlocks, "    " + kThreads, "        y[t] = x[t]"}, 4) == "");
  CHECK(races({kThreads, "    with T.block('sum'):", "        k = T.axis.reduce(4, t)",
               "        with T.init():", "            y[0] = T.float32(0)", "        y[0] = y[0] + x[k]"},
              1) == "");
  CHECK(races({"y[0] = T.float32(0)", kThreads, "    with T.block('sum'):", "        k = T.axis.reduce(4, t)",
               "        y[0] = y[0] + x[k]"},
              1) == "");
  CHECK(races({"s = T.alloc_buffer((4,), 'float32')", kThreads, "    s[t] = x[t]", kThreads, "    y[t] = s[3 - t]"},
              4) == "");
}

TEST_CASE("check assumes barriers for shared memory alone") {
  const auto staged = [](const std::string& scope, const std::string& index) {
    return races({"s = T.alloc_buffer((8,), 'float32', scope='" + scope + "')", kBlocks, "    " + kThreads,
                  "        s[" + replaced(index, "T", "t") + "] = x[b * 4 + t]", "    " + kThreads,
                  "        y[b * 4 + t] = s[" + replaced(index, "T", "(3 - t)") + "]"});
  };
  CHECK(staged("shared", "T") == "");
  CHECK_HAS(staged("shared", "T // 2"), "race on s[0]");
  CHECK_HAS(staged("global", "b * 4 + T"), "race on s[3]");
  const auto restarting = [](const std::string& value) {
    return races({"s = T.alloc_buffer((1,), 'float32', scope='shared')", kThreads, "    s[0] = T.float32(0)",
                  "    s[0] = " + value, "    y[t] = s[0]"},
                 4);
  };
  CHECK_HAS(restarting("s[0] + x[t]"), "race on s[0]");
  CHECK(restarting("x[0]") == "");
}

TEST_CASE("check names the first dump that changes the answer") {
  const std::string forwards = summing("for i in range(n):", "i");
  const std::string backwards = summing("for i in range(n):", "n - 1 - i");
  const std::string without_tail = summing("for i in range(n // 4 * 4):", "i");
  CHECK(found(compared({forwards, backwards})) == "");
  const Report report = compared({forwards, backwards, without_tail, without_tail});
  CHECK_HAS(found(report), "pass2 is the first to change the answer: y[0]");
  CHECK(report.equivalent.size() == 1);
  CHECK_HAS(found(compared({forwards, summing("for i in range(n + 1):", "i")})), "out of bounds");
}

TEST_CASE("check finds a pass that only narrows a type, or brings in a race") {
  const std::string parameters = "x: R.Tensor((64,), 'float32')";
  const std::string narrowed = relax(parameters, {"return R.astype(R.exp(R.astype(x, 'float16')), 'float32')"});
  const std::string tamed = relax(parameters, {"return R.exp(R.astype(x, 'float64'))"});
  CHECK_HAS(found(compared({tamed, narrowed})), "agrees in float64, but in declared precision");
  CHECK_HAS(found(compared({summing("for i in range(n):", "i"),
                            summing("for i in T.thread_binding(n, thread='threadIdx.x'):", "i")})),
            "race on y[0]");
}

TEST_CASE("check binds by the map, then by name, then by position") {
  const auto subtracting = [](const char* first, const char* second, const char* operands) {
    return relax(fmt::format("{}: R.Tensor((5,), 'float32'), {}: R.Tensor((5,), 'float32')", first, second),
                 {fmt::format("return R.subtract({})", operands)});
  };
  const std::string model = subtracting("a", "b", "a, b");
  CHECK(found(compared({model, subtracting("b", "a", "a, b"), subtracting("p", "q", "p, q")})) == "");
  CHECK_HAS(found(compared({model, subtracting("q", "p", "p, q")})), "changes the answer");
  CHECK(found(compared({model, subtracting("q", "p", "p, q")}, R"({"a": "p"})")) == "");
  CHECK_THROWS_AS(compared({model, model}, R"({"c": "a"})"), Error);
}

TEST_CASE("check compares a sharded dump with the whole") {
  const auto product = [](int inner, const std::string& result) {
    return relax(fmt::format("x: R.Tensor((3, {0}), 'float32'), w: R.Tensor(({0}, 5), 'float32')", inner),
                 {"y = R.matmul(x, w)", "return " + result});
  };
  CHECK(found(compared({product(8, "y"), product(4, "R.ccl.allreduce(y, 'sum')")}, "", 2)) == "");
  CHECK_HAS(found(compared({product(8, "y"), product(4, "R.ccl.allreduce(y, 'max')")}, "", 2)), "changes the answer");
  CHECK_HAS(found(compared({product(8, "y"), product(4, "y")}, "", 2)), "changes the answer");
}

TEST_CASE("check exits 1 on a finding, and prints JSON") {
  const Scratch scratch;
  scratch.write("good.py", relax("x: R.Tensor(('n',), 'float16')", {"return R.add(x, x)"}));
  scratch.write("bad.py", relax("x: R.Tensor((256,), 'float16')", {"y = R.exp(x)", "return y"}));
  const Scratch::Exit good = scratch.assay("check good.py");
  CHECK(good.status == 0);
  CHECK_HAS(good.output, "chose --dim n=37");
  const Scratch::Exit bad = scratch.assay("check bad.py --json");
  CHECK(bad.status == 1);
  const Json finding = Json::parse(bad.output)["findings"][0];
  CHECK(finding["kind"] == "overflow");
  CHECK(finding["name"] == "y");
  CHECK(finding["line"] == 3);
}

}  // namespace assay::test
