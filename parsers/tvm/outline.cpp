#include "parsers/tvm/outline.h"

#include <algorithm>
#include <set>
#include <utility>

#include "parsers/nesting.h"
#include "parsers/tvm/lexer.h"
#include "parsers/tvm/module.h"

namespace assay::tvm {
namespace {

using Kind = PyStatement::Kind;

std::string_view rest_of_line(std::string_view text, size_t from) {
  text = text.substr(from, text.find('\n', from) - from);
  return text.substr(0, text.find_last_not_of(" \t\r") + 1);
}

// The next line that starts with one of TVMScript's decorators.
std::optional<LineStart> next_definition(std::string_view text, size_t position) {
  for (auto line = next_line(text, position); line; line = next_line(text, position)) {
    const std::string_view words = rest_of_line(text, line->text);
    const std::string_view name = words.substr(0, words.find_first_of("( "));
    if (name.starts_with('@') &&
        (name.ends_with("ir_module") || name.ends_with(".prim_func") || name.ends_with(".function"))) {
      return line;
    }
    position = std::min(text.find('\n', line->text), text.size()) + 1;
  }
  return std::nullopt;
}

// A line at the margin ends a definition. If the definition goes on after that line, reading only its start would give
// wrong results in silence.
void refuse_interruption(const Source& source, size_t position, int indent) {
  const std::string_view text = source.text;
  const auto stray = next_line(text, position);
  for (auto line = stray; line; line = next_line(text, position)) {
    const std::string_view words = rest_of_line(text, line->text);
    if (line->indent > indent) {
      const auto has = [&](std::string_view part) { return words.find(part) != std::string_view::npos; };
      if (!has("T.") && !has("R.") && !has("] = ")) return;
      const auto begin = static_cast<uint32_t>(stray->text);
      throw bad_input("this line interrupts a definition, which goes on below it").at({&source, begin, begin + 1});
    }
    if (words.starts_with('@') || words.starts_with("```") || words.find_last_of(":([{,\\") == words.size() - 1) return;
    position = std::min(text.find('\n', line->text), text.size()) + 1;
  }
}

bool has_decorator(const PyStatement& definition, std::string_view name) {
  return std::ranges::any_of(definition.decorators, [&](const Py& each) { return each.builtin().ends_with(name); });
}

// The type of the size that `TypeVar("n")`, `I.dynamic("n", dtype="int32")` or `T.int64()` declares, or nothing.
std::string declared_dtype(const Py& value) {
  if (value.kind != Py::Kind::Call) return "";
  if (parse_dtype(value.builtin()) && !value.argument(0)) return std::string(value.builtin());
  if (!value.items[0].is_name("TypeVar") && value.builtin() != "TypeVar" && value.builtin() != "dynamic") return "";
  const Py& dtype = value.argument(1, "dtype") ? value.argument(1, "dtype") : value.argument(1, "bound");
  return !dtype ? "int64" : dtype.kind == Py::Kind::String ? dtype.string : std::string(dtype.builtin());
}

PyStatement declaration(const Py& name, const std::string& dtype) {
  const Py callee{.kind = Py::Kind::Name, .text = "T.var", .span = name.span};
  const Py type{.kind = Py::Kind::String, .string = dtype, .span = name.span};
  return {.kind = Kind::Assign,
          .target = name,
          .value = {.kind = Py::Kind::Call, .items = {callee, type}, .span = name.span},
          .span = name.span};
}

// The words that a function's text holds, those in quoted sizes included.
std::set<std::string_view> words_in(const PyStatement& definition) {
  std::set<std::string_view> words;
  for_each_py(definition, [&](const Py& py) {
    if (py.kind == Py::Kind::Name) words.insert(py.text);
    const std::string_view text = py.kind == Py::Kind::String ? py.span.text() : "";
    for (const char* end = text.begin(); end != text.end();) {
      const char* begin = std::find_if(end, text.end(), is_name_character);
      end = std::find_if_not(begin, text.end(), is_name_character);
      words.emplace(begin, end);
    }
  });
  return words;
}

class Outliner {
 public:
  explicit Outliner(const Source& source) : source_(source) {}

  std::vector<Outline> run() {
    size_t position = 0;
    while (const auto line = next_definition(source_.text, position)) {
      read_gap(position, line->line);
      position = line->line;
      PyStatement definition = parse_statement(source_, position);
      const auto header = next_line(source_.text, source_.text.rfind('\n', definition.span.begin) + 1);
      refuse_interruption(source_, position, header.value_or(*line).indent);
      definition.kind == Kind::Class ? add_class(std::move(definition)) : add_bare(std::move(definition));
    }
    read_gap(std::min(position, source_.text.size()), source_.text.size());
    return std::move(modules_);
  }

