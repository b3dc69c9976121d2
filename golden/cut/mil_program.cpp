#include <algorithm>

#include "golden/cut/edits.h"
#include "golden/cut/program.h"
#include "io/blob.h"
#include "ir/error.h"
#include "parsers/mil/text.h"

namespace assay::cutting {
namespace {

class MilWriter {
 public:
  MilWriter(const Part& part, const Captured& captured)
      : part_(part), captured_(captured), layout_(mil::layout_of(*part.function.span.source)) {}

  Program write() {
    const auto calls = [&](size_t place) { return part_.node(place).kind == Node::Kind::Call; };
    if (!layout_.opsets.contains(part_.function.name) || std::ranges::any_of(part_.nodes, calls))
      throw bad_input("a part cannot be cut from a pipeline").note("give the stage that holds it as the model");
    std::vector<std::string> parameters;
    for (size_t i = 0; i < part_.inputs.size(); ++i) {
      const Input& input = part_.inputs[i];
      const Variable& variable = part_.function.variables[input.variable];
      if (!captured_.inputs[i].get<Tensor>())
        throw bad_input("the part cannot start from `{}`, which is not a tensor", input.name).at(variable.span);
      parameters.push_back(type_text(captured_.inputs[i], variable.span) + " " + input.name);
      program_.inputs.emplace_back(input.name, captured_.inputs[i]);
    }
    std::string body;
    for (const size_t place : part_.nodes) body += "        " + statement(part_.node(place)) + "\n";
    std::vector<std::string> results;
    for (const int output : part_.outputs) results.push_back(part_.name_of(output));
    program_.text = fmt::format("program({})\n{{\n    func main<{}>({}) {{\n{}    }} -> ({});\n}}\n", layout_.version,
                                layout_.opsets.at(part_.function.name), joined(parameters), body, joined(results));
    return std::move(program_);
  }

 private:
  // Version 1.0 has no bare scalar types.
  std::string type_text(std::string_view element, const Shape& shape = {}) const {
    if (shape.empty() && layout_.version != "1.0") return std::string(element);
    std::vector<std::string> sizes;
    for (const int64_t size : shape) sizes.push_back(std::to_string(size));
    return fmt::format("tensor<{}, [{}]>", element, joined(sizes));
  }

  std::string type_text(const Value& value, const Span& span) const {
    if (value.get<std::string>()) return type_text("string");
    if (value.tuple()) return type_text("string", {std::ssize(*value.tuple())});
    const auto* tensor = value.get<Tensor>();
    if (!tensor) throw bad_input("the type of this is lost, and no op in the part fixes it").at(span);
    const DTypeTraits& traits = kDTypes[static_cast<size_t>(tensor->dtype())];
    return type_text(traits.alias.empty() ? traits.name : traits.alias, tensor->shape());
  }

  std::string statement(const Node& node) {
    for (const int id : node.results) {
      const Variable& variable = part_.function.variables[id];
      if (variable.type.kind == Type::Kind::Lost ||
          (variable.type.kind == Type::Kind::Tensor && !variable.type.fixed()))
        edits_.replace(layout_.types.at(variable.span.begin), type_text(captured_.variables.at(id), variable.span));
    }
    const Span whole = layout_.statements.at(node.span.begin);
    for (auto literal = layout_.literals.lower_bound(whole.begin);
         literal != layout_.literals.end() && literal->first < whole.end; ++literal) {
      rewrite(node, literal->second);
    }
    return edits_.applied_to(whole);
  }

  void rewrite(const Node& node, const mil::Layout::Literal& literal) {
    const bool is_constant = literal.arg.kind == Arg::Kind::Constant;
    if (is_constant && !captured_.constants.contains(literal.arg.id)) {
      throw bad_input("this attribute has a constant that assay does not read, so it cannot be copied")
          .at(literal.type);
    }
    const Value& value = is_constant ? captured_.constants.at(literal.arg.id) : literal.arg.value;
    if (literal.type.text() == "tensor") {
      // The spelling of an integer does not show its type. All are int32 but the shape of a compressed weight.
      const auto* sizes =
          node.callee.starts_with("constexpr_") && literal.key == "shape" ? value.get<Tensor>() : nullptr;
      edits_.replace(literal.type, sizes ? type_text("uint32", sizes->shape()) : type_text(value, literal.payload));
    }
    if (!literal.is_blob) return;
    const Tensor& tensor = *value.get<Tensor>();
    edits_.replace(literal.payload, fmt::format("(BLOBFILE(path = {}(\"@model_path/{}\"), offset = {}({})))",
                                                type_text("string"), kWeightFile, type_text("uint64"), next_offset_));
    program_.blobs[next_offset_] = tensor;
    const int64_t bytes = kBlobRecordBytes + bytes_for(tensor.dtype(), tensor.count());
    next_offset_ += (bytes + kBlobRecordBytes - 1) / kBlobRecordBytes * kBlobRecordBytes;
  }

  const Part& part_;
  const Captured& captured_;
  mil::Layout layout_;
  Edits edits_;
  Program program_{.file = "model.mil"};
  int64_t next_offset_ = kBlobRecordBytes;  // the file's header is as long as a record
};

}  // namespace

Program mil_program(const Part& part, const Captured& captured) { return MilWriter(part, captured).write(); }

}  // namespace assay::cutting
