#include "parsers/tvm/module.h"

#include <algorithm>

#include "parsers/nesting.h"
#include "parsers/tvm/lexer.h"

namespace assay::tvm {
namespace {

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

std::string global_symbol(const PyStatement& definition) {
  for (const PyStatement& statement : definition.body) {
    if (statement.value.builtin() != "func_attr") continue;
    const std::vector<Py>& entries = statement.value.argument(0).items;
    for (size_t i = 0; i + 1 < entries.size(); i += 2) {
      if (entries[i].string == "global_symbol") return entries[i + 1].string;
    }
  }
  return "";
}

void read_definition(const PyStatement& definition, Module& module) {
  if (definition.kind == PyStatement::Kind::Class) {
    for (const PyStatement& member : definition.body) {
      if (member.kind == PyStatement::Kind::Def) read_definition(member, module);
    }
    return;
  }
  const auto decorated = [&](std::string_view name) {
    return std::ranges::any_of(definition.decorators,
                               [&](const Py& decorator) { return decorator.builtin().ends_with(name); });
  };
  if (definition.kind != PyStatement::Kind::Def || !(decorated("prim_func") || decorated("function"))) {
    throw bad_input("expected a function under @T.prim_func or @R.function").at(definition.span);
  }
  const Py& name = definition.target;
  if (module.find_function(name.text) || module.find_kernel(name.text))
    throw bad_input("{} is defined twice", name.text).at(name.span);
  if (definition.body.back().value.is_name("...")) return;  // a stub that is still to be written
  decorated("prim_func") ? read_kernel(definition, module) : read_function(definition, module);
  (decorated("prim_func") ? module.kernels.back().symbol : module.functions.back().symbol) = global_symbol(definition);
}

// Ties changed in v0.24, as did T.block. The first spellings that are surely later are those of v0.25.
void date_text(std::string_view text, Module& module) {
  const auto has_any = [&](std::initializer_list<std::string_view> spellings) {
    return std::ranges::any_of(spellings, [&](std::string_view each) { return text.find(each) != text.npos; });
  };
  const bool is_old = has_any({"T.block(", "import tir as T", "\"tir.noalias\""});
  const bool is_new = has_any({"s_tir", "Ts.prim_func", "out_ty=", "ty_args=", "tirx.layout import", "R.Any"});
  if (is_old != is_new) module.implied.try_emplace("round", is_old ? "away" : "even");
}

}  // namespace

bool has_definitions(std::string_view text) { return next_definition(text, 0).has_value(); }

void parse(const Source& source, Module& module) {
  if (module.sources.size() == 1) date_text(source.text, module);
  size_t position = 0;
  while (const auto line = next_definition(source.text, position)) {
    position = line->line;
    const PyStatement definition = parse_statement(source, position);
    refuse_interruption(
        source, position,
        next_line(source.text, source.text.rfind('\n', definition.span.begin) + 1).value_or(*line).indent);
    read_definition(definition, module);
  }
}

}  // namespace assay::tvm
