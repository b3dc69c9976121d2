// TVMScript as people paste it, faults in kernels, caches and linking.
#include "golden/stubs.h"
#include "parsers/load.h"
#include "tests/support.h"

namespace assay::test {
namespace {

const std::string kDouble = R"(@I.ir_module
class Module:
    @T.prim_func
    def twice(a: T.handle, b: T.handle):
        n = T.int64()
        A = T.match_buffer(a, (n,))
        B = T.match_buffer(b, (n,))
        for i in range(n):
            with T.block("twice"):
                v = T.axis.spatial(n, i)
                B[v] = A[v] * T.float32(2)

    @R.function
    def main(x: R.Tensor(("n",), "float32")):
        n = T.int64()
        cls = Module
        with R.dataflow():
            y = R.call_tir(cls.twice, (x,), out_sinfo=R.Tensor((n,), "float32"))
            R.output(y)
        return y
)";

const Tensors kThree = {{"x", make(DType::F32, {3}, {1, 2, 3})}};

std::string unindented(std::string text) {
  while (text.find("\n ") != std::string::npos) text = replaced(text, "\n ", "\n");
  return text;
}

std::string kernel(const std::string& body) {
  return "@T.prim_func\ndef main(x: T.Buffer((3,)), y: T.Buffer((3,))):\n    t = T.alloc_buffer((4,))\n" + body + "\n";
}

const std::string kCache = R"(@R.function
def main(caches: R.Tuple(R.Object), x: R.Tensor((3,), "float32"), length: R.Shape(["n"])):
    c = R.call_packed("vm.builtin.attention_kv_cache_append", caches[0], x, sinfo_args=(R.Object,))
    return R.call_packed("vm.builtin.attention_kv_cache_view", c, R.shape([n]), sinfo_args=(R.Tensor((n,), "float32"),))
)";

}  // namespace

TEST_CASE("pasted TVMScript gives the result of the clean text") {
  for (const std::string& text :
       {kDouble, "It's a title\n" + kDouble + "Don't forget to (subscribe\n", replaced(kDouble, "\n", "\r\n"),
        replaced(kDouble, "    ", "\t"), replaced(kDouble, "\n", "\r"),
        replaced(kDouble, "def ", "\x1b[38;5;28;01mdef\x1b[39;00m "), "```python\n" + kDouble + "```\n",
        "  " + replaced(kDouble, "\n", "\n  "), replaced(kDouble, "(x,), ", "\n(x,),\n"),
        "Raw\n" + unindented(kDouble) + "Sign in\n"}) {
    CHECK(numbers(run(text, kThree).outputs[0]) == std::vector<double>{2, 4, 6});
  }
}

TEST_CASE("structure that the text does not force is an error") {
  CHECK_HAS(failure(unindented(kernel("    for i in range(3):\n        t[i] = x[i]\n    y[0] = t[0]"))),
            "the indentation is lost");
  CHECK_HAS(failure(kernel("    y[0] = x[0]\n--More--\n    y[1] = x[1]")),
            "model:5:1: error: this line interrupts a definition");
  CHECK_HAS(failure(kDouble.substr(0, kDouble.find("        return y"))), "does not end in a return");
  CHECK_HAS(failure(kernel("    y[0] = __import__('os').system('true')")), "assay cannot run");
}

