// The signature, and the statements other than loops and blocks.
#include "parsers/tvm/tir/statement_reader.h"

#include <algorithm>

#include "parsers/tvm/module.h"
#include "parsers/tvm/tir/site.h"

namespace assay::tvm {
namespace {

using Kind = PyStatement::Kind;

// A string, or a kind of error with the parts of a message.
std::string message_of(const Py& py) {
  std::string text = py.string;
  for (const Py* part :
       py.kind == Py::Kind::Tuple && py.items.size() == 2 ? py.items[1].elements() : std::vector<const Py*>())
    text += part->string;
  return text;
}

}  // namespace

void StatementReader::read(const PyStatement& definition) {
  find_mutable_names(definition.body);
  kernel_.parameters.resize(definition.parameters.size(), {true, -1});
  kernel_.body = builder_.collect([&] {
    // A size may be used in the signature before a parameter or the body declares it.
    for (size_t i = 0; i < definition.parameters.size(); ++i) {
      if (const auto dtype = parse_dtype(definition.parameters[i].annotation.builtin()))
        kernel_.parameters[i] = {false, builder_.bind(definition.parameters[i].target, *dtype)};
    }
    for (const PyStatement& statement : definition.body) guarded([&] { builder_.read_declaration(statement); });
    for (size_t i = 0; i < definition.parameters.size(); ++i) {
      if (kernel_.parameters[i].is_buffer) guarded([&] { read_parameter(definition.parameters[i], i); });
    }
    read_statements(definition.body, nullptr);
  });
  kernel_.is_lowered = has_launches_ && !builder_.is_before_barriers;
  if (!is_partial_ && std::ranges::count(kernel_.parameters, -1, &Kernel::Parameter::id) > 0)
    module_.unsupported.push_back({kernel_.name, "handles without T.match_buffer", definition.span});
}

// Once something is unsupported, names that it would have defined are missing, so later errors mean nothing.
void StatementReader::guarded(const std::function<void()>& action) {
  try {
    action();
  } catch (const NotSupported& lacking) {
    module_.unsupported.push_back({kernel_.name, lacking.what_is, lacking.span});
    is_partial_ = true;
  } catch (const Error&) {
    if (!is_partial_) throw;
  }
}

void StatementReader::find_mutable_names(Statements statements) {
  for (const PyStatement& statement : statements) {
    if (statement.kind == Kind::Assign && !statement.annotation) assigned_.insert(statement.target.text);
    find_mutable_names(statement.body);
    find_mutable_names(statement.otherwise);
  }
}

void StatementReader::read_parameter(const PyStatement& parameter, size_t position) {
  const std::string_view type = parameter.annotation.builtin();
  if (type == "Buffer" || type == "Tensor")
    return buffers_.read_parameter(parameter.target, parameter.annotation, position);
  if (type == "handle" || type == "Ptr") return builder_.define(parameter.target, Handle{position});
  throw bad_input("a parameter must be a T.Buffer, a T.handle or a scalar").at(parameter.span);
}

Body StatementReader::read_body(Statements statements, BlockHead* head) {
  return builder_.collect([&] { read_statements(statements, head); });
}

void StatementReader::read_statements(Statements statements, BlockHead* head) {
  for (size_t i = 0; i < statements.size(); ++i) {
    const PyStatement& statement = statements[i];
    // Without `with`, a launch covers the rest of its suite.
    if (statement.kind != Kind::With && is_launch(statement.value))
      return guarded([&] { read_launch(statement, statements.subspan(i + 1), head); });
    guarded([&] {
      if (!head || !read_block_head(statement, *head)) read_statement(statement);
    });
  }
}

void StatementReader::read_statement(const PyStatement& statement) {
  const Py& value = statement.value;
  switch (statement.kind) {
    case Kind::Assign: return read_assignment(statement);
    case Kind::For: return read_loops(statement);
    case Kind::While: return read_while(statement);
    case Kind::With: return read_with(statement);
    case Kind::Return: return read_return(value, statement.span);
    case Kind::Assert: return read_assertion(value, statement.annotation, statement.span);
    case Kind::If:
      return builder_.emit({.kind = Stmt::Kind::If,
                            .exprs = {builder_.read_scalar(value, DType::Bool)},
                            .body = read_body(statement.body),
                            .otherwise = read_body(statement.otherwise),
                            .span = statement.span});
    case Kind::Expression:
      if (value.kind == Py::Kind::String || value.is_name("pass")) return;
      if (value.is_name("break")) return read_jump(Stmt::Kind::Break, value.span);
      if (value.is_name("continue")) return read_jump(Stmt::Kind::Continue, value.span);
      if (value.kind == Py::Kind::Call) return read_call(value);
      throw bad_input("expected a statement").at(statement.span);
    default: throw bad_input("a prim_func cannot hold a definition").at(statement.span);
  }
}

void StatementReader::read_call(const Py& call) {
  const std::string_view name = call.builtin();
  if (is_one_of(name, {"func_attr", "reads", "writes", "block_attr", "sblock_attr", "preflattened_buffer", "realize"}))
    return;
  if (name == "attr" && call.required(0, "node").kind == Py::Kind::Dict) return;  // hints by name
  if (name == "attr") {
    const std::string& key = call.required(1, "attr_key").as_string();
    if (key == "buffer_bind_scope") throw NotSupported("T.attr " + key, call.span);
    if (key == "reduce_scope") builder_.reducer = &call.required(0, "node");
  } else if (name == "evaluate" && call.required(0).kind == Py::Kind::Call) {
    read_call(call.required(0));
  } else if (name == "evaluate" || parse_dtype(name)) {
    builder_.read_lanes(call.required(0));
  } else if (name == "Assert") {
    read_assertion(call.required(0), call.argument(1, "message"), call.span);
  } else if (name == "ret" || name == "thread_return") {
    read_return(call.argument(0), call.span);
  } else if (name == "break_loop" || name == "continue_loop") {
    read_jump(name == "break_loop" ? Stmt::Kind::Break : Stmt::Kind::Continue, call.span);
  } else if (!read_call_of_sibling(call)) {
    read_intrinsic(builder_, call);
  }
}

void StatementReader::read_assertion(const Py& condition, const Py& message, const Span& span) {
  builder_.emit({.kind = Stmt::Kind::Assert,
                 .exprs = {builder_.read_scalar(condition, DType::Bool)},
                 .label = message_of(message),
                 .span = span});
}

void StatementReader::read_return(const Py& value, const Span& span) {
  if (value && !value.is_name("None")) {
    const ExprPtr status = builder_.read_scalar(value);
    if (status->kind != Expr::Kind::Constant || status->value.integer != 0)
      throw NotSupported("returning a value", span);
  }
  if (call_depth_ > 0 && builder_.thread_tags.empty()) throw NotSupported("an early return from a callee", span);
  kernel_.is_per_thread |= !builder_.thread_tags.empty();
  builder_.emit({.kind = Stmt::Kind::Return, .span = span});
}

void StatementReader::read_assignment(const PyStatement& statement) {
  const Py& target = statement.target;
  const Py& value = statement.value;
  const std::string_view called = value.kind == Py::Kind::Call ? value.builtin() : "";
  const auto assign = [&] {
    const Lanes elements = builder_.read_elements(target);
    builder_.store(elements, builder_.read_lanes(value, elements[0]->dtype));
  };
  if (value && builder_.read_declaration(statement)) return;
  if (!called.empty() && buffers_.read_declaration(target, value)) return;
  if (called == "env_thread") return builder_.define(target, ThreadName{value.required(0).as_string()});
  // A pointer or vector that something later binds.
  if (called == "handle" || called == "buffer_var" || (parse_vector_type(called) && !value.argument(0))) return;
  if (is_one_of(called, {"bind", "Bind", "LetStmt"})) {
    const Py& declared = value.argument(Py::kByKeywordOnly, "var");
    return read_binding(declared ? declared : target, value.argument(1, "type_annotation"), value.required(0, "value"));
  }
  const View* view = statement.annotation ? nullptr : builder_.find<View>(target.text);
  if (value && (target.kind == Py::Kind::Subscript || (view && view->is_variable))) return assign();

  // `x: T.int32 = v` is a constant in old releases and a variable in recent ones, which differ only if it is assigned.
  const auto type = parse_vector_type(statement.annotation.builtin());
  if (type && (!value || assigned_.contains(target.text))) {
    const Lanes first = value ? builder_.read_lanes(value, type->dtype) : Lanes();
    buffers_.declare_variable(target, *type, "local");
    if (value) builder_.store(builder_.read_elements(target), first);
    return;
  }
  if (!value) throw NotSupported("variables without a value", statement.span);
  const auto* known = statement.annotation ? nullptr : builder_.names.find(target.text);
  if (known && (known->is_entity || builder_.has_value(known->id)))
    throw NotSupported("assignment to a variable that was declared without a type", statement.span);
  read_binding(target, statement.annotation, value);
}

Pointer StatementReader::read_pointer_as(const Py& type, const Py& value) {
  Pointer pointer = builder_.read_pointer(value);
  if (const auto pointee = parse_vector_type(type.argument(0).string)) pointer = pointer.as(*pointee);
  pointer.offset = builder_.let(pointer.offset);
  return pointer;
}

void StatementReader::read_binding(const Py& name, const Py& annotation, const Py& value) {
  const bool is_wrapped = annotation.kind == Py::Kind::Subscript && annotation.builtin() == "let";
  const Py& bare_type = is_wrapped ? annotation.items.back() : annotation;
  const std::string_view spelled = bare_type.builtin();
  if (spelled == "handle" || spelled == "Ptr" ||
      is_one_of(value.builtin(),
                {"data", "address_of", "tvm_access_ptr", "ptr_byte_offset", "handle_add_byte_offset"})) {
    return builder_.define(name, read_pointer_as(bare_type, value));
  }
  const auto type = parse_vector_type(spelled);
  Lanes lanes = builder_.read_lanes(value, type ? std::optional(type->dtype) : std::nullopt);
  if (lanes.size() == 1) {
    return builder_.emit(
        {.kind = Stmt::Kind::Let, .id = builder_.bind(name, lanes[0]->dtype), .exprs = lanes, .span = name.span});
  }
  for (ExprPtr& lane : lanes) lane = builder_.let(lane);
  builder_.define(name, std::move(lanes));
}

// Other than for blocks and launches, `with` only limits how far a name or an attribute reaches.
void StatementReader::read_with(const PyStatement& statement) {
  const Py& call = statement.value;
  if (is_one_of(call.builtin(), {"block", "sblock"})) return read_block(statement);
  if (is_launch(call)) return read_launch(statement, statement.body, nullptr);
  if (call.kind != Py::Kind::Call) throw bad_input("expected a call").at(call.span);
  Body body = builder_.collect([&] {
    if (call.builtin() == "let") {
      read_binding(call.required(0), {}, call.required(1));
    } else if (statement.target || call.argument(Py::kByKeywordOnly, "var")) {
      read_assignment({.kind = Kind::Assign, .target = statement.target, .value = call, .span = statement.span});
    } else {
      read_call(call);
    }
    read_statements(statement.body, nullptr);
  });
  for (Stmt& stmt : body) builder_.emit(std::move(stmt));
}

void read_kernel(const PyStatement& definition, std::span<const PyStatement> siblings, Module& module) {
  module.kernels.push_back({.name = std::string(definition.target.text), .span = definition.target.span});
  StatementReader(module.kernels.back(), module, siblings).read(definition);
}

}  // namespace assay::tvm
