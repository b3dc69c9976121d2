#include <algorithm>

#include "golden/cut/program.h"
#include "golden/cut/python.h"
#include "ir/error.h"

namespace assay::cutting {
namespace {

using tvm::Py;
using tvm::PyStatement;

// An omitted constant with more elements than this becomes a parameter.
constexpr int64_t kLargestSpelled = 1 << 16;

bool holds(const Span& outer, const Span& inner) { return outer.begin <= inner.begin && inner.end <= outer.end; }

const Py* find_expression(const Py& py, const Span& span) {
  if (py.span.begin == span.begin && py.span.end == span.end) return &py;
  for (const Py& item : py.items) {
    if (const Py* found = find_expression(item, span)) return found;
  }
  return nullptr;
}

class RelaxWriter {
 public:
  RelaxWriter(const Module& module, const Part& part, const Captured& captured)
      : module_(module), part_(part), captured_(captured), definition_(definition_at(part.function.span)) {}

  Program write() {
    for (size_t i = 0; i < part_.inputs.size(); ++i) {
      const Input& input = part_.inputs[i];
      add_parameter(input.name, captured_.inputs[i], part_.function.variables[input.variable].span);
    }
    program_.text = "\n\n@I.ir_module\nclass Module:\n";
    for (const Span& name : part_.callees) {
      const PyStatement callee = definition_at(name);
      Edits edits;
      edit(callee, edits, false);
      program_.text += statement_text(callee, edits, 1) + "\n";
    }
    program_.text += main_function();
    program_.text.insert(0, imports_for(program_.text, *part_.function.span.source));
    return std::move(program_);
  }

 private:
  struct Found {
    const PyStatement* statement;
    bool is_dataflow;
  };

  void add_parameter(const std::string& name, const Value& value, const Span& span) {
    const auto annotation = annotation_for(value);
    if (!annotation)
      throw bad_input("the part cannot start from `{}`: no file can hold {}", name, describe(value)).at(span);
    parameters_.push_back(name + ": " + *annotation);
    program_.inputs.emplace_back(name, value);
  }

  static std::optional<Found> find_statement(const PyStatement& owner, const Span& span) {
    for (const PyStatement& statement : owner.body) {
      if (holds(statement.span, span)) return Found{&statement, owner.kind == PyStatement::Kind::With};
      if (const auto found = find_statement(statement, span)) return found;
    }
    return std::nullopt;
  }

  std::string main_function() {
    std::vector<PyStatement> statements;
    Edits edits;
    bool is_dataflow = true;
    for (const size_t place : part_.nodes) {
      const Node& node = part_.node(place);
      const bool is_named = node.results.empty() || !part_.function.variables[node.results[0]].name.empty();
      if (!is_named && std::ranges::count(part_.outputs, node.results[0]) == 0) continue;  // its reader spells it
      const auto found = find_statement(definition_, node.span);
      if (!found) throw bad_input("cannot find the text of this statement").at(node.span);
      is_dataflow &= found->is_dataflow;
      const Py* call = is_named ? nullptr : find_expression(found->statement->value, node.span);
      statements.push_back(call ? PyStatement{.value = *call, .span = call->span} : *found->statement);
      edit(statements.back(), edits, true);
      if (!call) continue;
      const Span head = call->items[0].span;
      edits.replace(head, fmt::format("{} = {}", part_.name_of(node.results[0]), head.text()));
    }

    std::vector<std::string> results;
    for (const int output : part_.outputs) results.push_back(part_.name_of(output));
    const bool is_impure = std::ranges::any_of(definition_.decorators, [](const Py& decorator) {
      return decorator.argument(Py::kByKeywordOnly, "pure").is_name("False");
    });
    std::string text =
        fmt::format("    @R.function{}\n    def main({}):\n", is_impure ? "(pure=False)" : "", joined(parameters_));
    if (!part_.callees.empty()) text += "        cls = Module\n";
    if (is_dataflow) text += "        with R.dataflow():\n";
    for (const PyStatement& statement : statements) text += statement_text(statement, edits, is_dataflow ? 3 : 2);
    if (is_dataflow) text += fmt::format("            R.output({})\n", joined(results));
    return text + fmt::format("        return {}\n", results.size() == 1 ? results[0] : "(" + joined(results) + ")");
  }