 private:
  // The text between definitions need not be Python, so only lines that look like a declaration are parsed.
  void read_gap(size_t begin, size_t end) {
    const Span gap{&source_, static_cast<uint32_t>(begin), static_cast<uint32_t>(end)};
    if (gap.text().find("# Metadata omitted") != std::string_view::npos) {
      if (!modules_.empty()) modules_.back().metadata.reset();
      metadata_.reset();
      is_open_ = false;
    }
    if (end == source_.text.size()) return;
    if (auto metadata = read_metadata(gap)) {
      metadata_ = std::move(metadata);
      is_open_ = false;
    }
    for (auto line = next_line(source_.text, begin); line && line->line < end; line = next_line(source_.text, begin)) {
      const std::string_view words = rest_of_line(source_.text, line->text);
      const std::string_view rest(std::find_if_not(words.begin(), words.end(), is_name_character), words.end());
      const auto starts = [&](std::string_view call) { return rest.starts_with(call) && rest != words; };
      const std::array<std::string_view, 5> calls = {" = TypeVar(", " = typing.TypeVar(", " = I.dynamic(",
                                                     " = T.int64()", " = T.int32()"};
      size_t position = line->line;
      if (std::ranges::any_of(calls, starts)) note_size(parse_statement(source_, position));
      begin = std::min(source_.text.find('\n', line->text), source_.text.size()) + 1;
    }
  }

  void note_size(const PyStatement& statement) {
    const std::string dtype = declared_dtype(statement.value);
    if (!dtype.empty() && statement.target.kind == Py::Kind::Name)
      sizes_[statement.target.text] = declaration(statement.target, dtype);
  }

  void add_class(PyStatement definition) {
    modules_.push_back({.metadata = metadata_});
    is_open_ = false;
    for (PyStatement& member : definition.body) {
      if (member.value.builtin() == "ExternFunc")
        modules_.back().external[std::string(member.target.text)] = member.value.required(0).as_string();
      if (member.kind == Kind::Assign) note_size(member);
      if (member.kind == Kind::Def && !has_decorator(member, "pyfunc")) add(std::move(member));
    }
  }

  void add_bare(PyStatement definition) {
    const auto has_its_name = [&](const PyStatement& other) { return other.target.text == definition.target.text; };
    if (!is_open_ || std::ranges::any_of(modules_.back().definitions, has_its_name))
      modules_.push_back({.metadata = metadata_});
    is_open_ = true;
    add(std::move(definition));
  }

  void add(PyStatement definition) {
    if (definition.kind != Kind::Def || !(is_kernel(definition) || has_decorator(definition, "function")))
      throw bad_input("expected a function under @T.prim_func or @R.function").at(definition.span);
    if (definition.body.back().value.is_name("...")) return;  // a stub that is still to be written
    declare_sizes(definition);
    modules_.back().definitions.push_back(std::move(definition));
  }

  // Gives every way of declaring a size one form. The innermost declaration wins.
  void declare_sizes(PyStatement& definition) const {
    std::vector<PyStatement> declarations;
    std::set<std::string_view> words = sizes_.empty() ? std::set<std::string_view>() : words_in(definition);
    for (const PyStatement& parameter : definition.parameters) words.erase(parameter.target.text);
    for (const PyStatement& size : std::exchange(definition.type_parameters, {})) {
      declarations.push_back(
          declaration(size.target, size.annotation ? std::string(size.annotation.builtin()) : "int64"));
      words.erase(size.target.text);
    }
    for (PyStatement& statement : definition.body) {
      const std::string dtype = statement.kind == Kind::Assign ? declared_dtype(statement.value) : "";
      if (!dtype.empty() && !parse_dtype(statement.value.builtin())) statement = declaration(statement.target, dtype);
      if (dtype.empty() && !statement.target.is_sequence()) continue;
      for (const Py* name : statement.target.elements()) words.erase(name->text);
    }
    for (const auto& [name, size] : sizes_) {
      if (words.contains(name)) declarations.push_back(size);
    }
    definition.body.insert(definition.body.begin(), declarations.begin(), declarations.end());
  }

  const Source& source_;
  std::vector<Outline> modules_;
  bool is_open_ = false;  // the last module is of bare functions, and may take more
  std::map<std::string_view, PyStatement> sizes_;
  std::optional<Metadata> metadata_;
};

}  // namespace

bool has_definitions(std::string_view text) { return next_definition(text, 0).has_value(); }

std::vector<Outline> outline(const Source& source) { return Outliner(source).run(); }

bool is_kernel(const PyStatement& definition) {
  return has_decorator(definition, "prim_func") || std::ranges::any_of(definition.decorators, [](const Py& each) {
           return each.span.text().starts_with("T.function") || each.span.text().starts_with("Ts.function");
         });
}

void for_each_py(const Py& py, const std::function<void(const Py&)>& visit) {
  visit(py);
  for (const Py& item : py.items) for_each_py(item, visit);
}

void for_each_py(const PyStatement& statement, const std::function<void(const Py&)>& visit) {
  for (const Py* py : {&statement.target, &statement.annotation, &statement.value}) for_each_py(*py, visit);
  for (const auto* inner : {&statement.parameters, &statement.body, &statement.otherwise}) {
    for (const PyStatement& each : *inner) for_each_py(each, visit);
  }
}

}  // namespace assay::tvm
