#include <set>

#include "io/npy.h"
#include "tests/support.h"

namespace assay::test {
namespace {

using Names = std::set<std::string>;

// A model in a scratch folder, and the latest cut of it.
class Bench {
 public:
  explicit Bench(const std::string& text, std::string options = "--seed 1") : options_(std::move(options)) {
    scratch.write("model", text);
  }

  // Checks that the cut's own run, its expected files and the whole model's run agree. Returns the cut's text.
  std::string cut(const std::string& bounds) {
    fs::remove_all(scratch / "cut");
    succeed(fmt::format("cut model {} {} -o cut", options_, bounds));
    succeed("run cut/model.* --inputs cut/inputs -o again");
    succeed(fmt::format("run model {} --dump '*' -o whole", options_));
    REQUIRE_FALSE(files("expected").empty());
    for (const std::string& name : files("expected")) {
      const std::string expected = read_text(scratch / "cut/expected" / (name + ".npy"));
      CHECK(expected == read_text(scratch / "again/outputs" / (name + ".npy")));
      if (is_named_in_whole) CHECK(expected == read_text(scratch / "whole/tensors" / (name + ".npy")));
    }
    return read_text(scratch / (fs::exists(scratch / "cut/model.py") ? "cut/model.py" : "cut/model.mil"));
  }

  std::string refusal(const std::string& bounds) const {
    const Scratch::Exit exit = scratch.assay(fmt::format("cut model {} {} -o refused", options_, bounds));
    CHECK(exit.status == 2);
    CHECK_FALSE(fs::exists(scratch / "refused"));
    return exit.output;
  }

  Names files(const std::string& folder) const {
    Names names;
    for (const auto& entry : fs::directory_iterator(scratch / "cut" / folder)) names.insert(entry.path().stem());
    return names;
  }

  Scratch scratch;
  bool is_named_in_whole = true;

 private:
  void succeed(const std::string& arguments) const {
    const Scratch::Exit exit = scratch.assay(arguments);
    REQUIRE_MESSAGE(exit.status == 0, exit.output);
  }

  std::string options_;
};

bool has(const std::string& text, const std::string& part) { return text.find(part) != std::string::npos; }

TEST_CASE("a MIL op is cut with its constants and its compressed weight") {
  Bench bench(example("first-mil/model.mil"));
  const std::string text = bench.cut("--at logits");
  CHECK(has(text, "constexpr_lut_to_dense("));
  CHECK_FALSE(has(text, "rsqrt"));
  CHECK(bench.files("inputs") == Names{"normed"});
  CHECK(bench.files("expected") == Names{"logits"});
}

TEST_CASE("a span holds what lies between its ends, and takes the rest as inputs") {
  Bench bench(example("first-mil/model.mil"));
  const std::string text = bench.cut("--from mean_square --at odds --at scale");
  CHECK(has(text, "rsqrt"));
  CHECK_FALSE(has(text, "reduce_mean"));
  CHECK(bench.files("inputs") == Names{"mean_square", "x"});
  CHECK(bench.files("expected") == Names{"odds", "scale"});
}

TEST_CASE("blobs move to a weight file that holds only the part's") {
  Bench bench(mil("tensor<fp16, [2, 5]> x", R"(
    tensor<fp16, [5]> bias = const()[val = tensor<fp16, [5]>(BLOBFILE(path = string("@model_path/a.bin"), offset = uint64(64)))];
    tensor<fp16, [2, 5]> shifted = add(x = x, y = bias);
    tensor<fp16, [1, 1, 8, 1]> table = const()[val = tensor<fp16, [1, 1, 8, 1]>(BLOBFILE(path = string("@model_path/a.bin"), offset = uint64(4096)))];
    tensor<fp16, [3, 5]> w = constexpr_lut_to_dense(lut = table,
        indices = tensor<uint3, [3, 5]>(BLOBFILE(path = string("@model_path/b.bin"), offset = uint64(8192))));
    tensor<fp16, [2, 3]> y = linear(x = shifted, weight = w);)",
                  "y"));
  CHECK_HAS(bench.cut("--at y"), "weights/weight.bin\"), offset = uint64(192)");
  CHECK(fs::file_size(bench.scratch / "cut/weights/weight.bin") == 192 + 64 + 6);
}

TEST_CASE("lost types and open sizes are written out") {
  Bench lost(R"(program(1.0) { func main(tensor x) {
    tensor half = const()[name = tensor("half"), val = tensor(0x1p-1)];
    tensor scaled = mul(x = x, y = half);
    tensor y = softmax(x = scaled, axis = tensor(-1));
  } -> (y); })",
             "--seed 1 --shape x=2x3:float16");
  const std::string text = lost.cut("--from x --at y");
  CHECK(has(text, "func main<ios17>(tensor<fp16, [2, 3]> x)"));
  CHECK(has(text,
            R"(tensor<fp16, []> half = const()[name = tensor<string, []>("half"), val = tensor<fp16, []>(0x1p-1)];)"));
  CHECK(has(text, "tensor<fp16, [2, 3]> y = softmax(x = scaled, axis = tensor<int32, []>(-1));"));
  CHECK_HAS(lost.cut("--from half --at scaled"), "tensor<fp16, []> half)");

  Bench open(mil("tensor<fp32, [?]> x", "tensor<fp32, [?]> y = exp(x = x);", "y"), "--seed 1 --shape x=7");
  CHECK_HAS(open.cut("--at y"), "tensor<fp32, [7]> y");
}