  // Callees keep their own symbols and parameters. Only the part's statements get concrete sizes and new inputs.
  void edit(const PyStatement& statement, Edits& edits, bool is_part) {
    if (statement.target.is_name("cls")) return edits.replace(statement.value.span, "Module");
    edit(statement.annotation, edits, is_part, false);
    edit(statement.value, edits, is_part, false);
    for (const PyStatement& inner : statement.body) edit(inner, edits, is_part);
    for (const PyStatement& inner : statement.otherwise) edit(inner, edits, is_part);
  }

  // `is_size`: a string here is a quoted dimension.
  void edit(const Py& py, Edits& edits, bool is_part, bool is_size) {
    if (const auto text = omitted_constant(py)) return edits.replace(py.span, *text);
    if (const auto text = is_part ? replacement(py, is_size) : std::nullopt) return edits.replace(py.span, *text);
    const bool is_type = py.builtin() == "Tensor" || py.builtin() == "Shape";
    for (const Py& item : py.items) {
      const bool holds_sizes = is_type || (is_size && py.kind == Py::Kind::Keyword);
      edit(item, edits, is_part,
           item.kind == Py::Kind::String ? is_size && py.is_sequence() : holds_sizes && item.kind != Py::Kind::Call);
    }
  }

  std::optional<std::string> replacement(const Py& py, bool is_size) {
    if (py.kind == Py::Kind::String && is_size) {
      const Py size = tvm::parse_quoted(py);
      Edits edits;
      edit(size, edits, true, false);
      return edits.applied_to({py.span.source, py.span.begin + 1, py.span.end - 1});
    }
    for (const auto& [id, value] : captured_.symbols) {
      if (!py.is_name(part_.function.symbols[id].name)) continue;
      const auto* size = value.get<int64_t>();
      const std::string number = size ? std::to_string(*size) : fmt::format("{:#}", *value.get<double>());
      return number.starts_with('-') ? "(" + number + ")" : number;
    }
    if (py.kind != Py::Kind::Subscript) return std::nullopt;
    for (const Input& input : part_.inputs) {
      if (input.element && py.items[0].is_name(part_.function.variables[input.variable].name) &&
          py.required(0).span.text() == std::to_string(*input.element)) {
        return input.name;
      }
    }
    return std::nullopt;
  }

  // metadata[key][i]
  std::optional<std::string> omitted_constant(const Py& py) {
    if (py.kind != Py::Kind::Subscript || py.items[0].kind != Py::Kind::Subscript ||
        !py.items[0].items[0].is_name("metadata")) {
      return std::nullopt;
    }
    const std::string_view index = py.required(0).span.text();
    for (const auto& [id, value] : captured_.constants) {
      const auto* tensor = value.get<Tensor>();
      if (!tensor || !module_.constants[id].name.ends_with(fmt::format(".{}", index))) continue;
      if (tensor->count() <= kLargestSpelled || part_.callee_constants.contains(id)) return constant_text(*tensor);
      std::string name = fmt::format("metadata_{}", index);
      if (promoted_.insert(id).second) add_parameter(name, value, py.span);
      return name;
    }
    throw bad_input("nothing in the part fixes the type of this constant").at(py.span);
  }

  const Module& module_;
  const Part& part_;
  const Captured& captured_;
  PyStatement definition_;
  Program program_{.file = "model.py"};
  std::vector<std::string> parameters_;
  std::set<int> promoted_;  // the constants that have become parameters
};

}  // namespace

Program relax_program(const Module& module, const Part& part, const Captured& captured) {
  return RelaxWriter(module, part, captured).write();
}

}  // namespace assay::cutting
