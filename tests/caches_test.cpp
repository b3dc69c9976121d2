// The paged KV cache and the RNN state, against plain loops.
#include <cmath>

#include "tests/support.h"

namespace assay::test {
namespace {

using Numbers = std::vector<double>;

constexpr int64_t kSize = 4;

// Two query heads share one KV head.
const std::string kModel = R"py(@I.ir_module
class Module:
    @T.prim_func
    def split(a: T.handle, b: T.handle, c: T.handle, d: T.handle, e: T.handle, apply: T.int32):
        n = T.int64()
        qkv = T.match_buffer(a, (n, 4, 4))
        at = T.match_buffer(b, (n,), "int32")
        q = T.match_buffer(c, (n, 2, 4))
        k = T.match_buffer(d, (n, 1, 4))
        v = T.match_buffer(e, (n, 1, 4))
        for i, j in T.grid(n, 4):
            q[i, 0, j] = qkv[i, 0, j]
            q[i, 1, j] = qkv[i, 1, j]
            k[i, 0, j] = qkv[i, 2, j] + T.Cast("float32", at[i] * j)
            v[i, 0, j] = qkv[i, 3, j]

    @R.function
    def create(capacity: R.Shape(["tokens"])):
        tokens = T.int64()
        return R.call_pure_packed(CREATE)

    @R.function
    def main(x: R.Tensor(("b", "s", 16), "float32"), cache: R.Object):
        b, s = T.int64(), T.int64()
        qkv = R.reshape(x, R.shape([b * s, 4, 4]))
        y = R.call_dps_packed("vm.builtin.attention_kv_cache_attention_with_fused_qkv",
                              (cache, R.prim_value(0), R.prim_value(T.float32(0.25)), qkv), R.Tensor((b * s, 2, 4), "float32"))
        return y
)py";

const std::string kConfig = "R.shape([4, tokens, 16, 16, 0]), R.shape([0, 1]), 2, 1, 4, ";
const std::string kOlder =
    "\"vm.builtin.paged_attention_kv_cache_create_reduced\", " + kConfig + "1, 1, 10000, R.const(0.0), cls.split";
const std::string kNewer = "\"vm.builtin.paged_attention_kv_cache_create\", " + kConfig +
                           "4, R.shape([0]), False, 1, 1, 10000, 0, R.const(0.0), 0, 0, (), (), (), (), (), (), (), "
                           "(), (), cls.split, 0, 0, 0";
const std::string kGeneric =
    "\"mlc.create_paged_kv_cache_generic\", R.str(\"mha\"), R.shape([4, tokens, 16, 16, 0]), R.shape([0, 1]), "
    "1, 2, 1, 4, 4, 0, 0, 1, 1, 100, R.str(\"{}\"), 0, 4, 0, R.dtype(\"float32\")";

// What a cache does to the head `head` of a token at `position`.
using Rotation = Numbers (*)(Numbers vector, int64_t head, double position);

Numbers as_the_kernel(Numbers vector, int64_t head, double position) {
  for (int64_t j = 0; j < kSize && head == 2; ++j) vector[j] += position * static_cast<double>(j);
  return vector;
}

Numbers in_halves(Numbers vector, int64_t /*head*/, double position) {
  for (int64_t j = 0; j < 2; ++j) {
    const double angle = position / (j == 0 ? 1 : 10);
    const double low = vector[j];
    vector[j] = low * std::cos(angle) - vector[j + 2] * std::sin(angle);
    vector[j + 2] = vector[j + 2] * std::cos(angle) + low * std::sin(angle);
  }
  return vector;
}

// The result for the last of one sequence's tokens.
Numbers attended(const std::vector<Numbers>& tokens, double scale, Rotation rotate) {
  const auto head_of = [&](size_t token, int64_t head) {
    const Numbers vector(tokens[token].begin() + head * kSize, tokens[token].begin() + (head + 1) * kSize);
    return head == 3 ? vector : rotate(vector, head, static_cast<double>(token));
  };
  Numbers result(2 * kSize);
  for (int64_t head = 0; head < 2; ++head) {
    double total = 0;
    for (size_t key = 0; key < tokens.size(); ++key) {
      double score = 0;
      for (int64_t j = 0; j < kSize; ++j) score += head_of(tokens.size() - 1, head)[j] * head_of(key, 2)[j];
      total += std::exp(score * scale);
      for (int64_t j = 0; j < kSize; ++j) result[head * kSize + j] += std::exp(score * scale) * head_of(key, 3)[j];
    }
    for (int64_t j = 0; j < kSize; ++j) result[head * kSize + j] /= total;
  }
  return result;
}

}  // namespace

