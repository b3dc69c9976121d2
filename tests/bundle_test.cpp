// The forms of a Core ML model. tests/peers/make_mil_cases.py saved the packages in tests/cases with coremltools.
#include "io/blob.h"
#include "io/json.h"
#include "io/npy.h"
#include "parsers/load.h"
#include "tests/support.h"

namespace assay::test {
namespace {

using Numbers = std::vector<double>;

const std::string kSpecification = "/Data/com.apple.CoreML/model.mlmodel";

struct Bundles {
  Scratch scratch;

  Bundles() {
    for (const char* name : {"pipeline.mlpackage", "functions.mlpackage"})
      fs::copy(repository() / "tests/cases" / name, scratch / name, fs::copy_options::recursive);
    scratch.save("in/x.npy", make(DType::F32, {2, 3}, {1, 0, 0, 0, 1, 0}));
  }

  Numbers result(const std::string& arguments) const {
    const auto [status, output] = scratch.assay("run --inputs in -o out " + arguments);
    REQUIRE_MESSAGE(status == 0, output);
    const Json last = read_json(scratch / "out/manifest.json")["outputs"].back();
    return numbers(read_npy(map_file(scratch / "out" / last["file"].get<std::string>())));
  }

  std::string refusal(const std::string& model) const {
    const auto [status, output] = scratch.assay("info " + model);
    CHECK(status == 2);
    return output;
  }

  // A compiled model that scales its input by the one number in its weight file.
  void compile(const std::string& folder, const std::string& input, const std::string& output, DType dtype,
               double gain) const {
    const std::string type = fmt::format("tensor<{}, [2, 3]>", name_of(dtype));
    const std::string statement = fmt::format(
        "{} {} = mul(x = {}, y = {}(BLOBFILE(path = string(\"@model_path/weight.bin\"), offset = uint64(64))));", type,
        output, input, name_of(dtype));
    scratch.write(folder + "/model.mil", mil(type + " " + input, statement, output));
    write_blobs(scratch / folder / "weight.bin", {{64, make(dtype, {}, {gain})}});
  }
};

}  // namespace

// The first weight is 0 to 11 in 4 rows, and the second is -5 to 6 in 3.
TEST_CASE_FIXTURE(Bundles, "a package runs by its folder, its specification or its text") {
  const Numbers narrow = {0, 3, 6, 9, 1, 4, 7, 10};
  CHECK(result("functions.mlpackage --func narrow") == narrow);
  CHECK(result("functions.mlpackage" + kSpecification + " --func narrow") == narrow);
  CHECK(result("functions.mlpackage/").size() == 16);  // its default function
  scratch.write("model.mil", scratch.assay("text functions.mlpackage").output);
  CHECK(result("model.mil --func narrow --weights functions.mlpackage") == narrow);
  CHECK(result("pipeline.mlpackage") == Numbers{-48, 24, 96, -62, 26, 114});

  CHECK(scratch.assay("verify out").status == 0);
  fs::copy_file(scratch / ("functions.mlpackage" + kSpecification), scratch / ("pipeline.mlpackage" + kSpecification),
                fs::copy_options::overwrite_existing);
  CHECK_HAS(scratch.assay("verify out").output, "model.mlmodel");
}

TEST_CASE_FIXTURE(Bundles, "a compiled model or pipeline runs by its folder") {
  compile("one.mlmodelc", "x", "y", DType::F32, 2);
  CHECK(result("one.mlmodelc") == Numbers{2, 0, 0, 0, 2, 0});
  compile("two.mlmodelc/model0", "x", "y", DType::F32, 2);
  compile("two.mlmodelc/model1", "y", "z", DType::F16, 5);
  CHECK(result("two.mlmodelc") == Numbers{10, 0, 0, 0, 10, 0});
  CHECK_HAS(scratch.assay("cut two.mlmodelc --inputs in --at z -o part").output, "pipeline");
  scratch.write("two.mlmodelc/metadata.json", R"([{"outputSchema": [{"name": "y"}]}])");
  CHECK(result("two.mlmodelc") == Numbers{2, 0, 0, 0, 2, 0});
}

TEST_CASE_FIXTURE(Bundles, "what is not an ML program is named") {
  scratch.write("old.mlmodel", std::string("\x08\x04\x12\x00\xa2\x1f\x00", 7));
  CHECK_HAS(refusal("old.mlmodel"), "is a neural network, not an ML program");
  scratch.write("old.mlmodelc/model.espresso.net", "{}");
  CHECK_HAS(refusal("old.mlmodelc"), "convert_to=\"mlprogram\"");
  CHECK_HAS(refusal("in"), "neither an .mlpackage nor an .mlmodelc");
  scratch.write("printed.txt", "main[CoreML8](%x: (2, fp32)(Tensor)) {\n  block7() {\n  } -> (%x)\n}\n");
  CHECK_HAS(refusal("printed.txt"), "print(prog)");
  scratch.write("pipeline.mlpackage" + kSpecification, "version https://git-lfs.github.com/spec/v1\nsize 9\n");
  CHECK_HAS(refusal("pipeline.mlpackage"), "LFS");
  scratch.write("away.mlpackage/Manifest.json",
                R"({"rootModelIdentifier": "a", "itemInfoEntries": {"a": {"path": "../../x"}}})");
  CHECK_HAS(refusal("away.mlpackage"), "outside its package");
}

TEST_CASE_FIXTURE(Bundles, "a damaged specification is an error, never a crash") {
  const std::string whole = read_text(scratch / ("pipeline.mlpackage" + kSpecification));
  for (size_t size = 3; size < whole.size(); size += 7)
    CHECK_THROWS_AS(parse_module({{"m", whole.substr(0, size)}}), Error);
  Random random(0);
  int refused = 0;
  for (int turn = 0; turn < 500; ++turn) {
    std::string changed = whole;
    changed[random.between(3, std::ssize(whole) - 1)] = static_cast<char>(random.between(0, 255));
    try {
      parse_module({{"m", changed}});
    } catch (const Error&) {
      ++refused;
    }
  }
  CHECK(refused > 100);
}

TEST_CASE("an input that is not supplied takes the enumerated shape that goes with the others") {
  const std::string program =
      replaced(mil("tensor<fp32, [?]> a, tensor<fp32, [?]> b", "tensor<fp32, [?]> y = add(x = a, y = b);", "y"), "b) {",
               R"(b) [FlexibleShapeInformation = tuple<>((("DefaultShapes", {{"a", [2]}, {"b", [2]}}),
           ("EnumeratedShapes", {{"p", {{"a", [2]}, {"b", [2]}}}, {"q", {{"a", [3]}, {"b", [3]}}}})))] {)");
  CHECK(run(program, {}, {.seed = 1}).outputs[0].shape() == Shape{2});
  CHECK(run(program, {{"b", make(DType::F32, {3}, {1, 2, 3})}}, {.seed = 1}).outputs[0].shape() == Shape{3});
  const Scratch scratch;
  scratch.write("model.mil", program);
  CHECK_HAS(scratch.assay("run model.mil --shape a=5 --shape b=5 --seed 1 -o out").output,
            "Core ML would refuse this `a`: the model allows only [2], [3]");
}

}  // namespace assay::test
