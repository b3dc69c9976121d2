// Reads a prim_func into a kernel.
#include <algorithm>
#include <map>

#include "parsers/tvm/module.h"
#include "parsers/tvm/scalar_reader.h"

namespace assay::tvm {
namespace {

using Statements = std::vector<PyStatement>;
using Kind = PyStatement::Kind;

bool is_one_of(std::string_view name, std::initializer_list<std::string_view> names) {
  return std::ranges::find(names, name) != names.end();
}

class KernelReader {
 public:
  KernelReader(Kernel& kernel, Module& module)
      : kernel_(kernel), module_(module), scalars_(kernel.symbols, kernel.buffers, DType::I32) {}

  void read(const PyStatement& definition) {
    // A size may be used in the signature before the body declares it.
    for (const PyStatement& parameter : definition.parameters) {
      if (const auto dtype = parse_dtype(parameter.annotation.builtin()))
        scalars_.declare(parameter.target.text, *dtype);
    }
    for (const PyStatement& statement : definition.body) guarded([&] { scalars_.read_declaration(statement); });
    for (const PyStatement& parameter : definition.parameters) guarded([&] { read_parameter(parameter); });
    kernel_.body = read_body(definition.body);
    if (!handles_.empty() && !is_partial_)
      module_.unsupported.push_back({kernel_.name, "handles without T.match_buffer", definition.span});
  }

 private:
  struct Loop {
    int symbol;
    ExprPtr first;
  };

  // What the statements at the top of a block declare.
  struct BlockHead {
    Body bindings;
    ExprPtr predicate;
    ExprPtr at_first_step;  // every reduce axis is at the start of its range
  };

  // Once something is unsupported, names that it would have defined are missing, so later errors mean nothing.
  template <class Action>
  void guarded(const Action& action) {
    try {
      action();
    } catch (const NotSupported& lacking) {
      module_.unsupported.push_back({kernel_.name, lacking.what_is, lacking.span});
      is_partial_ = true;
    } catch (const Error&) {
      if (!is_partial_) throw;
    }
  }

  void read_parameter(const PyStatement& parameter) {
    const std::string_view type = parameter.annotation.builtin();
    const Py& name = parameter.target;
    if (parse_dtype(type)) {
      kernel_.parameters.push_back({false, scalars_.names.find(name.text)->id});
    } else if (type == "Buffer") {
      kernel_.parameters.push_back({true, declare_buffer(name, parameter.annotation, 0, true)});
    } else if (type == "handle") {
      handles_[name.text] = kernel_.parameters.size();
      kernel_.parameters.push_back({true, -1});
    } else {
      throw bad_input("a parameter must be a T.Buffer, a T.handle or a scalar").at(parameter.span);
    }
  }

  // The shape is the call's argument `first`, and the type follows it.
  int declare_buffer(const Py& name, const Py& call, size_t first, bool is_parameter) {
    if (name.kind != Py::Kind::Name) throw bad_input("expected a name").at(name.span);
    for (const std::string_view keyword : {"data", "strides", "elem_offset"}) {
      if (call.argument(Py::kByKeywordOnly, keyword))
        throw NotSupported(fmt::format("buffers with {}=", keyword), call.span);
    }
    Buffer buffer{.name = std::string(name.text), .is_parameter = is_parameter, .span = name.span};
    for (const Py* size : call.required(first, "shape").elements()) buffer.shape.push_back(scalars_.read_size(*size));
    if (const Py& dtype = call.argument(first + 1, "dtype")) buffer.dtype = read_dtype(dtype);
    if (const Py& scope = call.argument(Py::kByKeywordOnly, "scope")) buffer.scope = scope.as_string();
    if (buffer.scope != "global" && thread_depth_ > 0)
      throw NotSupported("buffers allocated for each thread", call.span);
    const int id = static_cast<int>(kernel_.buffers.size());
    kernel_.buffers.push_back(std::move(buffer));
    scalars_.names.define(name.text, {true, id});
    return id;
  }

  Body read_body(const Statements& statements, BlockHead* head = nullptr) {
    const size_t scope = scalars_.names.open();
    Body body;
    for (const PyStatement& statement : statements) {
      guarded([&] {
        if (!head || !read_block_head(statement, *head, body)) read_statement(statement, body);
      });
    }
    scalars_.names.close(scope);
    return body;
  }

