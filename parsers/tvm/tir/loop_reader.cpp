// Loops, launches and blocks.
#include <algorithm>

#include "parsers/tvm/tir/statement_reader.h"

namespace assay::tvm {
namespace {

ExprPtr zero_like(const ExprPtr& value) { return make_constant(value->dtype, Scalar::of_integer(0), value->span); }

}  // namespace

// One for each loop that a `for` stands for.
std::vector<StatementReader::Range> StatementReader::read_ranges(const Py& call) {
  const auto from_zero = [&](const Py& extent) {
    const ExprPtr count = builder_.read_index(extent);
    return Range{zero_like(count), count};
  };
  const auto between = [&](const Py& start, const Py& stop) {
    const Ex first = builder_.read_index(start);
    const Ex extent = make_apply(ScalarOp::Sub, {builder_.read_index(stop), first}, call.span);
    return Range{first.as(extent->dtype), extent};
  };
  if (call.kind != Py::Kind::Call) throw bad_input("expected a range").at(call.span);
  if (call.builtin() == "grid") {
    std::vector<Range> ranges;
    for (size_t i = 0; const Py& each = call.argument(i); ++i)
      ranges.push_back(each.is_sequence() && each.items.size() == 2 ? between(each.items[0], each.items[1])
                                                                    : from_zero(each));
    return ranges;
  }
  if (!call.items[0].is_name("range") &&
      !is_one_of(call.builtin(), {"serial", "parallel", "vectorized", "unroll", "thread_binding"})) {
    throw NotSupported(std::string(call.items[0].span.text()), call.span);
  }
  const Py& start = call.required(0, "start");
  const Py& stop = call.argument(1, "stop");
  Range range = !stop || stop.kind == Py::Kind::String ? from_zero(start) : between(start, stop);
  if (const Py& step = call.argument(2, "step"); step && step.kind != Py::Kind::String)
    range.step = builder_.read_scalar(step, range.extent->dtype);
  return {range};
}

void StatementReader::read_loops(const PyStatement& statement) {
  const auto names = statement.target.elements();
  const std::vector<Range> ranges = read_ranges(statement.value);
  if (names.size() != ranges.size() || names.empty())
    throw bad_input("{} variables are given for {} loops", names.size(), ranges.size()).at(statement.span);
  std::string thread;
  if (statement.value.builtin() == "thread_binding") {
    const Py& second = statement.value.argument(1);
    thread = (second.kind == Py::Kind::String ? second : statement.value.required(2, "thread")).as_string();
  }
  const std::function<void(size_t)> read_from = [&](size_t level) {
    if (level == names.size()) return read_statements(statement.body, nullptr);
    read_loop(*names[level], ranges[level], thread, statement.span, [&] { read_from(level + 1); });
  };
  read_from(0);
}

void StatementReader::read_loop(const Py& name, const Range& range, const std::string& thread, const Span& span,
                                const std::function<void()>& read_inside) {
  const Nesting nesting(depth_, span);
  const DType dtype = range.extent->dtype;
  Stmt loop{.kind = Stmt::Kind::For, .exprs = {range.first, range.extent}, .label = thread, .span = span};
  // A loop with a step counts its turns, and works its variable out from them.
  const Ex first = range.step ? builder_.let(range.first) : Ex(range.first);
  const Ex step = range.step ? builder_.let(range.step) : Ex(1);
  if (range.step) loop.exprs = {zero_like(range.extent), (0 - (0 - Ex(range.extent)) / step).as(dtype)};
  loop.body = builder_.collect([&] {
    const int id = builder_.bind(name, dtype);
    loop.id = range.step ? builder_.new_symbol(fmt::format("the turn of {}", name.text), dtype) : id;
    if (range.step)
      builder_.emit({.kind = Stmt::Kind::Let,
                     .id = id,
                     .exprs = {first + step * builder_.variable(loop.id, span)},
                     .span = span});
    loops_.push_back({id, first, !thread.empty()});
    if (!thread.empty()) builder_.thread_tags[id] = thread;
    read_inside();
    builder_.thread_tags.erase(id);
    loops_.pop_back();
  });
  builder_.emit(std::move(loop));
}

void StatementReader::read_while(const PyStatement& statement) {
  loops_.emplace_back();
  Body body = builder_.collect([&] {
    builder_.when(applied(ScalarOp::BitNot, builder_.read_scalar(statement.value, DType::Bool)),
                  [&] { read_jump(Stmt::Kind::Break, statement.span); });
    read_statements(statement.body, nullptr);
  });
  loops_.pop_back();
  builder_.emit({.kind = Stmt::Kind::Repeat, .body = std::move(body), .span = statement.span});
}

void StatementReader::read_jump(Stmt::Kind kind, const Span& span) {
  if (loops_.empty() || loops_.back().is_thread)
    throw bad_input("this must be in a loop that is not bound to threads").at(span);
  builder_.emit({.kind = kind, .span = span});
}

bool StatementReader::is_launch(const Py& call) {
  const std::string_view name = call.kind == Py::Kind::Call ? call.builtin() : "";
  return name == "launch_thread" ||
         (name == "attr" && is_one_of(call.argument(1).string, {"thread_extent", "virtual_thread"}));
}

// T.launch_thread(tag or variable, extent), or the attribute that it is short for.
void StatementReader::read_launch(const PyStatement& statement, Statements inside, BlockHead* head) {
  const Py& call = statement.value;
  const Py& thread = call.required(0, "thread");
  const bool is_spelled_out = thread.builtin() == "iter_var";
  const Py& name = is_spelled_out ? thread.required(0) : thread.kind == Py::Kind::String ? statement.target : thread;
  std::string tag = is_spelled_out ? thread.required(3, "thread_tag").as_string() : thread.string;
  if (const auto* declared = builder_.find<ThreadName>(name.text); declared && tag.empty()) tag = declared->tag;
  if (const auto* open = builder_.names.find(name.text); open && !open->is_entity && tag.empty()) {
    if (const auto outer = builder_.thread_tags.find(open->id); outer != builder_.thread_tags.end())
      tag = outer->second;
  }
  if (tag.empty()) throw bad_input("expected a thread's tag, or a variable from T.env_thread").at(thread.span);
  ExprPtr extent = builder_.read_index(call.required(call.builtin() == "attr" ? 2 : 1, "extent"));
  if (const auto given = launch_extents_.find(tag); given != launch_extents_.end())
    extent = make_cast(given->second, extent->dtype);
  kernel_.is_per_thread = has_launches_ = true;
  const Py unnamed{.kind = Py::Kind::Name, .text = thread.span.text(), .span = thread.span};
  read_loop(name ? name : unnamed, {zero_like(extent), extent}, tag, statement.span,
            [&] { read_statements(inside, head); });
}

// Becomes: the bindings of the axes; if the predicate holds: { if at the first step: the init; the body }.
void StatementReader::read_block(const PyStatement& statement) {
  builder_.is_before_barriers = true;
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
  builder_.emit(std::move(block));
}

bool StatementReader::read_block_head(const PyStatement& statement, BlockHead& head) {
  const Py& call = statement.value;
  const std::string_view name = call.builtin();
  if (name == "where") {
    head.predicate = builder_.read_scalar(call.required(0), DType::Bool);
  } else if (name == "init" && statement.kind == PyStatement::Kind::With) {
    builder_.emit_before_stores({.kind = Stmt::Kind::If,
                                 .exprs = {head.at_first_step ? Ex(head.at_first_step) : truth(true)},
                                 .body = read_body(statement.body),
                                 .label = "init",
                                 .span = statement.span});
  } else if (name == "axis.remap") {
    read_remap(statement, head);
  } else if (name.starts_with("axis.")) {
    const Py& domain = call.required(0, "dom");
    const Py* first = domain.is_sequence() && domain.items.size() == 2 ? domain.items.data() : nullptr;
    if (domain.builtin() == "Range" && domain.argument(1)) first = &domain.required(0);
    add_axis(head, statement.target, builder_.read_index(call.required(1, "binding")),
             name == "axis.reduce" || name == "axis.R", first ? builder_.read_index(*first) : nullptr);
  } else {
    return false;
  }
  return true;
}

void StatementReader::read_remap(const PyStatement& statement, BlockHead& head) {
  const std::string& kinds = statement.value.required(0).as_string();
  const auto names = statement.target.elements();
  std::vector<ExprPtr> values;
  for (const Py* value : statement.value.required(1).elements()) values.push_back(builder_.read_index(*value));
  if (names.size() != kinds.size() || values.size() != kinds.size())
    throw bad_input("T.axis.remap needs a letter and a loop for each axis").at(statement.span);
  for (size_t i = 0; i < names.size(); ++i) {
    const auto loop =
        std::ranges::find(loops_, values[i]->kind == Expr::Kind::Variable ? values[i]->id : -1, &Loop::symbol);
    add_axis(head, *names[i], values[i], kinds[i] == 'R', loop == loops_.end() ? nullptr : loop->first);
  }
}

void StatementReader::add_axis(BlockHead& head, const Py& name, const ExprPtr& value, bool reduces,
                               const ExprPtr& first) {
  const int id = builder_.bind(name, value->dtype);
  head.bindings.push_back(
      {.kind = Stmt::Kind::Let, .id = id, .exprs = {value}, .is_reduce_axis = reduces, .span = name.span});
  if (!reduces) return;
  const Ex at_first = equal(builder_.variable(id, name.span), first ? first : zero_like(value));
  head.at_first_step = head.at_first_step ? applied(ScalarOp::BitAnd, head.at_first_step, at_first) : at_first;
}

}  // namespace assay::tvm