TEST_CASE("a paged cache attends over each sequence's history, with the scale of its release") {
  const Scratch scratch;
  const fs::path plan = scratch.write("plan.json", R"({"steps": [
    {"name": "kv", "func": "create", "args": {"capacity": [64]}},
    {"args": {"x": "0.npy", "cache": "$kv"}},
    {"args": {"x": "1.npy", "cache": "$kv"}, "sequences": [1, 0], "lengths": [2, 1]},
    {"args": {"x": "2.npy", "cache": "$kv"}}]})");
  const std::vector<Shape> shapes = {{1, 3, 16}, {1, 3, 16}, {2, 1, 16}};
  const std::vector<std::vector<size_t>> owners = {{0, 0, 0}, {1, 1, 0}, {0, 1}};
  Random random(1);
  std::vector<Tensor> steps;
  for (const Shape& shape : shapes) {
    steps.push_back(random.tensor({DType::F32, shape}));
    scratch.save(fmt::format("{}.npy", steps.size() - 1), steps.back());
  }
  const std::vector<std::tuple<std::string, double, Rotation>> forms = {
      {kOlder, 0.125, as_the_kernel}, {kNewer, 0.25, as_the_kernel}, {kGeneric, 0.25, in_halves}};
  for (const auto& [create, scale, rotate] : forms) {
    const std::string model = replaced(kModel, "CREATE", create);
    const std::vector<Tensor> outputs = run(model, {}, {.plan = plan}).outputs;
    std::array<std::vector<Numbers>, 2> history;
    for (size_t step = 0; step < steps.size(); ++step) {
      const Numbers given = numbers(steps[step]);
      const Numbers ours = numbers(outputs.at(step));
      for (int64_t token = 0; token < std::ssize(owners[step]); ++token) {
        auto& tokens = history.at(owners[step][token]);
        tokens.emplace_back(given.begin() + token * 16, given.begin() + (token + 1) * 16);
        const Numbers expected = attended(tokens, scale, rotate);
        for (int64_t i = 0; i < 2 * kSize; ++i)
          CHECK(ours[token * 2 * kSize + i] == doctest::Approx(expected[i]).epsilon(1e-5));
      }
    }
    CHECK(fingerprint(run(model, {{"x", steps[0]}}).outputs.at(0)) == fingerprint(outputs[0]));
  }

  scratch.write("plan.json", replaced(read_text(plan), "[2, 1]", "[2, 2]"));
  CHECK_HAS(failure(replaced(kModel, "CREATE", kNewer), {}, {.plan = plan}),
            "this has 3 tokens, but the sequences of the step add 4");
  CHECK_HAS(failure(replaced(kModel, "CREATE", replaced(kOlder, "cls.split", "0")), {{"x", steps[0]}}),
            "lacks the kernel that rotates");
  CHECK_HAS(failure(replaced(kModel, "CREATE", "\"vm.builtin.null_value\""), {{"x", steps[0]}}),
            "the function that creates it must be in the dump");
}