  void read_statement(const PyStatement& statement, Body& body) {
    const Py& value = statement.value;
    switch (statement.kind) {
      case Kind::Assign: return read_assignment(statement, body);
      case Kind::For: return body.push_back(read_loops(statement));
      case Kind::If:
        return body.push_back({.kind = Stmt::Kind::If,
                               .exprs = {scalars_.read_as(value, DType::Bool)},
                               .body = read_body(statement.body),
                               .otherwise = read_body(statement.otherwise),
                               .span = statement.span});
      case Kind::Assert:
        return body.push_back({.kind = Stmt::Kind::Assert,
                               .exprs = {scalars_.read_as(value, DType::Bool)},
                               .label = statement.annotation.string,
                               .span = statement.span});
      case Kind::With:
        if (!is_one_of(value.builtin(), {"block", "sblock"})) throw unsupported(value);
        return body.push_back(read_block(statement));
      case Kind::Expression:
        if (value.kind == Py::Kind::String || value.is_name("pass")) return;
        if (is_one_of(value.builtin(), {"func_attr", "reads", "writes", "block_attr", "sblock_attr"})) return;
        if (value.builtin() == "evaluate") return void(scalars_.read(value.required(0)));
        if (value.kind == Py::Kind::Call) throw unsupported(value);
        throw bad_input("expected a statement").at(statement.span);
      case Kind::While: throw NotSupported("while", statement.span);
      case Kind::Return: throw NotSupported("return", statement.span);
      default: throw bad_input("a prim_func cannot hold a definition").at(statement.span);
    }
  }

  static NotSupported unsupported(const Py& call) {
    return {std::string((call.kind == Py::Kind::Call ? call.items[0] : call).span.text()), call.span};
  }

  void read_assignment(const PyStatement& statement, Body& body) {
    const Py& target = statement.target;
    const Py& value = statement.value;
    if (!value) throw NotSupported("variables without a value", statement.span);
    if (target.kind == Py::Kind::Subscript) {
      const ExprPtr access = scalars_.read_access(target);
      return body.push_back({.kind = Stmt::Kind::Store,
                             .id = access->id,
                             .exprs = access->args,
                             .value = scalars_.read_as(value, access->dtype),
                             .span = target.span});
    }
    if (scalars_.read_declaration(statement)) return;
    if (value.builtin() == "match_buffer") {
      const auto handle = handles_.find(value.required(0).text);
      if (handle == handles_.end()) throw NotSupported("T.match_buffer on a region", value.span);
      const size_t position = handle->second;
      handles_.erase(handle);
      kernel_.parameters[position].id = declare_buffer(target, value, 1, true);
    } else if (is_one_of(value.builtin(), {"alloc_buffer", "sblock_alloc_buffer"})) {
      body.push_back(
          {.kind = Stmt::Kind::Allocate, .id = declare_buffer(target, value, 0, false), .span = statement.span});
    } else {
      // In recent TVM, assigning again changes a variable; reading it as a new binding would be wrong inside a loop.
      if (scalars_.names.find(target.text)) throw NotSupported("assignment to a variable", statement.span);
      const auto dtype = parse_dtype(statement.annotation.builtin());
      body.push_back(bind(target, dtype ? scalars_.read_as(value, *dtype) : scalars_.read(value)));
    }
  }

  Stmt bind(const Py& name, ExprPtr value) {
    if (name.kind != Py::Kind::Name) throw bad_input("expected a name").at(name.span);
    const int id = scalars_.declare(name.text, value->dtype);
    return {.kind = Stmt::Kind::Let, .id = id, .exprs = {std::move(value)}, .span = name.span};
  }

  // The first value and the extent of each loop that a `for` stands for.
  std::vector<std::vector<ExprPtr>> read_ranges(const Py& call) {
    const auto from_zero = [&](const Py& extent) {
      const ExprPtr count = scalars_.read_integer(extent);
      return std::vector{make_constant(count->dtype, Scalar::of_integer(0), extent.span), count};
    };
    if (call.kind != Py::Kind::Call) throw bad_input("expected a range").at(call.span);
    if (call.builtin() == "grid") {
      std::vector<std::vector<ExprPtr>> ranges;
      for (size_t i = 0; call.argument(i); ++i) ranges.push_back(from_zero(call.argument(i)));
      return ranges;
    }
    if (!call.items[0].is_name("range") &&
        !is_one_of(call.builtin(), {"serial", "parallel", "vectorized", "unroll", "thread_binding"})) {
      throw unsupported(call);
    }
    if (const Py& step = call.argument(2, "step"); step && step.kind != Py::Kind::String)
      throw NotSupported("loops with a step", call.span);
    const Py& stop = call.argument(1, "stop");
    if (!stop || stop.kind == Py::Kind::String) return {from_zero(call.required(0, "start"))};
    const ExprPtr first = scalars_.read_integer(call.required(0, "start"));
    const ExprPtr extent = make_apply(ScalarOp::Sub, {scalars_.read_integer(stop), first}, call.span);
    return {{make_cast(first, extent->dtype), extent}};
  }