TEST_CASE("a loop is cut as a whole") {
  Bench bench(mil("tensor<fp32, [2]> x", R"(
    int32 start = const()[val = int32(-3)];
    tensor<fp32, [2]> step = exp(x = x);
    int32 n, tensor<fp32, [2]> sum = while_loop(loop_vars = (start, x))
      (int32 i, tensor<fp32, [2]> a) { bool go = cast(x = i, dtype = string("bool")); } -> (go)
      (int32 j, tensor<fp32, [2]> b) {
        int32 k = add(x = j, y = int32(1));
        tensor<fp32, [2]> c = add(x = b, y = step);
      } -> (k, c);)",
                  "sum"));
  bench.cut("--at sum");
  CHECK(bench.files("inputs") == Names{"step", "x"});
  CHECK_HAS(bench.refusal("--at c"), "inside a loop or a branch");
}

TEST_CASE("a cut keeps the sizes that are declared outside the module, and refuses planned memory") {
  std::string text = "n = TypeVar(\"n\")\nunused = TypeVar(\"unused\")\n" + example("first-relax/model.py");
  while (has(text, "n = T.int64()")) text = replaced(text, "n = T.int64()", "");
  const std::string cut = Bench(text, "--seed 1 --dim n=3").cut("--at projected");
  CHECK(has(cut, "n = TypeVar(\"n\")"));
  CHECK_FALSE(has(cut, "unused"));

  const Scratch scratch;
  scratch.write("model", replaced(text, "activated = R.nn.silu(projected)",
                                  "y = R.builtin.alloc_tensor(R.shape([n, 16]), \"float16\", 0)\n"
                                  "            cls.decode_matmul(x, codes, scales, y)\n            activated = y"));
  CHECK_HAS(scratch.assay("cut model --seed 1 --dim n=3 --at y -o cut").output, "before CallTIRRewrite");
}

TEST_CASE("a kernel is cut from its first call, at concrete sizes") {
  Bench bench(example("first-relax/model.py"), "--seed 1 --dim n=3");
  const std::string text = bench.cut("--at decode_matmul");
  CHECK(has(text, "def decode_matmul("));
  CHECK(has(text, "out_ty=R.Tensor((3, 16), \"float16\")"));
  CHECK(bench.files("expected") == Names{"projected"});
  CHECK_FALSE(has(bench.cut("--at activated"), "prim_func"));
}

