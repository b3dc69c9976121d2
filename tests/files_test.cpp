// Tensor files, synthesis, and the folders that the command line writes.
#include "golden/export.h"
#include "io/json.h"
#include "io/npy.h"
#include "tests/support.h"

namespace assay::test {
namespace {

const std::string kIdentity =
    "@R.function\ndef main(params: R.Tuple(R.Tensor((2,), 'float32'), R.Tensor((2,), 'bfloat16'), R.Tensor((2,), "
    "'float8_e4m3fn'))):\n    return params\n";

std::string npy(const std::string& header, const std::string& data) {
  return std::string("\x93NUMPY\x01\x00", 8) + static_cast<char>(header.size()) + '\0' + header + data;
}

Json outputs_in(const fs::path& folder) { return read_json(folder / "manifest.json")["outputs"]; }

}  // namespace

TEST_CASE(".npy files are read in any order and byte order") {
  const Scratch scratch;
  const auto read = [&](const std::string& bytes) {
    return numbers(read_npy(map_file(scratch.write("a.npy", bytes))));
  };
  CHECK(read(npy("{'descr': '>i2', 'fortran_order': True, 'shape': (2, 2), }", std::string("\0\1\0\2\0\3\1\0", 8))) ==
        std::vector<double>{1, 3, 2, 256});
  CHECK(read(npy("{'shape': (), 'descr': '|u1', 'fortran_order': False}", "\7")) == std::vector<double>{7});
  CHECK_THROWS_WITH(read(npy("{'descr': '<f4', 'fortran_order': False, 'shape': (9,), }", "1234")),
                    doctest::Contains("cut short"));
  CHECK_THROWS_WITH(read(npy("{'descr': '|O', 'fortran_order': False, 'shape': (1,), }", "12345678")),
                    doctest::Contains("not plain numbers"));
}

TEST_CASE("a wider float input is rounded, and an integer that would change is an error") {
  const std::string program = mil("fp16 x, int32 i", "", "x, i");
  CHECK(
      numbers(run(program, {{"x", make(DType::F64, {}, {2049.5})}, {"i", make(DType::I64, {}, {-5})}}).outputs[0])[0] ==
      2050);
  CHECK_HAS(failure(program, {{"x", make(DType::F16, {}, {1})}, {"i", make(DType::I64, {}, {3e9})}}),
            "values that int32 cannot hold");
}

TEST_CASE("archives that TVM, safetensors and NumPy wrote are read") {
  // tests/reference/make_archives.py wrote them. 1.00390625 is a tie in bfloat16, which only a tensor cache narrows.
  for (const std::string name :
       {"cache", "cache/tensor-cache.json", "weights.params", "weights.safetensors", "weights.npz"}) {
    INFO(name);
    const Result result = run(kIdentity, {}, {.weights = repository() / "tests/cases/archives" / name});
    CHECK(numbers(result.outputs[0]) == std::vector<double>{name.starts_with("cache") ? 1 : 1.00390625, -2});
    CHECK(numbers(result.outputs[1]) == std::vector<double>{0.5, 0x1p100});
    CHECK(numbers(result.outputs[2]) == std::vector<double>{448, -0.125});
  }
}

TEST_CASE("a run from the files of `assay synth` gives the bytes of the seeded run") {
  const Scratch scratch;
  scratch.write("llama.py", example("sharded-llama/model.py"));
  scratch.write("nibbles.py", example("first-relax/model.py"));
  scratch.write("narrow.py", kIdentity);
  scratch.write("palette.mil",
                replaced(example("first-mil/model.mil"), "[[0, 1, 2, 3], [3, 3, 0, 0], [2, 1, 2, 1]]",
                         "BLOBFILE(path = string(\"@model_path/weights/weight.bin\"), offset = uint64(64))"));
  for (const std::string model :
       {"llama.py --func sharded --ranks 2 --dim heads=2", "nibbles.py --dim n=3", "narrow.py", "palette.mil"}) {
    REQUIRE(scratch.assay("run " + model + " --seed 7 -o seeded").status == 0);
    for (const std::string& format : export_formats()) {
      INFO(model, " as ", format);
      fs::remove_all(scratch / "data");
      REQUIRE(scratch.assay(fmt::format("synth {} --seed 7 --format {} -o data", model, format)).status == 0);
      REQUIRE(scratch.assay("run " + model + " --inputs data --weights data -o read").status == 0);
      CHECK(outputs_in(scratch / "read") == outputs_in(scratch / "seeded"));
    }
  }
}

TEST_CASE("synthetic weights are scaled to their use, and follow the seed") {
  const std::string program = replaced(example("first-relax/model.py"), "return activated", "return projected");
  const auto outputs = [&](int64_t seed) {
    return numbers(run(program, {}, {.dims = {"n=200"}, .seed = seed}).outputs[0]);
  };
  double square = 0;
  for (const double value : outputs(1)) square += value * value / 3200;
  CHECK(square == doctest::Approx(1).epsilon(0.3));
  CHECK(outputs(1) == outputs(1));
  CHECK(outputs(1) != outputs(2));
}

TEST_CASE("any run of a synthetic tensor is that run of the whole") {
  for (const DType dtype : {DType::F16, DType::F32, DType::U6, DType::I32}) {
    const Tensor whole = synthesize(recipe_for({.name = "w", .type = {dtype, {}}}, 3, 0), {dtype, {5000}});
    const std::vector<double> all = numbers(whole);
    CHECK(numbers(whole.sliced(0, 1027, 2101)) == std::vector(all.begin() + 1027, all.begin() + 3128));
    CHECK(numbers((Term(whole.sliced(0, 7, 99), Precision::Declared) + 0).tensor()) ==
          std::vector(all.begin() + 7, all.begin() + 106));
  }
}

TEST_CASE("dumps are in program order, skip parameters, and change no output") {
  const Scratch scratch;
  scratch.write("model.mil", example("first-mil/model.mil"));
  REQUIRE(scratch.assay("run model.mil --seed 1 -o plain --threads 1").status == 0);
  REQUIRE(scratch.assay("run --dump '*' model.mil --seed 1 -o all").status == 0);
  std::vector<std::string> names;
  for (const Json& entry : Json(read_json(scratch / "all/manifest.json")["tensors"])) names.push_back(entry["name"]);
  CHECK(names == std::vector<std::string>{"squares", "mean_square", "scale", "normed", "weight", "logits", "odds"});
  CHECK(outputs_in(scratch / "all") == outputs_in(scratch / "plain"));
  CHECK(numbers(read_npy(map_file(scratch / "all/tensors/weight.npy"))) ==
        std::vector<double>{-1, -.25, .25, 1, 1, 1, -1, -1, .25, -.25, .25, -.25});
}

TEST_CASE("-o replaces an earlier result and nothing else") {
  const Scratch scratch;
  scratch.write("model.mil", example("first-mil/model.mil"));
  REQUIRE(scratch.assay("run model.mil --seed 1 --dump '*' -o out").status == 0);
  REQUIRE(scratch.assay("run model.mil --seed 2 -o out/").status == 0);
  CHECK_FALSE(fs::exists(scratch / "out/tensors"));
  const std::string manifest = read_text(scratch / "out/manifest.json");
  CHECK(scratch.assay("run model.mil -o out").status == 2);
  scratch.write("out/outputs/notes.txt", "mine");
  CHECK_HAS(scratch.assay("run model.mil --seed 3 -o out").output, "which assay did not write");
  CHECK(scratch.assay("run model.mil --seed 3 -o model.mil").status == 2);
  CHECK(read_text(scratch / "out/outputs/notes.txt") == "mine");
  CHECK(read_text(scratch / "out/manifest.json") == manifest);
}

TEST_CASE("names that differ only in case get distinct files, and NaNs one pattern") {
  const Scratch scratch;
  scratch.write("model.mil", mil("", "fp16 a = sqrt(x = fp16(-1)); fp16 A = abs(x = a);", "a, A"));
  REQUIRE(scratch.assay("run model.mil -o out").status == 0);
  CHECK(outputs_in(scratch / "out")[1]["file"] == "outputs/A~1.npy");
  CHECK(read_text(scratch / "out/outputs/a.npy") == read_text(scratch / "out/outputs/A~1.npy"));
}

TEST_CASE("info lists functions, missing names and unsupported ops") {
  const Scratch scratch;
  scratch.write("model.py", replaced(replaced(example("first-relax/model.py"), "R.nn.silu", "R.frobnicate"),
                                     "cls.decode_matmul", "cls.gone"));
  const Json info = Json::parse(scratch.assay("info model.py --json").output);
  CHECK(info["functions"][0]["kind"] == "relax");
  CHECK(info["functions"][1]["name"] == "decode_matmul");
  CHECK(info["missing"] == Json{"gone"});
  CHECK(info["unsupported"] == Json{"R.frobnicate"});
}

}  // namespace assay::test