TEST_CASE("a fault names the line, the buffer, the index and the loop variables") {
  CHECK(failure(kernel("    for i, j in T.grid(2, 2):\n        with T.block('copy'):\n            y[i * 2 + j] = x[i]"),
                kThree) ==
        "fault: model:6:13: error: store to y[3] is out of bounds: axis 0 has extent 3\n"
        "    y[i * 2 + j] = x[i]\n"
        "    ^^^^^^^^^^^^\n"
        "note: in block \"copy\" of main, where i = 1, j = 1\n");
  const auto fault_of = [](const std::string& body) {
    return failure(kernel("    for i in range(3):\n        " + body), kThree);
  };
  CHECK_HAS(fault_of("t[i] = x[i]\n    for i in range(3):\n        y[i] = t[i + 1]"),
            "load of t[3] finds an element that nothing wrote");
  CHECK_HAS(fault_of("y[i] = x[i - 1]"), "its value reaches the result y[0]");
  CHECK_HAS(fault_of("y[i // 2] = x[i]"), "nothing writes y[2]");
  CHECK_HAS(fault_of("y[i] = T.Cast('float32', 1 // (i - 1))"), "integer division by zero");
  CHECK_HAS(fault_of("y[i] = T.Cast('float32', T.shift_left(1, i * 16))"), "cannot shift int32 by 32 bits");
  CHECK_HAS(fault_of("if t[i] > 0:\n            y[i] = x[i]"), "its value decides a condition");
}

TEST_CASE("a bad load that reaches no result is no fault") {
  CHECK(
      numbers(run(kernel("    for i in range(3):\n        y[i] = T.Select(i > 0, x[i - 1], 9)"), kThree).outputs[0]) ==
      std::vector<double>{9, 1, 2});
  CHECK(numbers(run(kernel("    for i in range(4):\n        t[i] = x[i]\n    for i in range(3):\n        y[i] = t[i]"),
                    kThree)
                    .outputs[0]) == std::vector<double>{1, 2, 3});
}

TEST_CASE("synthetic indices are in range, and a fault that they cause is not the program's") {
  const std::string program =
      "@T.prim_func\ndef main(x: T.Buffer((3,)), ids: T.Buffer((50,), 'int32'), y: T.Buffer((50,))):\n"
      "    for i in range(50):\n        y[i] = x[ids[i]]\n";
  const std::vector<double> found = numbers(run(program, kThree, {.seed = 1}).outputs[0]);
  CHECK(std::set(found.begin(), found.end()) == std::set<double>{1, 2, 3});
  const std::string error = failure(replaced(program, "ids[i]", "ids[i] + 1"), kThree, {.seed = 1});
  CHECK(error.starts_with("bad input"));
  CHECK_HAS(error, "supply ids.npy");
}

TEST_CASE("sizes that nothing fixes are asked for") {
  CHECK_HAS(failure(kDouble, {}, {.seed = 1}), "add --dim n=SIZE");
  CHECK_HAS(failure(kDouble, kThree, {.dims = {"n=4"}}), "contradicts the inputs");
  CHECK_HAS(failure(kDouble, kThree, {.dims = {"m=4"}}), "--dim names `m`");
  CHECK_HAS(failure(kDouble, {}, {.dims = {"n=4"}}), "x.npy (float32[4])");
  CHECK_HAS(
      failure(replaced(kDouble, "def main", "def other") + "    @R.function\n    def more():\n        return ()\n"),
      "add --func NAME");
  CHECK_HAS(failure(replaced(kDouble, "out_sinfo=R.Tensor((n,)", "out_sinfo=R.Tensor((n + 1,)"), kThree),
            "`B` of twice is declared as float32[n]");
}

TEST_CASE("a KV cache lasts across the steps of a plan") {
  const Scratch scratch;
  const std::string program =
      replaced(kCache, "return R.call_packed", "rows = R.call_packed") + "    return (rows, caches)\n";
  scratch.save("more.npy", make(DType::F32, {3}, {4, 5, 6}));
  const std::string plan =
      R"({"steps": [{"name": "a", "args": {"length": [3]}}, {"args": {"caches": "$a.1", "x": "more.npy", "length": [6]}}]})";
  const Result result = run(program, kThree, {.plan = scratch.write("plan.json", plan)});
  CHECK(numbers(result.outputs[0]) == std::vector<double>{1, 2, 3});
  CHECK(numbers(result.outputs[1]) == std::vector<double>{1, 2, 3, 4, 5, 6});
  CHECK_HAS(failure(program, kThree, {.plan = scratch.write("plan.json", replaced(plan, "[6]", "[7]"))}),
            "the cache holds [6], but is viewed as [7]");
  CHECK_HAS(failure(program, kThree, {.plan = scratch.write("plan.json", replaced(plan, "$a.1", "$b"))}),
            "names no earlier step");
}

