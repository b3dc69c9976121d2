// Relax as each release prints it: sizes, modules, metadata, closures, and the explicit memory of late stages.
#include "golden/info.h"
#include "parsers/load.h"
#include "tests/support.h"

namespace assay::test {
namespace {

using Numbers = std::vector<double>;

const Tensors kX = {{"x", make(DType::F32, {3}, {1, 2, 3})}};

Numbers result(const std::string& program, const Tensors& inputs = kX, const RunOptions& options = {}) {
  return numbers(run(program, inputs, options).outputs.at(0));
}

std::string function(const std::string& body) {
  return "@R.function\ndef main(x: R.Tensor((3,), \"float32\")):\n" + body + "\n";
}

// A module of the kernels `twice`, `add` and `fill_sizes`, and a `main` with this body.
std::string late(const std::string& body) {
  return R"py(@I.ir_module
class Module:
    @T.prim_func
    def twice(a: T.handle, b: T.handle):
        n = T.int64()
        A = T.match_buffer(a, (n,))
        B = T.match_buffer(b, (n,))
        for i in range(n):
            B[i] = A[i] * T.float32(2)

    @T.prim_func
    def add(A: T.Buffer((3,)), B: T.Buffer((3,))):
        for i in range(3):
            A[i] = A[i] + B[i]

    @T.prim_func
    def fill_sizes(H: T.Buffer((2,), "int64")):
        H[1] = H[0] * T.int64(4)

    @R.function
    def main(x: R.Tensor(("n",), "float32")):
        n = T.int64()
        cls = Module
)py" + body +
         "\n";
}

// The float32 tensor [10, 20, 30], as TVM saves it.
const std::string kRecord = "P6G0lvBAXt0AAAAAAAAAAAEAAAAAAAAAAQAAAAIgAQADAAAAAAAAAAwAAAAAAAAAAAAgQQAAoEEAAPBB";

}  // namespace

TEST_CASE("every way of declaring a size gives the same function") {
  const std::string program = R"py(OUTSIDE
@I.ir_module
class Module:
    @T.prim_func(s_tir=True)
    def twicePARAMETERS(A: T.Buffer((n,), "float32"), B: T.Buffer((n,), "float32")):
        INSIDE
        for i in range(n):
            B[i] = A[i] * T.float32(2)

    @R.function
    def mainPARAMETERS(
        x: R.Tensor((n,), dtype="float32"),
    ) -> R.Tensor(("n * 1",), dtype="float32"):
        INSIDE
        cls = Module
        y = R.call_tir(
            cls.twice, (x,), out_ty=R.Tensor((n,), dtype="float32")
        )
        return y
)py";
  const std::vector<std::array<std::string, 3>> ways = {
      {"", "", "n = T.int64()"},        {"", "", "n = T.int64(is_size_var=True)"},
      {"n = TypeVar(\"n\")", "", ""},   {"n = I.dynamic(\"n\", dtype=\"int32\")", "", ""},
      {"", "", "n = I.dynamic(\"n\")"}, {"from __future__ import annotations", "[n]", ""},
      {"", "[n: T.int32]", ""}};
  for (const auto& [outside, parameters, inside] : ways) {
    std::string text = replaced(program, "OUTSIDE", outside);
    while (text.find("INSIDE") != std::string::npos)
      text = replaced(replaced(text, "PARAMETERS", parameters), "INSIDE", inside);
    CAPTURE(text);
    CHECK(result(text) == Numbers{2, 4, 6});
  }
}

TEST_CASE("each module of a log keeps its own functions") {
  const std::string first = late("        return R.call_tir(cls.twice, (x,), R.Tensor((n,), \"float32\"))");
  const std::string log = first + "[12:00] After a pass:\n" + replaced(first, "T.float32(2)", "T.float32(3)");
  CHECK(result(log, kX, {.function = "main@1"}) == Numbers{2, 4, 6});
  CHECK(result(log, kX, {.function = "main@2"}) == Numbers{3, 6, 9});
  CHECK_HAS(failure(log, kX), "add --func main@N");
  CHECK_HAS(info_json(parse_module({{"log", log}})), "twice@2");
  CHECK(result(function("    return x") + function("    return R.negative(x)"), kX, {.function = "main@2"}) ==
        Numbers{-1, -2, -3});
}

