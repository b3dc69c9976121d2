#include "tests/support.h"

#include <sys/wait.h>

#include <cstdlib>

#include "golden/canonical.h"
#include "io/npy.h"
#include "ops/numeric/rounding.h"
#include "parsers/load.h"

namespace assay::test {

Scratch::Scratch() {
  std::string name = (fs::temp_directory_path() / "assay-test-XXXXXX").string();
  REQUIRE(mkdtemp(name.data()) != nullptr);
  path_ = name;
}

Scratch::~Scratch() {
  std::error_code ignored;
  fs::remove_all(path_, ignored);
}

fs::path Scratch::write(const std::string& name, std::string_view content) const {
  fs::path path = path_ / name;
  fs::create_directories(path.parent_path());
  fs::remove(path);
  FileWriter(path).append(content);
  return path;
}

fs::path Scratch::save(const std::string& name, const Tensor& tensor) const {
  const DType dtype = numpy_dtype(tensor.dtype());
  std::string bytes = npy_header({dtype, tensor.shape()});
  for_each_chunk(prepared(tensor, dtype),
                 [&](const std::byte* data, int64_t size) { bytes.append(reinterpret_cast<const char*>(data), size); });
  return write(name, bytes);
}

Scratch::Exit Scratch::assay(const std::string& arguments, const std::string& prefix) const {
  const char* program = std::getenv("ASSAY");
  const fs::path binary = program ? fs::path(program) : repository() / "build/assay";
  // NOLINTNEXTLINE(bugprone-command-processor): the tests type commands as a user would
  const int status = std::system(
      fmt::format("cd '{}' && {} '{}' {} >.output 2>&1", path_.string(), prefix, binary.string(), arguments).c_str());
  return {WEXITSTATUS(status), read_text(path_ / ".output")};
}

Tensor Random::tensor(const TensorType& type) {
  std::vector<Scalar> elements(element_count(type.shape));
  for (Scalar& element : elements) {
    element = is_float(type.dtype) ? scalar_of(type.dtype, real())
                                   : Scalar::of_integer(wrap_to(type.dtype, between(0, UINT32_MAX)));
  }
  return tensor_of(type, elements);
}

Tensor make(DType dtype, const Shape& shape, const std::vector<double>& values) {
  if (element_count(shape) != std::ssize(values)) throw std::invalid_argument("the values do not fill the shape");
  std::vector<Scalar> elements;
  for (const double value : values) elements.push_back(scalar_of(dtype, value));
  return tensor_of({dtype, shape}, elements);
}

std::vector<double> numbers(const Tensor& tensor) {
  std::vector<double> values;
  for (const Scalar element : elements_of(tensor))
    values.push_back(is_float(tensor.dtype()) ? element.real : as_double(tensor.dtype(), element));
  return values;
}

std::string fingerprint(const Tensor& tensor) {
  return to_string(tensor.type()) + hash_elements(prepared(tensor, unpacked(tensor.storage().dtype())));
}

Result run(const std::string& program, const Tensors& inputs, RunOptions options,
           const std::vector<std::string>& links) {
  const Scratch scratch;
  for (const auto& [name, tensor] : inputs) scratch.save(name + ".npy", tensor);
  if (!inputs.empty()) options.inputs = scratch / "";
  if (options.model.empty()) options.model = scratch / "model";
  std::vector<Source> sources = {{"model", program}};
  for (const std::string& link : links) sources.push_back({"link", link});
  Session session(options, parse_module(sources));
  StepObserver nobody;
  Result result;
  for (const Output& output : session.run(nobody)) result.outputs.push_back(output.tensor);
  result.used_plain_tier = !session.runtime().kernels.on_plain_tier().empty();
  return result;
}

std::string failure(const std::string& program, const Tensors& inputs, const RunOptions& options,
                    const std::vector<std::string>& links) {
  try {
    run(program, inputs, options, links);
    return "";
  } catch (const Error& error) {
    return (error.kind() == Error::Kind::Fault ? "fault: " : "bad input: ") + error.render();
  }
}

std::string mil(const std::string& parameters, const std::string& body, const std::string& results, int opset) {
  return fmt::format("program(1.3)\n{{\n  func main<ios{}>({}) {{\n{}\n  }} -> ({});\n}}\n", opset, parameters, body,
                     results);
}

std::string replaced(std::string text, const std::string& old_part, const std::string& new_part) {
  for (size_t at = 0; (at = text.find(old_part, at)) != std::string::npos; at += new_part.size())
    text.replace(at, old_part.size(), new_part);
  return text;
}

fs::path repository() { return fs::absolute(__FILE__).parent_path().parent_path(); }

}  // namespace assay::test
