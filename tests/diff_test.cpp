// `assay diff` and `assay verify`, as a user runs them. bench/blame measures their rates on independent back ends.
#include "golden/canonical.h"
#include "io/json.h"
#include "io/npy.h"
#include "tests/support.h"

namespace assay::test {
namespace {

const std::string kModel = mil("tensor<fp16, [12, 40]> x, tensor<fp16, [40, 16]> w", R"(
    tensor<fp16, [12, 16]> product = matmul(x = x, y = w)[name = string("op_1")];
    tensor<fp16, [12, 16]> gate = sigmoid(x = product);
    tensor<fp16, [12, 16]> gated = mul(x = gate, y = product);
    tensor<fp16, [12, 16]> y = add(x = gated, y = fp16(1));)",
                               "y");

struct Golden {
  Scratch scratch;

  Golden() {
    scratch.write("model.mil", kModel);
    REQUIRE(scratch.assay("synth model.mil --seed 1 -o in").status == 0);
    REQUIRE(scratch.assay("run model.mil --inputs in --dump '*' -o golden").status == 0);
  }

  Tensor ours(const std::string& name) const {
    return read_npy(map_file(scratch / ("golden/tensors/" + name + ".npy")));
  }
  Json diff(const std::string& arguments) const {
    return Json::parse(scratch.assay("diff golden --json " + arguments).output);
  }

  // The verdict on a `product` whose element (row, column) is `change` of the right ones.
  Json with_product(
      const std::function<double(const std::vector<double>&, int64_t row, int64_t column)>& change) const {
    const std::vector<double> right = numbers(ours("product"));
    std::vector<double> changed;
    for (int64_t i = 0; i < 192; ++i) changed.push_back(change(right, i / 16, i % 16));
    scratch.save("changed/product.npy", make(DType::F16, {12, 16}, changed));
    return diff("changed")["tensors"][0];
  }

  void run_faulty(const std::string& dumps) const {
    scratch.write("faulty.mil", replaced(kModel, "sigmoid", "tanh"));
    REQUIRE(scratch.assay("run faulty.mil --inputs in -o other " + dumps).status == 0);
  }
};

std::vector<std::string> statuses(const Json& report) {
  std::vector<std::string> all;
  for (const Json& tensor : report["tensors"]) all.push_back(tensor["status"]);
  return all;
}

}  // namespace

TEST_CASE_FIXTURE(Golden, "the culprit is told from the ops that inherit its error") {
  run_faulty("--dump '*'");
  const Json report = diff("other");
  CHECK(report["verdict"] == "disagree");
  CHECK(report["culprit"] == "gate");
  CHECK(statuses(report) == std::vector<std::string>{"agrees", "faulty", "inherits", "inherits"});
  const Scratch::Exit exit = scratch.assay("diff golden other");
  CHECK(exit.status == 1);
  CHECK_HAS(exit.output, "model.mil:6:28: `gate` (sigmoid) is wrong");
  CHECK_HAS(exit.output, "(there, product = ");
  CHECK_HAS(scratch.assay("diff golden other --junit").output, "tests=\"4\" failures=\"1\"");
}

TEST_CASE_FIXTURE(Golden, "with few tensors, the span that holds the fault is named") {
  run_faulty("--dump product");
  CHECK(diff("other")["tensors"][1]["span"] == Json{"gate", "gated", "y"});
}

TEST_CASE_FIXTURE(Golden, "a wider run agrees, though not bit for bit") {
  REQUIRE(scratch.assay("run model.mil --inputs in --precision f64 --dump '*' -o wide").status == 0);
  CHECK(diff("wide")["verdict"] == "agree");
  CHECK(diff("wide --exact")["culprit"] == "product");
  CHECK(diff("wide --rtol 1e-2 --atol 1e-2")["verdict"] == "agree");
  CHECK(diff("wide --atol 1e-6")["verdict"] == "disagree");
  CHECK(diff("golden --exact")["verdict"] == "agree");
}