TEST_CASE("printed metadata gives constants their values, in both forms") {
  const std::string older = R"({\"root\": 1, \"nodes\": [{\"type_key\": \"\"},
    {\"type_key\": \"Map\", \"keys\": [\"KEY\"], \"data\": [2]}, {\"type_key\": \"Array\", \"data\": [3]},
    {\"type_key\": \"relax.expr.Constant\", \"attrs\": {\"data\": \"0\"}}], \"b64ndarrays\": [\"RECORD\"]})";
  const std::string newer = R"({\"root_index\": 4, \"nodes\": [{\"type\": \"ffi.String\", \"data\": \"KEY\"},
    {\"type\": \"ffi.Tensor\", \"data\": \"RECORD\"}, {\"type\": \"relax.expr.Constant\", \"data\": {\"data\": 1}},
    {\"type\": \"ffi.Array\", \"data\": [2]}, {\"type\": \"ffi.Map\", \"data\": [0, 3]}]})";
  const auto dump = [](const std::string& json, const std::string& record, int index = 0) {
    return "metadata = tvm.ir.load_json(\"\"\"" +
           replaced(replaced(json, "KEY", "relax.expr.Constant"), "RECORD", record) + "\"\"\")\n" +
           function(fmt::format("    return R.add(x, metadata[\"relax.expr.Constant\"][{}])", index));
  };
  for (const std::string& json : {older, newer}) {
    CHECK(result(dump(json, kRecord)) == Numbers{11, 22, 33});
    CHECK_HAS(failure(dump(json, kRecord, 1), kX), "the metadata has no such tensor");
    CHECK_HAS(failure(dump(json, "#!?"), kX), "not base64");
    CHECK_HAS(failure(dump(json, kRecord.substr(0, 64)), kX), "model:1:");
    CHECK_HAS(failure(dump(json.substr(0, json.size() - 1), kRecord), kX), "cut short");
  }
}

TEST_CASE("an omitted constant takes the type that gives the declared result") {
  const std::string program =
      function("    y: R.Tensor((5,), \"float32\") = R.matmul(x, metadata[\"ir.GenericConst\"][0])\n    return y");
  CHECK(result(program, kX, {.seed = 1}).size() == 5);
  CHECK_HAS(failure(program, kX), "metadata.0.npy (float32[3, 5])");
}

TEST_CASE("nested functions see the variables and sizes around them, and may recur") {
  const std::string program = R"py(@R.function
def main(x: R.Tensor(("n",), "float32"), count: R.Tensor((), "int32")):
    n = T.int64()

    @R.function
    def power(y: R.Tensor(ndim=1, dtype="float32"), left: R.Tensor((), "int32")):
        R.func_attr({"Composite": "power"})
        if left:
            z = power(R.multiply(y, x), R.subtract(left, R.const(1, "int32")))
        else:
            z = R.reshape(y, R.shape([n, 1]))
        return z

    return power(x, count)
)py";
  Tensors inputs = kX;
  inputs["count"] = make(DType::I32, {}, {2});
  CHECK(result(program, inputs) == Numbers{1, 8, 27});
  inputs["count"] = make(DType::I32, {}, {-1});
  CHECK_HAS(failure(program, inputs), "past the limit of 1000");
}

TEST_CASE("a closure takes what it captured last") {
  const std::string lifted = "@R.function\ndef minus(a: R.Tensor, b: R.Tensor):\n    return R.subtract(a, b)\n";
  const std::string ten = "R.const([10, 10, 10], \"float32\")";
  CHECK(result(lifted + function("    f = R.make_closure(cls.minus, (x,))\n    return R.invoke_pure_closure(f, (" +
                                 ten + ",))")) == Numbers{9, 8, 7});
  CHECK(result(lifted + function("    f = R.call_packed(\"vm.builtin.make_closure\", cls.minus, x)\n"
                                 "    return R.call_builtin_with_ctx(\"vm.builtin.invoke_closure\", (f, " +
                                 ten + "))")) == Numbers{9, 8, 7});
  CHECK_HAS(failure(function("    return x(x)"), kX), "which is not a function");
}

TEST_CASE("a scalar variable stands in sizes, and an assertion is a fault") {
  CHECK(result(function("    k: T.int64 = R.inspect.tensor_shape_i(x, 0)\n"
                        "    return R.shape_to_tensor(R.shape([k * 2, 1]))")) == Numbers{6, 1});
  CHECK_HAS(failure(function("    R.assert_op(R.const(False), format=R.str(\"too big\"))\n    return x"), kX),
            "fault: model:3:5: error: an assertion fails: too big");
}

TEST_CASE("a meaning that changed is asked for only where it matters and the text does not tell") {
  const std::string rounding = function("    return R.round(x)");
  const Tensors ties = {{"x", make(DType::F32, {3}, {0.5, 1.5, -2.5})}};
  CHECK(result(rounding, {{"x", make(DType::F32, {3}, {0.4, 1.5, -3.5})}}) == Numbers{0, 2, -4});
  CHECK_HAS(failure(rounding, ties), "--assume round=away");
  CHECK(result(rounding, ties, {.assumptions = {"round=even"}}) == Numbers{0, 2, -2});
  CHECK(result("# from tvm.script import tir as T\n" + rounding, ties) == Numbers{1, 2, -3});
  CHECK(result("n = TypeVar(\"n\")\n" + rounding, ties) == Numbers{0, 2, -2});
  CHECK_HAS(failure(rounding, ties, {.assumptions = {"round=up"}}), "does not take \"round=up\"");

  const std::string norm = function(
      "    one = R.const([1.0], \"float32\")\n"
      "    return R.nn.batch_norm(R.reshape(x, R.shape([3, 1])), one, one, one, one, axis=1, epsilon=3.0)[0]");
  const Tensors spread = {{"x", make(DType::F32, {3}, {3, 3, 3})}};
  CHECK_HAS(failure(norm, spread), "--assume batch-norm=running");
  CHECK_HAS(failure(replaced(norm, "one, axis", "metadata[\"relax.expr.Constant\"][0], axis"), spread),
            "--assume batch-norm");
  CHECK(result(norm, spread, {.assumptions = {"batch-norm=running"}}) == Numbers{2, 2, 2});
  CHECK(result(norm, spread, {.assumptions = {"batch-norm=batch"}}) == Numbers{1, 1, 1});
  CHECK(result(replaced(norm, "axis=1", "axis=1, training=False"), spread) == Numbers{2, 2, 2});

  const Scratch scratch;
  scratch.write("model", norm);
  CHECK(scratch.assay("run model --seed 1 --assume batch-norm=batch -o golden").status == 0);
  CHECK(scratch.assay("verify golden").status == 0);
}

TEST_CASE("an op and its lowering are equivalent, though that rounds its constants") {
  const std::string lowered = R"py(@T.prim_func
def mean(A: T.Buffer((3,)), B: T.Buffer(())):
    B[()] = (A[0] + A[1] + A[2]) * T.float32(0.33333333333333331)
)py" + function("    return R.call_tir(cls.mean, (x,), R.Tensor((), \"float32\"))");
  const Scratch scratch;
  scratch.write("graph", function("    return R.mean(x)"));
  scratch.write("right", lowered);
  scratch.write("wrong", replaced(lowered, "0.33333333333333331", "0.33333"));
  CHECK(scratch.assay("check graph --against right --seed 1").status == 0);
  CHECK(scratch.assay("check graph --against wrong --seed 1").status == 1);
}

TEST_CASE("ops take the operands that older releases printed") {
  CHECK(result(function("    return R.nn.pad(x, R.const(7, \"float32\"), pad_width=[1, 0], pad_mode=\"constant\")")) ==
        Numbers{7, 1, 2, 3});
  CHECK(result(function("    return R.nn.pad(x, [0, 1], pad_value=7.0)")) == Numbers{1, 2, 3, 7});
  CHECK(result(function("    return R.strided_slice(x, axes=[0], begin=[1], end=[9], strides=None)")) == Numbers{2, 3});
  CHECK(result(function("    return R.hint_on_device(x, dev_type=1, dev_id=0)")) == Numbers{1, 2, 3});
  const std::string pool =
      function("    return R.nn.avg_pool2d(R.reshape(x, (1, 1, 1, 3)), [1, 2], [1, 2], [0, 0, 0, 1])");
  CHECK(result(pool) == Numbers{1.5, 3});
  CHECK(result(replaced(pool, "0, 1])", "0, 1], out_layout=\"NCHW\")")) == Numbers{1.5, 1.5});
}

TEST_CASE("a layout may keep runs of channels on an axis of their own") {
  const std::string program = R"py(@R.function
def main(x: R.Tensor((1, 4, 3, 3), "float32"), w: R.Tensor((6, 4, 2, 2), "float32")):
    a = R.layout_transform(x, index_map=T.index_map(lambda n, c, h, w: (n, c // 2, h, w, c % 2)))
    b = R.layout_transform(w, index_map=T.index_map(lambda o, i, h, w: (o // 3, i, h, w, o % 3)))
    y = R.nn.conv2d(a, b, data_layout="NCHW2c", kernel_layout="OIHW3o", out_layout="NHWC")
    return (R.permute_dims(y, axes=[0, 3, 1, 2]), R.nn.conv2d(x, w))
)py";
  const std::vector<Tensor> outputs = run(program, {}, {.seed = 1}).outputs;
  CHECK(fingerprint(outputs.at(0)) == fingerprint(outputs.at(1)));
  CHECK_HAS(failure(replaced(program, "OIHW3o", "OIHW4o"), {}, {.seed = 1}), "from the layout OIHW4o");
}

TEST_CASE("planned tensors share their storage") {
  const std::string program =
      late(R"py(        s = R.memory.alloc_storage(R.shape([24]), 0, R.str("global"), R.dtype("float32"))
        a = R.memory.alloc_tensor(s, 0, R.shape([n]), R.dtype("float32"))
        _: R.Tuple = cls.twice(x, a)
        b = R.memory.alloc_tensor(s, OFFSET, R.shape([n]), R.dtype("float32"))
        R.vm.call_tir_dyn(cls.twice, (x, b, R.shape([])))
        R.memory.kill_tensor(b)
        return a)py");
  CHECK(result(replaced(program, "OFFSET", "12")) == Numbers{2, 4, 6});
  CHECK(result(replaced(program, "OFFSET", "8")) == Numbers{2, 4, 2});
  CHECK(result(replaced(program, "OFFSET", "8"), kX, {.precision = Precision::F64}) == Numbers{2, 4, 2});
  CHECK_HAS(failure(replaced(replaced(program, "OFFSET", "8"), "(x, b,", "(a, b,"), kX),
            "shares memory with its argument 0");
  CHECK_HAS(failure(replaced(program, "OFFSET", "16"), kX), "does not fit in a storage of 24 bytes");
  CHECK_HAS(failure(replaced(replaced(program, "OFFSET", "12"), "(x, b,", "(b, a,"), kX), "memory that nothing wrote");
  CHECK(result(function("    return R.memory.view(x, R.shape([2]), R.dtype(\"int32\"), 4)")) ==
        Numbers{0x40000000, 0x40400000});
}

TEST_CASE("a write in place shows under every name of the tensor") {
  const std::string names = "        y = R.negative(x)\n        z = y\n        w = R.add(x, x)\n        ";
  for (const std::string call :
       {"cls.add(z, w)",
        "v = R.call_tir_inplace(cls.add, (z, w), out_ty=R.Tensor((3,), \"float32\"), inplace_indices=[0])",
        "v = R.call_inplace_packed(\"add\", z, w, inplace_indices=[0])"}) {
    CHECK(result(late(names + call + "\n        return y")) == Numbers{1, 2, 3});
  }
}

TEST_CASE("the shape heap carries sizes, and its checks are faults") {
  const std::string program =
      late(R"py(        heap = R.call_builtin_with_ctx("vm.builtin.alloc_shape_heap", (R.prim_value(2),))
        R.call_packed("vm.builtin.check_tensor_info", x, 1, R.dtype("float32"), R.str("x"), sinfo_args=(R.Tuple,))
        R.call_packed("vm.builtin.match_shape", x, heap, 1, 1, 0, R.str("x"), sinfo_args=(R.Tuple,))
        cls.fill_sizes(heap)
        s = R.vm.alloc_storage(R.call_packed("vm.builtin.make_shape", heap, 1, 1, 1), 0, R.dtype("uint8"))
        y = R.vm.alloc_tensor(s, 0, R.call_packed("vm.builtin.make_shape", heap, 1, 1, 0), R.dtype("float32"))
        z = R.call_packed("vm.builtin.reshape", y, R.call_packed("vm.builtin.make_shape", heap, 2, 1, 0, 0, 1))
        cls.twice(x, y)
        return z)py");
  CHECK(result(program) == Numbers{2, 4, 6});
  CHECK(result(program, {}, {.dims = {"n=5"}, .seed = 1}).size() == 5);
  CHECK_HAS(failure(replaced(program, "heap, 1, 1, 0, R.str", "heap, 1, 0, 7, R.str"), kX),
            "a size must be 7, but is 3");
  CHECK_HAS(failure(replaced(program, "x, 1, R.dtype", "x, 2, R.dtype"), kX), "is not the tensor that is expected");

  const Scratch scratch;
  scratch.write("model", program);
  CHECK(scratch.assay("run model --seed 1 --dim n=3 --dump '*' -o golden").status == 0);
  CHECK(fs::exists(scratch / "golden/tensors/y.npy"));
  CHECK(scratch.assay("diff golden golden").status == 0);
}

}  // namespace assay::test