TEST_CASE("a KV cache is filled to the length that is asked for") {
  const std::vector<double> rows = numbers(run(kCache, kThree, {.dims = {"n=5"}, .seed = 1}).outputs[0]);
  CHECK(rows[0] != rows[1]);
  CHECK(std::vector(rows.begin() + 2, rows.end()) == std::vector<double>{1, 2, 3});
  CHECK_HAS(failure(kCache, kThree, {.dims = {"n=5"}}), "caches.0.npy (float32[2])");
  const Tensors with_history = {{"x", kThree.at("x")}, {"caches.0", make(DType::F32, {1}, {9})}};
  CHECK(numbers(run(kCache, with_history, {.dims = {"n=4"}}).outputs[0]) == std::vector<double>{9, 1, 2, 3});
}

TEST_CASE("the other KV cache builtins") {
  const std::string program = replaced(R"(@R.function
def main(x: R.Tensor((3,), "float32")):
    c = KV_create", x, R.shape([8]), R.prim_value(2))
    first = KV_view", c)
    KV_update", c, R.strided_slice(x, [0], [1], [3]))
    updated = KV_view", c)
    KV_window_override_with_sinks", c, x, R.prim_value(4), R.prim_value(1))
    wrapped = KV_view", c)
    KV_array_popn", (c,), R.prim_value(3))
    popped = KV_view", c)
    empty = KV_create", metadata["relax.expr.Constant"][0], R.shape([8]), R.prim_value(0))
    return (first, updated, wrapped, popped, KV_view", KV_append", empty, x)))
)",
                                       "KV_", "R.call_packed(\"vm.builtin.attention_kv_cache_");
  std::vector<std::vector<double>> views;
  for (const Tensor& output : run(program, kThree).outputs) views.push_back(numbers(output));
  CHECK(views == std::vector<std::vector<double>>{{1, 2}, {2, 3}, {2, 3, 1, 2}, {2}, {1, 2, 3}});
}

TEST_CASE("missing functions are listed, stubbed and linked") {
  const std::string program = R"(@R.function
def main(x: R.Tensor(("n",), "float32")):
    a = R.call_tir(cls.fused_add1_reshape, (x, x), out_sinfo=R.Tensor((1, n), "float32"))
    return R.call_dps_packed("vendor.mystery", (a,), out_sinfo=R.Tensor((1, n), "float32"))
)";
  const std::string error = failure(program, kThree);
  CHECK_HAS(error,
            "note: fused_add1_reshape(float32[n], float32[n]) -> float32[1, n]\nnote: vendor.mystery(float32[1, n]) -> "
            "float32[1, n]");
  const std::string stubs = stubs_for(parse_module({{"model", program}}));
  CHECK_HAS(stubs, "# REVIEW");
  CHECK_HAS(failure(program, kThree, {}, {stubs}), "calls 1 function that it does not define");
  CHECK(
      numbers(run(program, kThree, {}, {replaced(stubs, "        ...", "        return R.negative(x0)")}).outputs[0]) ==
      std::vector<double>{-2, -4, -6});
}

TEST_CASE("a kernel that works in place changes its operand, as in TVM") {
  const std::string program = R"(@T.prim_func
def bump(A: T.Buffer((3,))):
    A[1] = A[1] + T.float32(10)
@R.function
def main(x: R.Tensor((3,), "float32")):
    return (R.call_tir_inplace(cls.bump, (x,), inplace_indices=[0], out_sinfo=R.Tensor((3,), "float32")), x)
)";
  const Result result = run(program, kThree);
  CHECK(numbers(result.outputs[0]) == std::vector<double>{1, 12, 3});
  CHECK(numbers(result.outputs[1]) == std::vector<double>{1, 12, 3});
}

}  // namespace assay::test