TEST_CASE("latent attention over a cache and over new tokens merges into attention over both") {
  const std::string model = R"py(@R.function
def main(first: R.Tensor((2, 4), "float32"), kv: R.Tensor((2, 1, 4), "float32"), q: R.Tensor((2, 2, 4), "float32")):
    c = R.call_pure_packed(CREATE)
    R.call_packed("vm.builtin.kv_state_add_sequence", c, 7)
    R.call_packed("vm.builtin.kv_state_begin_forward", c, R.shape([7]), R.shape([2]))
    R.call_packed("vm.builtin.attention_kv_cache_append_mla_kv", c, 0, first)
    R.call_packed("vm.builtin.kv_state_end_forward", c)
    R.call_packed("vm.builtin.kv_state_fork_sequence", c, 7, 8, 1)
    R.call_packed("vm.builtin.kv_state_begin_forward", c, R.shape([8]), R.shape([2]))
    a = R.call_dps_packed("vm.builtin.attention_kv_cache_self_attention", (c, 0, 0.5, q, kv, kv),
                          [R.Tensor((2, 2, 4), "float32"), R.Tensor((2, 2), "float32")])
    b = R.builtin.alloc_tensor(R.shape([2, 2, 4]), R.dtype("float32"), 0)
    sums = R.builtin.alloc_tensor(R.shape([2, 2]), R.dtype("float32"), 0)
    R.call_packed("vm.builtin.attention_kv_cache_cross_attention", c, 0, 0.5, q, b, sums)
    return R.call_packed("vm.builtin.attention_kv_cache_merge_attn_output_inplace", c, a[0], a[1], b, sums)[0]
)py";
  Random random(2);
  const Tensors inputs = {{"first", random.tensor({DType::F32, {2, 4}})},
                          {"kv", random.tensor({DType::F32, {2, 1, 4}})},
                          {"q", random.tensor({DType::F32, {2, 2, 4}})}};
  const Numbers ours =
      numbers(run(replaced(model, "CREATE", replaced(kGeneric, "tokens", "64")), inputs).outputs.at(0));
  std::vector<Numbers> tokens;
  for (const auto& [name, row] : std::vector<std::pair<std::string, int64_t>>{{"first", 0}, {"kv", 0}, {"kv", 1}}) {
    Numbers& token = tokens.emplace_back(numbers(inputs.at("q").sliced(0, row, 1)));
    const Numbers latent = numbers(inputs.at(name).sliced(0, row, 1));
    for (int copy = 0; copy < 2; ++copy) token.insert(token.end(), latent.begin(), latent.end());
    const Numbers expected = attended(tokens, 0.5, [](Numbers same, int64_t, double) { return same; });
    for (int64_t i = 0; i < 2 * kSize && name == "kv"; ++i)
      CHECK(ours[row * 2 * kSize + i] == doctest::Approx(expected[i]).epsilon(1e-5));
  }
}

TEST_CASE("an RNN state that is set shows in the next step") {
  const std::string model = R"py(@R.function
def create():
    return R.call_packed("vm.builtin.rnn_state_create", 1, 4, 2, (), (), (R.const([10, 20], "float32"),))

@R.function
def main(x: R.Tensor(("b", 1, 2), "float32"), state: R.Object):
    b = T.int64()
    old = R.call_dps_packed("vm.builtin.rnn_state_get", (state, 0, 0), R.Tensor((b, 2), "float32"))
    state = R.call_packed("vm.builtin.rnn_state_set", state, 0, 0, R.add(old, R.reshape(x, R.shape([b, 2]))))
    return R.call_dps_packed("vm.builtin.rnn_state_get", (state, 0, 0), R.Tensor((b, 2), "float32"))
)py";
  const Scratch scratch;
  scratch.save("one.npy", make(DType::F32, {1, 1, 2}, {1, 2}));
  scratch.save("two.npy", make(DType::F32, {2, 1, 2}, {1, 1, 5, 5}));
  const fs::path plan = scratch.write("plan.json", R"({"steps": [{"name": "s", "func": "create"},
    {"args": {"x": "one.npy", "state": "$s"}}, {"args": {"x": "two.npy", "state": "$s"}},
    {"args": {"x": "one.npy", "state": "$s"}, "sequences": [1]}]})");
  const std::vector<Tensor> outputs = run(model, {}, {.plan = plan}).outputs;
  CHECK(numbers(outputs.at(0)) == Numbers{10, 20});
  CHECK(numbers(outputs.at(1)) == Numbers{11, 22, 10, 20});
  CHECK(numbers(outputs.at(2)) == Numbers{15, 25});
}

}  // namespace assay::test
