// Collectives, in one process and across several.
#include "io/json.h"
#include "tests/support.h"

namespace assay::test {
namespace {

// Rank r gets x = [r + 1, -(r + 1)] * 2^r.
RunOptions on_ranks(const Scratch& scratch, int ranks) {
  for (int rank = 0; rank < ranks; ++rank) {
    const double value = (rank + 1) << rank;
    scratch.save(fmt::format("in/rank{}/x.npy", rank), make(DType::F32, {2}, {value, -value}));
  }
  return {.inputs = scratch / "in", .ranks = ranks};
}

std::string returning(const std::string& expression) {
  return "@R.function\ndef main(x: R.Tensor((2,), 'float32')):\n    return " + expression + "\n";
}

std::string lowered(const std::string& name, const std::string& operands, int size) {
  return fmt::format("R.call_dps_packed('{}', ({},), out_sinfo=R.Tensor(({},), 'float32'))", name, operands, size);
}

const std::string kDisagreeing = R"(@R.function
def main(x: R.Tensor((2,), "float32")):
    if R.call_packed("runtime.disco.worker_rank"):
        y = OTHER
    else:
        y = R.ccl.allreduce(x)
    return y
)";

const std::string kSharded = "run model.py --func sharded --dim heads=2 --seed 1 --dump '*' ";
const std::string kMpirun =
    "timeout 60 mpirun --allow-run-as-root --oversubscribe --mca btl self,tcp --mca btl_tcp_if_include lo -n 2";

std::vector<std::string> names_in(const fs::path& folder) {
  std::vector<std::string> names;
  for (const auto& entry : fs::directory_iterator(folder)) names.push_back(entry.path().filename());
  return names;
}

}  // namespace

TEST_CASE("each collective gives its result") {
  const Scratch scratch;
  const auto result = [&](const std::string& expression, int ranks) {
    return numbers(run(returning(expression), {}, on_ranks(scratch, ranks)).outputs[0]);
  };
  const auto gathered = [&](const std::string& expression) {
    return result("R.ccl.allgather(" + expression + ", 2)", 2);
  };
  using Numbers = std::vector<double>;
  CHECK(result("R.ccl.allgather(x, num_workers=3)", 3) == Numbers{1, -1, 4, -4, 12, -12});
  CHECK(result(lowered("tvm.nccl.allgather", "x", 4), 2) == Numbers{1, -1, 4, -4});
  CHECK(result(lowered("runtime.disco.allgather", "x, True", 4), 2) == Numbers{1, -1, 4, -4});
  CHECK(result("R.ccl.allreduce(x)", 3) == Numbers{17, -17});
  CHECK(result("R.ccl.allreduce(x, op_type='prod')", 3) == Numbers{48, -48});
  CHECK(result("R.ccl.allreduce(x, op_type='min')", 3) == Numbers{1, -12});
  CHECK(result(lowered("runtime.disco.allreduce", "x, R.shape([3])", 2), 3) == Numbers{12, -1});
  CHECK(result(lowered("runtime.disco.allreduce", "x, R.shape([4]), True", 2), 2) == Numbers{2.5, -2.5});
  CHECK(gathered("R.ccl.broadcast_from_worker0(x)") == Numbers{1, -1, 1, -1});
  CHECK(gathered(lowered("runtime.disco.broadcast_from_worker0", "x", 2)) == Numbers{1, -1, 1, -1});
  CHECK(gathered("R.ccl.scatter_from_worker0(x, 2)") == Numbers{1, -1});
  CHECK(gathered(lowered("runtime.disco.scatter_from_worker0", "x", 1)) == Numbers{1, -1});
}

TEST_CASE("a wrong count of ranks, or ranks that disagree, is an error") {
  const Scratch scratch;
  CHECK_HAS(failure(returning(lowered("tvm.nccl.allgather", "x", 4)), {}, on_ranks(scratch, 3)), "add --ranks 2");
  CHECK_HAS(failure(returning("R.ccl.allgather(x, 4)"), {}, on_ranks(scratch, 1)), "add --ranks 4");
  CHECK_HAS(failure(replaced(kDisagreeing, "OTHER", "x"), {}, on_ranks(scratch, 2)), "but rank 1 has returned");
  CHECK_HAS(failure(replaced(kDisagreeing, "OTHER", "R.ccl.allreduce(x, 'max')"), {}, on_ranks(scratch, 2)),
            "the ranks disagree");
  CHECK(failure(replaced(kDisagreeing, "OTHER", "R.ccl.allreduce(R.negative(x))"), {}, on_ranks(scratch, 2)).empty());
}

