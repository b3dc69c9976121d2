#include "parsers/tvm/relax_reader.h"

#include <algorithm>

#include "parsers/tvm/outline.h"

namespace assay::tvm {

using Kind = PyStatement::Kind;

void FunctionReader::read(const PyStatement& definition) {
  if (!is_kernel(definition) && !definition.decorators.empty()) {
    const std::string_view decorator = definition.decorators[0].span.text();
    prefix_ = decorator.substr(0, decorator.find('.'));
  }
  for (const PyStatement& statement : definition.body) scalars_.read_declaration(statement);
  for (const PyStatement& parameter : definition.parameters) {
    // A size may name a scalar parameter that comes after it.
    const auto dtype = parse_dtype(parameter.annotation.builtin());
    if (dtype) declare(parameter.target, {.kind = Type::Kind::Scalar, .dtype = dtype});
  }
  for (const PyStatement& parameter : definition.parameters) {
    const bool is_declared = parse_dtype(parameter.annotation.builtin()).has_value();
    function_.body.parameters.push_back(is_declared ? *variable_named(parameter.target)
                                                    : declare(parameter.target, read_type(parameter.annotation)));
  }
  Arg itself{.kind = Arg::Kind::Function, .value = function_.name};
  for (const auto& [name, type] : captured_)
    itself.items.push_back(Arg::variable(function_.body.parameters.emplace_back(declare(name, type))));
  if (is_nested_ && !variable_named(definition.target)) {
    function_.body.nodes.push_back({.kind = Node::Kind::Bind,
                                    .operands = {{"", std::move(itself)}},
                                    .results = {declare(definition.target, {})},
                                    .span = definition.span});
  }
  read_statements(definition.body, function_.body);
  function_.result_type = read_type(definition.annotation);
  if (function_.body.results.empty())
    throw bad_input("{} does not end in a return; it may be cut short", function_.name).at(definition.span);
}

int FunctionReader::declare(const Py& name, Type type) {
  if (name && name.kind != Py::Kind::Name) throw bad_input("expected a name").at(name.span);
  const int id = static_cast<int>(function_.variables.size());
  function_.variables.push_back({std::string(name.text), std::move(type), name.span});
  if (name) names_.define(name.text, id);
  return id;
}

void FunctionReader::read_statements(const std::vector<PyStatement>& statements, Region& region) {
  for (const PyStatement& statement : statements) {
    if (!region.results.empty()) throw bad_input("this comes after the return").at(statement.span);
    read_statement(statement, region);
  }
}

void FunctionReader::read_statement(const PyStatement& statement, Region& region) {
  const Py& value = statement.value;
  switch (statement.kind) {
    case Kind::Assign:
      if (scalars_.read_declaration(statement) || statement.target.is_name("cls")) return;
      return read_binding(statement.target, statement.annotation, value, statement.span, region);
    case Kind::Expression:
      if (value.kind == Py::Kind::String || value.builtin() == "func_attr" || value.builtin() == "output") return;
      if (value.builtin() == "ret") return region.results.push_back(read_arg(value.required(0), region));
      if (value.kind != Py::Kind::Call) throw bad_input("expected a statement").at(statement.span);
      return read_binding({}, {}, value, statement.span, region);
    case Kind::With:
      if (value.builtin() != "dataflow") throw bad_input("expected R.dataflow()").at(value.span);
      return read_statements(statement.body, region);
    case Kind::If: return read_branch(statement, region);
    case Kind::Return: return region.results.push_back(value ? read_arg(value, region) : Arg{.kind = Arg::Kind::Tuple});
    case Kind::Def: return read_nested(statement, region);
    default: throw bad_input("a Relax function cannot hold this statement").at(statement.span);
  }
}

// Both arms end by binding the same name, which is the result.
void FunctionReader::read_branch(const PyStatement& statement, Region& region) {
  Node node{.kind = Node::Kind::Branch,
            .callee = "if",
            .operands = {{"", read_arg(statement.value, region)}},
            .span = statement.span};
  std::vector<Span> results;
  for (const auto* arm : {&statement.body, &statement.otherwise}) {
    const size_t scope = names_.open();
    Region& inner = node.regions.emplace_back();
    read_statements(*arm, inner);
    names_.close(scope);
    if (inner.nodes.empty() || inner.nodes.back().results.empty() || !inner.results.empty()) break;
    inner.results.push_back(Arg::variable(inner.nodes.back().results[0]));
    results.push_back(function_.variables[inner.results[0].id].span);
  }
  if (results.size() != 2 || !results[0] || !results[1] || results[0].text() != results[1].text()) {
    throw bad_input("both arms of an `if` must end by binding the same name").at(statement.span);
  }
  node.results = {declare({.kind = Py::Kind::Name, .text = results[0].text(), .span = results[0]}, {})};
  region.nodes.push_back(std::move(node));
}

// It becomes a function of the module, named OUTER.INNER, and its name here is a closure.
void FunctionReader::read_nested(const PyStatement& definition, Region& region) {
  std::string name = fmt::format("{}.{}", function_.name, definition.target.text);
  while (module_.find_function(name)) name += "_";
  Function& nested =
      module_.functions.emplace_back(Function{.name = name, .dialect = "relax", .span = definition.target.span});
  FunctionReader reader(nested, scope_, module_);
  reader.is_nested_ = true;
  Arg closure{.kind = Arg::Kind::Function, .value = name};
  for_each_py(definition, [&](const Py& py) {
    const int* id = variable_named(py);
    const auto is_it = [&](const PyStatement& parameter) { return parameter.target.text == py.text; };
    if (!id || py.text == definition.target.text || std::ranges::count(closure.items, *id, &Arg::id) > 0 ||
        std::ranges::any_of(definition.parameters, is_it)) {
      return;
    }
    closure.items.push_back(Arg::variable(*id));
    const Type& type = function_.variables[*id].type;
    reader.captured_.emplace_back(py, type.kind == Type::Kind::Scalar ? Type{type.kind, type.dtype} : Type());
  });
  for_each_py(definition, [&](const Py& py) {
    const auto* size = py.kind == Py::Kind::Name && !variable_named(py) ? scalars_.names.find(py.text) : nullptr;
    if (size && !reader.scalars_.names.find(py.text))
      reader.scalars_.declare(py.text, function_.symbols[size->id].dtype);
  });
  reader.read(definition);
  region.nodes.push_back({.kind = Node::Kind::Bind,
                          .operands = {{"", std::move(closure)}},
                          .results = {declare(definition.target, {})},
                          .span = definition.span});
}

void FunctionReader::read_binding(const Py& target, const Py& annotation, const Py& value, const Span& span,
                                  Region& region) {
  if (!value) throw bad_input("expected `=`").at(span);
  Node node{.kind = Node::Kind::Bind, .span = target && annotation ? value.span : span};
  Type type = read_type(annotation);
  if (value.builtin() == "match_cast") {
    node.operands = {{"", read_arg(value.required(0), region)}};
    type = read_type(value.required(1));
  } else if (value.kind == Py::Kind::Call && !is_literal(value)) {
    read_call(value, node, type, region);
  } else {
    node.operands = {{"", read_arg(value, region)}};
  }
  if (target.is_sequence()) {
    for (const Py& name : target.items) node.results.push_back(declare(name, {}));
  } else {
    node.results = {declare(target, std::move(type))};
  }
  region.nodes.push_back(std::move(node));
}

Function& read_function(const PyStatement& definition, std::string name, const ModuleScope& scope, Module& module) {
  Function& function = module.functions.emplace_back(
      Function{.name = std::move(name), .dialect = "relax", .span = definition.target.span});
  try {
    FunctionReader(function, scope, module).read(definition);
  } catch (const NotSupported& lacking) {
    // A nested function that was left half read is unsupported too.
    for (const Function& each : module.functions) {
      if (&each == &function || each.name.starts_with(function.name + "."))
        module.unsupported.push_back({each.name, lacking.what_is, lacking.span});
    }
  }
  return function;
}

}  // namespace assay::tvm
