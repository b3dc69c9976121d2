#include "golden/cut/capture.h"

#include <algorithm>
#include <utility>

#include "ir/error.h"
#include "ops/kv_cache.h"

namespace assay::cutting {
namespace {

struct Finished : std::exception {};

Value snapshot(const Value& value) {
  if (auto* cache = value.object<KvCache>()) {
    const auto copy = std::make_shared<KvCache>();
    if (cache->length() > 0) copy->write(0, cache->view(std::nullopt), {});
    return std::shared_ptr<Object>(copy);
  }
  if (!value.tuple()) return value;
  Value::Tuple elements;
  for (const Value& element : *value.tuple()) elements.push_back(snapshot(element));
  return elements;
}

// The constant that `variable` only names, if there is one.
const Arg* constant_named(const Function& function, int variable) {
  for (const Node& node : function.body.nodes) {
    if (node.kind == Node::Kind::Bind && node.results == std::vector{variable})
      return node.operands[0].arg.kind == Arg::Kind::Constant ? &node.operands[0].arg : nullptr;
  }
  return nullptr;
}

}  // namespace

Probes::Probes(Module& module, const Part& part) : function_(part.function.name) {
  Function& function = *std::ranges::find(module.functions, function_, &Function::name);
  captured_.inputs.resize(part.inputs.size());
  function.body.nodes.clear();
  for (size_t place = 0; place < part.function.body.nodes.size(); ++place) {
    std::ranges::binary_search(part.nodes, place) ? add_around(function, part, place)
                                                  : function.body.nodes.push_back(part.node(place));
    if (place != part.nodes.back()) continue;
    // By now the part's ops have given a type to each constant that lost its own.
    for (const int id : part.constants) add(function, {.kind = Arg::Kind::Constant, .id = id}, captured_.constants[id]);
    for (size_t i = 0; i < part.inputs.size(); ++i) {
      if (const Arg* constant = constant_named(part.function, part.inputs[i].variable))
        add(function, *constant, captured_.inputs[i]);
    }
    for (const size_t taken : part.nodes) {
      for (const int id : part.node(taken).results) {
        if (const Arg* constant = constant_named(part.function, id)) add(function, *constant, captured_.variables[id]);
      }
    }
    for (const int id : part.symbols) {
      const Expr symbol{.kind = Expr::Kind::Variable, .dtype = function.symbols[id].dtype, .id = id};
      add(function, {.kind = Arg::Kind::Symbolic, .expr = std::make_shared<const Expr>(symbol)}, captured_.symbols[id]);
    }
  }
}

void Probes::add_around(Function& function, const Part& part, size_t place) {
  for (size_t i = 0; i < part.inputs.size(); ++i) {
    const Input& input = part.inputs[i];
    if (input.first_reader != place) continue;
    const Arg whole = Arg::variable(input.variable);
    add(function, input.element ? Arg{.kind = Arg::Kind::Item, .id = *input.element, .items = {whole}} : whole,
        captured_.inputs[i]);
  }
  function.body.nodes.push_back(part.node(place));
  for (const int id : part.node(place).results) add(function, Arg::variable(id), captured_.variables[id]);
}

void Probes::add(Function& function, Arg arg, Value& target) {
  const auto id = static_cast<int>(function.variables.size());
  function.variables.push_back({.name = "(probe)"});
  function.body.nodes.push_back({.kind = Node::Kind::Bind, .operands = {{"", std::move(arg)}}, .results = {id}});
  pending_[id] = &target;
}

bool Probes::wants(const Site& site) {
  return site.rank == 0 && pending_.contains(site.variable) && site.function->name == function_;
}

void Probes::observe(const Site& site, Value& value) {
  *pending_.extract(site.variable).mapped() = snapshot(value);
  if (pending_.empty()) throw Finished();
}

const Captured& Probes::capture(Session& session) {
  try {
    session.run(*this);
  } catch (const Finished&) {
    return captured_;
  }
  throw bad_input("with these inputs, the run never calls {}", function_);
}

}  // namespace assay::cutting