TEST_CASE("the small Llama agrees with itself on 2 and 4 ranks") {
  Random random(5);
  const std::vector<std::tuple<std::string, Shape, int>> parameters = {
      // with the axis that is sharded
      {"x", {5, 32}, -1},    {"gain", {32}, -1},  {"qkv", {4, 24, 32}, 0}, {"output", {32, 32}, 1},
      {"gate", {64, 32}, 0}, {"up", {64, 32}, 0}, {"down", {32, 64}, 1},   {"words", {40, 32}, 0}};
  Tensors whole;
  for (const auto& [name, shape, axis] : parameters) {
    whole[name] =
        dense((Term(random.tensor({DType::F32, shape}), Precision::Declared) * (axis < 0 ? 1 : 0.15)).tensor());
  }
  const std::string model = example("sharded-llama/model.py");
  const std::vector<double> expected = numbers(run(model, whole, {.function = "whole"}).outputs[0]);
  for (const int ranks : {2, 4}) {
    Tensors shards;
    for (const auto& [name, shape, axis] : parameters) {
      for (int rank = 0; rank < ranks; ++rank) {
        shards[fmt::format("rank{}/{}", rank, name)] =
            axis < 0 ? whole[name] : whole[name].sliced(axis, rank * shape[axis] / ranks, shape[axis] / ranks);
      }
    }
    const std::vector<double> logits = numbers(run(model, shards, {.function = "sharded", .ranks = ranks}).outputs[0]);
    REQUIRE(logits.size() == 200);
    for (size_t i = 0; i < logits.size(); ++i) CHECK(std::fabs(logits[i] - expected[i]) < 1e-5);
  }
}

TEST_CASE("the last parameter before each collective differs by rank, unless the user says otherwise") {
  const Scratch scratch;
  scratch.write("model.py", example("sharded-llama/model.py"));
  CHECK_HAS(scratch.assay(kSharded + "--ranks 2 -o out").output, "differ by rank: output, down, words;");
  CHECK_HAS(scratch.assay(kSharded + "--ranks 2 -o out --per-rank 'q*' --per-rank up").output,
            "differ by rank: qkv, up;");
  CHECK(scratch.assay(kSharded + "--ranks 2 -o out --per-rank nothing").status == 2);
  REQUIRE(scratch.assay(kSharded + "--ranks 2 -o out --per-rank words").status == 0);
  CHECK(read_text(scratch / "out/tensors/rank0/mixed.npy") == read_text(scratch / "out/tensors/rank1/mixed.npy"));
  CHECK(read_text(scratch / "out/tensors/rank0/own_logits.npy") !=
        read_text(scratch / "out/tensors/rank1/own_logits.npy"));
}

TEST_CASE("--dump-taps dumps the taps and nothing else") {
  const Scratch scratch;
  scratch.write("model.py", replaced(returning("R.exp(tap)"), "    return",
                                     "    a = R.abs(x)\n    tap = " + lowered("tvm.save_and_copy_tensor", "a", 2) +
                                         "\n    return"));
  REQUIRE(scratch.assay("run model.py --seed 1 --dump-taps -o out").status == 0);
  CHECK(names_in(scratch / "out/tensors") == std::vector<std::string>{"tap.npy"});
}

TEST_SUITE("mpi" * doctest::skip()) {
  TEST_CASE("a rank in each process gives the bytes of all ranks in one") {
    const Scratch scratch;
    scratch.write("model.py", example("sharded-llama/model.py"));
    REQUIRE(scratch.assay(kSharded + "--ranks 2 -o one").status == 0);
    REQUIRE(scratch.assay(kSharded + "-o many", kMpirun).status == 0);
    CHECK(read_text(scratch / "many/manifest.json") == read_text(scratch / "one/manifest.json"));
    for (const Json& entry : Json(read_json(scratch / "one/manifest.json")["tensors"])) {
      CHECK(read_text(scratch / "many" / entry["file"].get<std::string>()) ==
            read_text(scratch / "one" / entry["file"].get<std::string>()));
    }
  }

  TEST_CASE("processes that disagree end with an error") {
    const Scratch scratch;
    scratch.write("model.py", replaced(kDisagreeing, "OTHER", "x"));
    const Scratch::Exit exit = scratch.assay("run model.py --seed 1 -o results/out", kMpirun);
    CHECK(exit.status == 3);
    CHECK_HAS(exit.output, "the ranks disagree");
    CHECK(names_in(scratch / "results").empty());
  }

  TEST_CASE("a process that is killed ends the others, and leaves no folder") {
    for (const char* victim : {"0", "1"}) {
      const Scratch scratch;
      scratch.write(
          "model.py",
          "@R.function\ndef main(w: R.Tensor((1000000, 500000), 'float16'), x: R.Tensor((500000,), 'float16')):\n"
          "    y = R.ccl.allreduce(x)\n    return R.matmul(w, y)\n");
      scratch.write("rank.sh",
                    "if [ $OMPI_COMM_WORLD_RANK = $VICTIM ]; then\n"
                    "  (until ls results/.assay-*/tensors/rank0/y.npy; do sleep 0.05; done; kill -9 $$) >/dev/null "
                    "2>&1 &\nfi\nexec \"$@\"\n");
      const int status =
          scratch
              .assay("run model.py --seed 1 --dump y -o results/out", kMpirun + " -x VICTIM=" + victim + " sh rank.sh")
              .status;
      CHECK(status != 0);
      CHECK(status != 124);  // the time-out's
      CHECK(names_in(scratch / "results").empty());
    }
  }
}

}  // namespace assay::test
