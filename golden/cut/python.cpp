#include "golden/cut/python.h"

#include <algorithm>
#include <cmath>
#include <sstream>

#include "ir/error.h"
#include "ops/engine/term.h"
#include "ops/kv_cache.h"
#include "parsers/nesting.h"

namespace assay::cutting {
namespace {

std::string sizes_text(const Shape& shape) {
  std::vector<std::string> sizes;
  for (const int64_t size : shape) sizes.push_back(std::to_string(size));
  return joined(sizes);
}

std::string element_text(DType dtype, Scalar element) {
  if (dtype == DType::Bool) return element.integer != 0 ? "True" : "False";
  if (!is_float(dtype)) return std::to_string(element.integer);
  return std::isfinite(element.real) ? fmt::format("{:#}", element.real) : fmt::format("float(\"{}\")", element.real);
}

std::string nested_text(const TensorType& type, size_t axis, const Scalar*& next) {
  if (axis == type.shape.size()) return element_text(type.dtype, *next++);
  std::vector<std::string> items(type.shape[axis]);
  for (std::string& item : items) item = nested_text(type, axis + 1, next);
  return "[" + joined(items) + "]";
}

bool is_import(std::string_view line) {
  return (line.starts_with("from tvm") || line.starts_with("import tvm") || line == "from typing import TypeVar" ||
          line == "from __future__ import annotations") &&
         std::ranges::all_of(line, [](char c) { return is_name_character(c) || c == ' ' || c == '.' || c == ','; });
}

bool uses_prefix(std::string_view program, char prefix) {
  for (size_t i = 1; i + 1 < program.size(); ++i) {
    if (program[i] == prefix && program[i + 1] == '.' && !is_name_character(program[i - 1])) return true;
  }
  return false;
}

// `n = TypeVar("n")` or `n = I.dynamic("n")`, outside any function, for a name that the program uses.
bool declares_size_of(std::string_view line, std::string_view program) {
  const std::string_view name = line.substr(0, line.find(" = "));
  const std::string_view rest = line.substr(name.size());
  if (!rest.starts_with(" = TypeVar(") && !rest.starts_with(" = I.dynamic(")) return false;
  for (size_t at = program.find(name); at != std::string_view::npos; at = program.find(name, at + 1)) {
    const size_t end = at + name.size();
    if ((at == 0 || !is_name_character(program[at - 1])) && (end == program.size() || !is_name_character(program[end])))
      return true;
  }
  return false;
}

}  // namespace

tvm::PyStatement definition_at(const Span& name) {
  const std::string_view text = name.source->text;
  size_t line = name.begin;
  do {
    line = text.rfind('\n', line - 1);
  } while (line != std::string_view::npos && line > 0 && text[text.find_first_not_of(" \t\r\n", line)] != '@');
  size_t position = line + 1;
  return tvm::parse_statement(*name.source, position);
}

std::string statement_text(const tvm::PyStatement& statement, const Edits& edits, size_t depth) {
  const std::string margin(depth * 4, ' ');
  std::string text;
  for (const tvm::Py& decorator : statement.decorators) text += margin + "@" + edits.applied_to(decorator.span) + "\n";
  text += margin + edits.applied_to(statement.span) + "\n";
  for (const tvm::PyStatement& inner : statement.body) text += statement_text(inner, edits, depth + 1);
  if (statement.otherwise.empty()) return text;
  const tvm::PyStatement& first = statement.otherwise[0];
  if (first.kind == tvm::PyStatement::Kind::If && first.span.text().starts_with("elif"))
    return text + statement_text(first, edits, depth);
  text += margin + "else:\n";
  for (const tvm::PyStatement& inner : statement.otherwise) text += statement_text(inner, edits, depth + 1);
  return text;
}

std::string imports_for(const std::string& program, const Source& dump) {
  std::string imports;
  std::string sizes;
  std::istringstream lines(dump.text);
  for (std::string line; std::getline(lines, line);) {
    line.erase(0, line.find_first_not_of("# "));
    if (is_import(line) && imports.find(line + "\n") == std::string::npos) imports += line + "\n";
    if (declares_size_of(line, program) && sizes.find(line + "\n") == std::string::npos) sizes += line + "\n";
  }
  for (const auto& [module, prefix] : {std::pair{"ir", 'I'}, {"relax", 'R'}, {"tir", 'T'}}) {
    const std::string ending = fmt::format(" as {}\n", prefix);
    if (uses_prefix(program, prefix) && imports.find(ending) == std::string::npos)
      imports += fmt::format("from tvm.script import {}{}", module, ending);
  }
  return sizes.empty() ? imports : imports + "\n" + sizes;
}

std::optional<std::string> annotation_for(const Value& value) {
  if (const auto* tensor = value.get<Tensor>()) {
    return fmt::format("R.Tensor(({}{}), dtype=\"{}\")", sizes_text(tensor->shape()), tensor->rank() == 1 ? "," : "",
                       name_of(tensor->dtype()));
  }
  if (const auto* shape = value.get<ShapeValue>()) return fmt::format("R.Shape([{}])", sizes_text(shape->sizes));
  if (value.get<int64_t>()) return "R.Prim(\"int64\")";
  if (value.get<double>()) return "R.Prim(\"float64\")";
  if (value.object<KvCache>()) return "R.Object";
  if (!value.tuple()) return std::nullopt;
  std::vector<std::string> elements;
  for (const Value& element : *value.tuple()) {
    const auto annotation = annotation_for(element);
    if (!annotation) return std::nullopt;
    elements.push_back(*annotation);
  }
  return fmt::format("R.Tuple({})", joined(elements));
}

std::string constant_text(const Tensor& tensor) {
  const std::vector<Scalar> elements = elements_of(tensor);
  const Scalar* next = elements.data();
  return fmt::format("R.const({}, \"{}\")", nested_text(tensor.type(), 0, next), name_of(tensor.dtype()));
}

}  // namespace assay::cutting