TEST_CASE_FIXTURE(Golden, "the kind of a fault is named") {
  using Values = const std::vector<double>&;
  const auto kind = [&](auto change) {
    return with_product([&](Values v, int64_t r, int64_t c) -> double { return change(v, r * 16 + c, c); })["kind"];
  };
  CHECK(kind([](Values v, int64_t i, int64_t) { return v[i % 12 * 16 + i / 12]; }) == "transposed");
  CHECK(kind([](Values v, int64_t i, int64_t c) { return c == 0 ? 0 : v[i - 1]; }) == "shifted");
  CHECK(kind([](Values v, int64_t i, int64_t c) { return c == 5 ? v[i] + 1 : v[i]; }) == "channel");
  CHECK(kind([](Values v, int64_t i, int64_t c) { return c > 12 ? v[i] + 1 : v[i]; }) == "tail");
  CHECK(kind([](Values v, int64_t i, int64_t) { return v[i] * 1.01; }) == "scaled");
  CHECK(kind([](Values v, int64_t i, int64_t) { return std::clamp(v[i], -1.0, 1.0); }) == "saturated");
  CHECK(kind([](Values v, int64_t i, int64_t) { return std::fabs(v[i]) < 0.25 ? 0 : v[i]; }) == "flushed");
  CHECK(kind([](Values v, int64_t i, int64_t) { return i == 77 ? std::nan("") : v[i]; }) == "nan");
}

TEST_CASE_FIXTURE(Golden, "tensors are matched by variable, by MIL's name and by a mapping, in any kind of file") {
  const Tensor gate = prepared(ours("gate"), DType::F32);
  scratch.write("mixed/their gate.bin", {gate.data<char>(), size_t{192} * 4});
  scratch.save("mixed/op_1.npy", ours("product"));
  scratch.save("mixed/stray.npy", ours("y"));
  write_safetensors(scratch / "mixed/more.safetensors", {{"gated", ours("gated")}});
  scratch.write("map.json", R"({"gate": "their gate"})");
  const Json report = diff("mixed --map map.json");
  CHECK(statuses(report) == std::vector<std::string>(3, "agrees"));
  CHECK(report["unmatched"] == Json{"stray"});
  CHECK(report["missing"] == Json{"y"});
  CHECK(diff("mixed/more.safetensors")["verdict"] == "agree");

  scratch.save("none/stray.npy", ours("y"));
  const Scratch::Exit exit = scratch.assay("diff golden none");
  CHECK(exit.status == 2);
  CHECK_HAS(exit.output, "nothing in none matches");
}

TEST_CASE_FIXTURE(Golden, "the Neural Engine's profile admits a coarse sigmoid") {
  std::vector<double> coarse = numbers(ours("gate"));
  for (double& value : coarse) value += 0.0034;
  scratch.save("ane/product.npy", ours("product"));
  scratch.save("ane/gate.npy", make(DType::F16, {12, 16}, coarse));
  CHECK(diff("ane")["culprit"] == "gate");
  CHECK(diff("ane --profile ane")["verdict"] == "agree");
}

TEST_CASE("integer arithmetic is exact") {
  const Scratch scratch;
  scratch.write("model.py", "@R.function\ndef main(x: R.Tensor((2,), 'int64')):\n    y = R.add(x, x)\n    return y\n");
  scratch.save("in/x.npy", make(DType::I64, {2}, {0x1p60, 3}));
  REQUIRE(scratch.assay("run model.py --inputs in -o golden").status == 0);
  for (const int64_t error : {0, 1}) {
    scratch.save("other/y.npy",
                 tensor_of({DType::I64, {2}}, {Scalar::of_integer((int64_t{1} << 61) + error), Scalar::of_integer(6)}));
    CHECK(scratch.assay("diff golden other").status == error);
    CHECK(scratch.assay("diff golden other --rtol 0.1").status == error);
  }
}