TEST_CASE("called functions are copied in, and collectives between ranks are refused") {
  Bench whole(example("sharded-llama/model.py"), "--seed 1 --func whole");
  const std::string text = whole.cut("--at attended");
  CHECK(has(text, "def attention("));
  CHECK(has(text, "def rotate("));
  CHECK_FALSE(has(text, "feed_forward"));

  Bench sharded(example("sharded-llama/model.py"), "--seed 1 --func sharded --ranks 2 --dim heads=2");
  CHECK_HAS(sharded.refusal("--at mixed"), "it has a collective");
  sharded.is_named_in_whole = false;
  sharded.cut("--at rotate");
  CHECK(sharded.files("inputs") == Names{"parts_0"});
  sharded.cut("--at feed_forward");
  CHECK(sharded.files("expected") == Names{"result"});
  sharded.cut("--at own_logits");
  CHECK(read_text(sharded.scratch / "cut/expected/own_logits.npy") ==
        read_text(sharded.scratch / "whole/tensors/rank0/own_logits.npy"));
}

TEST_CASE("omitted constants, quoted sizes and branches survive a cut") {
  Bench bench(R"(
@R.function
def main(x: R.Tensor(("n", 2), "float32"), flag: R.Tensor((), "bool")):
    n = T.int64()
    c: R.Tensor((2,), "float32") = metadata["relax.expr.Constant"][0]
    y: R.Tensor(("n", 2), "float32") = R.add(x, c)
    if flag:
        z = R.reshape(y, R.shape([n * 2]))
    else:
        z = R.reshape(x, R.shape([n * 2]))
    return z
)",
              "--seed 1 --dim n=3");
  const std::string text = bench.cut("--from x --at z");
  CHECK(text.starts_with("from tvm.script import ir as I\nfrom tvm.script import relax as R\n\n"));
  CHECK(has(text, "= R.const(["));
  CHECK(has(text, "y: R.Tensor((3, 2), \"float32\")"));
  CHECK(has(text, "R.shape([3 * 2])"));
  CHECK(bench.files("inputs") == Names{"flag", "x"});
}

TEST_CASE("a cache is cut with the rows that it had, unless something outside the part changes it") {
  Bench bench(R"(
@R.function(pure=False)
def main(cache: R.Object, x: R.Tensor((1, 4), "float32")):
    old = R.call_packed("vm.builtin.attention_kv_cache_view", cache, R.shape([2, 4]), sinfo_args=R.Tensor((2, 4), "float32"))
    grown = R.call_packed("vm.builtin.attention_kv_cache_append", cache, x, sinfo_args=R.Object)
    rows = R.call_packed("vm.builtin.attention_kv_cache_view", grown, R.shape([3, 4]), sinfo_args=R.Tensor((3, 4), "float32"))
    same = R.call_packed("vm.builtin.attention_kv_cache_view", cache, R.shape([3, 4]), sinfo_args=R.Tensor((3, 4), "float32"))
    return (old, rows, same)
)",
              "--seed 1 --inputs given");
  bench.scratch.save("given/cache.npy", Random(1).tensor({DType::F32, {2, 4}}));
  CHECK_HAS(bench.cut("--from x --at rows"), "pure=False");
  CHECK(read_npy(map_file(bench.scratch / "cut/inputs/cache.npy")).shape() == Shape{2, 4});
  CHECK_HAS(bench.refusal("--at grown"), "holds no tensor");
  CHECK_HAS(bench.refusal("--at old --at same"), "cannot stand alone");
}

TEST_CASE("bounds that make no part are refused") {
  Bench bench(example("first-mil/model.mil"));
  CHECK_HAS(bench.refusal("--at nothing"), "no variable or kernel of main");
  CHECK_HAS(bench.refusal("--at x"), "is a parameter");
  CHECK_HAS(bench.refusal("--at scale --from nothing"), "which main does not have");
  CHECK_HAS(bench.refusal("--at scale --from logits"), "does not depend on it");
  bench.cut("--at scale");
  CHECK_HAS(bench.scratch.assay("cut model --seed 1 --at odds -o cut").output, "is not empty");
  CHECK(bench.files("expected") == Names{"scale"});
}

}  // namespace
}  // namespace assay::test