  Stmt read_loops(const PyStatement& statement) {
    const auto names = statement.target.elements();
    const auto ranges = read_ranges(statement.value);
    if (names.size() != ranges.size() || names.empty()) {
      throw bad_input("{} variables are given for {} loops", names.size(), ranges.size()).at(statement.span);
    }
    std::string thread;
    if (statement.value.builtin() == "thread_binding") {
      const Py& second = statement.value.argument(1);
      thread = (second.kind == Py::Kind::String ? second : statement.value.required(2, "thread")).as_string();
    }

    const size_t scope = scalars_.names.open();
    Nesting nesting(depth_, statement.span);
    for (size_t i = 0; i < names.size(); ++i, nesting.deepen(statement.span)) {
      loops_.push_back({scalars_.declare(names[i]->text, ranges[i][1]->dtype), ranges[i][0]});
    }
    thread_depth_ += thread.empty() ? 0 : 1;
    Body body = read_body(statement.body);
    thread_depth_ -= thread.empty() ? 0 : 1;
    for (size_t i = names.size(); i-- > 0; loops_.pop_back()) {
      Stmt loop{.kind = Stmt::Kind::For,
                .id = loops_.back().symbol,
                .exprs = ranges[i],
                .body = std::move(body),
                .label = thread,
                .span = statement.span};
      body = Body();
      body.push_back(std::move(loop));
    }
    scalars_.names.close(scope);
    return std::move(body[0]);
  }

  // Becomes: the bindings of the axes; if the predicate holds: { if at the first step: the init; the body }.
  Stmt read_block(const PyStatement& statement) {
    BlockHead head;
    Body body = read_body(statement.body, &head);
    Stmt block{
        .body = std::move(head.bindings), .label = statement.value.argument(0, "name").string, .span = statement.span};
    if (head.predicate) {
      block.body.push_back(
          {.kind = Stmt::Kind::If, .exprs = {head.predicate}, .body = std::move(body), .span = head.predicate->span});
    } else {
      std::ranges::move(body, std::back_inserter(block.body));
    }
    return block;
  }

  bool read_block_head(const PyStatement& statement, BlockHead& head, Body& body) {
    const Py& call = statement.value;
    const std::string_view name = call.builtin();
    if (name == "where") {
      head.predicate = scalars_.read_as(call.required(0), DType::Bool);
    } else if (name == "init" && statement.kind == Kind::With) {
      const ExprPtr always = make_constant(DType::Bool, Scalar::of_integer(1), statement.span);
      const auto is_declaration = [](const Stmt& stmt) { return stmt.kind == Stmt::Kind::Allocate; };
      body.insert(std::ranges::find_if_not(body, is_declaration),
                  {.kind = Stmt::Kind::If,
                   .exprs = {head.at_first_step ? head.at_first_step : always},
                   .body = read_body(statement.body),
                   .span = statement.span});
    } else if (name == "axis.remap") {
      read_remap(statement, head);
    } else if (name.starts_with("axis.")) {
      const Py& domain = call.required(0, "dom");
      const ExprPtr first =
          domain.items.size() == 2 && domain.is_sequence() ? scalars_.read_integer(domain.items[0]) : nullptr;
      add_axis(head, statement.target, scalars_.read_integer(call.required(1, "binding")),
               name == "axis.reduce" || name == "axis.R", first);
    } else {
      return false;
    }
    return true;
  }

  void read_remap(const PyStatement& statement, BlockHead& head) {
    const std::string& kinds = statement.value.required(0).as_string();
    const auto names = statement.target.elements();
    std::vector<ExprPtr> values;
    for (const Py* value : statement.value.required(1).elements()) values.push_back(scalars_.read_integer(*value));
    if (names.size() != kinds.size() || values.size() != kinds.size()) {
      throw bad_input("T.axis.remap needs a letter and a loop for each axis").at(statement.span);
    }
    for (size_t i = 0; i < names.size(); ++i) {
      const auto loop =
          std::ranges::find(loops_, values[i]->kind == Expr::Kind::Variable ? values[i]->id : -1, &Loop::symbol);
      add_axis(head, *names[i], values[i], kinds[i] == 'R', loop == loops_.end() ? nullptr : loop->first);
    }
  }

  void add_axis(BlockHead& head, const Py& name, const ExprPtr& value, bool reduces, ExprPtr first) {
    head.bindings.push_back(bind(name, value));
    head.bindings.back().is_reduce_axis = reduces;
    if (!reduces) return;
    if (!first) first = make_constant(value->dtype, Scalar::of_integer(0), name.span);
    const ExprPtr at_first =
        make_apply(ScalarOp::Equal, {scalars_.variable(head.bindings.back().id, name.span), first}, name.span);
    head.at_first_step =
        head.at_first_step ? make_apply(ScalarOp::BitAnd, {head.at_first_step, at_first}, name.span) : at_first;
  }

  Kernel& kernel_;
  Module& module_;
  ScalarReader scalars_;
  std::map<std::string_view, size_t> handles_;  // not yet matched, with their places among the parameters
  std::vector<Loop> loops_;
  int thread_depth_ = 0;
  int depth_ = 0;
  bool is_partial_ = false;
};

}  // namespace

void read_kernel(const PyStatement& definition, Module& module) {
  module.kernels.push_back({.name = std::string(definition.target.text), .span = definition.target.span});
  KernelReader(module.kernels.back(), module).read(definition);
}

}  // namespace assay::tvm