TEST_CASE("debug_chat's files are matched by kernel and order") {
  const Scratch scratch;
  scratch.write("model.py", replaced(example("first-relax/model.py"), "def main", "def prefill"));
  REQUIRE(scratch.assay("run model.py --seed 1 --dim n=3 --dump projected -o golden").status == 0);
  const Tensor projected = read_npy(map_file(scratch / "golden/tensors/projected.npy"));
  const Tensor unwritten = make(DType::F16, {3, 16}, std::vector<double>(48));
  fs::create_directories(scratch / "chat/prefill");
  write_npz(scratch / "chat/prefill/f0_decode_matmul.npz", {{"arg_0", unwritten}, {"arg_3", unwritten}});
  write_npz(scratch / "chat/prefill/logits.npz",
            {{"arr_0", read_npy(map_file(scratch / "golden/outputs/activated.npy"))}});
  CHECK_HAS(scratch.assay("diff golden chat").output, "`projected` (decode_matmul) is wrong");
  write_npz(scratch / "chat/prefill/f1_decode_matmul.npz", {{"arg_0", unwritten}, {"arg_3", projected}});
  CHECK_HAS(scratch.assay("diff golden chat").output, "agree: 2 of 2 tensors agree");
}

TEST_CASE("a span is replayed through a KV cache") {
  const Scratch scratch;
  const std::string model = R"(@R.function
def main(caches: R.Tuple(R.Object), x: R.Tensor((2, 300), "float16"), length: R.Shape(["n"])):
    rows = R.subtract(R.exp(x), R.const(1, "float16"))
    cache = R.call_packed("vm.builtin.attention_kv_cache_append", caches[0], rows)
    y = R.abs(R.call_packed("vm.builtin.attention_kv_cache_view", cache, R.shape([n, 300])))
    return y
)";
  scratch.write("model.py", model);
  scratch.write("faulty.py", replaced(model, "R.exp", "R.cos"));
  for (const std::string run : {"model.py -o golden", "model.py --precision f64 -o wide", "faulty.py -o faulty"}) {
    REQUIRE(scratch.assay("run --seed 1 --dim n=3 " + run).status == 0);
  }
  CHECK(scratch.assay("diff golden wide").status == 0);
  CHECK_HAS(scratch.assay("diff golden faulty").output, "exp, rows");
}

TEST_CASE_FIXTURE(Golden, "verify says what changed, wherever the folder has moved") {
  REQUIRE(scratch.assay("run model.mil --inputs in --dump '*' --hashes-only -o small").status == 0);
  CHECK(std::distance(fs::directory_iterator(scratch / "small"), {}) == 1);
  fs::create_directory(scratch / "moved");
  for (const std::string name : {"model.mil", "in", "golden", "small"})
    fs::rename(scratch / name, scratch / "moved" / name);
  CHECK(scratch.assay("verify moved/golden").status == 0);
  CHECK(scratch.assay("diff moved/small moved/golden").status == 0);

  scratch.write("moved/model.mil", replaced(kModel, "fp16(1)", "fp16(2)"));
  const Scratch::Exit exit = scratch.assay("verify moved/small");
  CHECK(exit.status == 1);
  CHECK(exit.output ==
        "moved/model.mil has changed\ntensor `y` has other values\noutput `y` has other values\nthe golden does not "
        "hold\n");
  CHECK(scratch.assay("diff moved/small moved/golden").status == 2);
}

TEST_CASE_FIXTURE(Golden, "a damaged golden never agrees") {
  fs::copy(scratch / "golden", scratch / "copy", fs::copy_options::recursive);
  scratch.save("copy/tensors/gate.npy", dense(ours("gated")));
  CHECK(scratch.assay("verify copy").status == 1);
  CHECK_HAS(scratch.assay("diff golden copy").output, "gate.npy is damaged");
  CHECK_HAS(scratch.assay("diff copy golden").output, "gate.npy is damaged");
}

TEST_CASE("a golden is replayed from its own recipes") {
  const Scratch scratch;
  scratch.write("model.mil", mil("tensor<fp16, [50]> x", "", "x"));
  REQUIRE(scratch.assay("run model.mil --seed 1 -o golden").status == 0);
  Json manifest = read_json(scratch / "golden/manifest.json");
  manifest["synthetic"][0].update({{"centre", 3}, {"spread", 0}});
  scratch.write("golden/manifest.json", manifest.dump());
  scratch.save("other/x.npy", make(DType::F16, {50}, std::vector<double>(50, 3)));
  CHECK(scratch.assay("diff golden other --exact").status == 0);
}

TEST_CASE("a golden folder of format version 1 still holds") {
  CHECK(Scratch().assay("verify " + (repository() / "tests/cases/version1/golden").string()).status == 0);
}

}  // namespace assay::test
