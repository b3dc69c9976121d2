// Calls of other prim_funcs of the module, as SplitHostDevice leaves them. The callee's body is read in the call's
// place.
#include "parsers/tvm/tir/statement_reader.h"

namespace assay::tvm {
namespace {

constexpr int kMostCalls = 1000;

// The thread axes whose extents follow the arguments.
std::vector<const Py*> launch_parameters(const PyStatement& callee) {
  for (const PyStatement& statement : callee.body) {
    if (statement.value.builtin() != "func_attr") continue;
    const std::vector<Py>& entries = statement.value.argument(0).items;
    for (size_t i = 0; i + 1 < entries.size(); i += 2) {
      if (entries[i].string.ends_with(".kernel_launch_params")) return entries[i + 1].elements();
    }
  }
  return {};
}

}  // namespace

bool StatementReader::read_call_of_sibling(const Py& call) {
  const bool is_by_name = is_one_of(call.builtin(), {"call_ffi_kernel", "call_packed", "tvm_call_packed"});
  if (!is_by_name && !call.items[0].text.starts_with("Module.") && !call.items[0].text.starts_with("cls."))
    return false;
  const std::string_view name = is_by_name ? call.argument(0).string : call.builtin();
  const auto callee = std::ranges::find(siblings_, name, [](const PyStatement& each) { return each.target.text; });
  if (callee == siblings_.end()) return false;
  const Nesting nesting(depth_, call.span);
  if (++calls_ > kMostCalls) throw bad_input("a prim_func may make {} calls at most", kMostCalls).at(call.span);

  size_t position = is_by_name ? 1 : 0;
  std::vector<Entity> arguments;
  for (const PyStatement& parameter : callee->parameters) {
    const Py& argument = call.required(position++);
    if (const auto dtype = parse_dtype(parameter.annotation.builtin())) {
      arguments.emplace_back(Lanes{builder_.let(builder_.read_scalar(argument, dtype))});
    } else if (is_one_of(parameter.annotation.builtin(), {"handle", "Ptr"})) {
      arguments.emplace_back(read_pointer_as(parameter.annotation, argument));
    } else {
      throw NotSupported("calls of a prim_func that takes buffers", call.span);
    }
  }
  std::map<std::string, ExprPtr> extents;
  for (const Py* axis : launch_parameters(*callee)) {
    if (call.argument(position)) extents[axis->string] = builder_.let(builder_.read_index(call.argument(position++)));
  }

  find_mutable_names(callee->body);
  Statements statements = callee->body;
  if (statements.back().kind == PyStatement::Kind::Return) statements = statements.first(statements.size() - 1);
  std::swap(extents, launch_extents_);
  ++call_depth_;
  Body body = builder_.collect([&] {
    for (size_t i = 0; i < arguments.size(); ++i) builder_.define(callee->parameters[i].target, arguments[i]);
    read_statements(statements, nullptr);
  });
  --call_depth_;
  std::swap(extents, launch_extents_);
  for (Stmt& stmt : body) builder_.emit(std::move(stmt));
  return true;
}

}  // namespace assay::tvm
