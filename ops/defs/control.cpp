// MIL's constants, control flow, lists and state.
#include "ops/defs/families.h"
#include "ops/state.h"

namespace assay {
namespace {

constexpr int64_t kLongestList = 1 << 24;

// A list is a value like any other, so that it can be replayed: a write makes a new one. Each element is a tuple that
// is empty until it is written, which makes a copy of the list cheap.
struct List {
  bool can_grow = true;
  Value::Tuple elements;

  static List of(const Call& call) {
    const auto* parts = call.value("ls").tuple();
    if (!parts || parts->size() != 2 || !(*parts)[0].get<int64_t>() || !(*parts)[1].tuple())
      throw bad_input("`ls` of {} must be a list, but is {}", call.node().callee, describe(call.value("ls")));
    return {*(*parts)[0].get<int64_t>() != 0, *(*parts)[1].tuple()};
  }

  Value value() && { return Value::Tuple{int64_t{can_grow}, std::move(elements)}; }

  void check(int64_t index, int64_t length) const {
    if (index < 0 || index >= length)
      throw fault("index {} is out of bounds: the list has {} elements", index, elements.size()).caused_by_data();
  }

  const Tensor& read(int64_t index) const {
    check(index, std::ssize(elements));
    if (elements[index].is_none()) throw fault("nothing wrote element {} of the list", index).caused_by_data();
    return *elements[index].tuple()->front().get<Tensor>();
  }

  void write(int64_t index, const Tensor& tensor) {
    check(index, can_grow ? kLongestList : std::ssize(elements));
    if (index >= std::ssize(elements)) elements.resize(index + 1);
    elements[index] = Value::Tuple{tensor};
  }
};

Value make_list(const Call& call) {
  if (call.context().is_check) throw UnknownValue();  // a check goes round a loop once, which does not fill a list
  const int64_t length = call.integer("init_length");
  if (length < 0 || length > kLongestList) throw bad_input("a list cannot have {} elements", length).caused_by_data();
  return List{call.flag("dynamic_length"), Value::Tuple(length)}.value();
}

Value list_write(const Call& call) {
  List list = List::of(call);
  list.write(call.integer("index"), call.tensor("value"));
  return std::move(list).value();
}

Value list_scatter(const Call& call) {
  List list = List::of(call);
  const std::vector<int64_t> indices = call.integers("indices");
  const Tensor& rows = call.tensor("value");
  if (rows.size(0) != std::ssize(indices))
    throw bad_input("there are {} indices for {} values", indices.size(), rows.size(0));
  for (int64_t i = 0; i < rows.size(0); ++i) list.write(indices[i], without_axes(rows.sliced(0, i, 1), {0}));
  return std::move(list).value();
}

Value list_gather(const Call& call) {
  const List list = List::of(call);
  std::vector<Tensor> rows;
  for (const int64_t index : call.integers("indices")) rows.push_back(list.read(index));
  if (rows.empty()) return with_axis(list.read(0), 0).sliced(0, 0, 0);
  return stack(rows, 0, call.precision());
}

State& state_of(const Call& call) {
  auto* state = call.value("input").object<State>();
  if (!state)
    throw bad_input("`input` of {} must be a state, but is {}", call.node().callee, describe(call.value("input")));
  return *state;
}

Value write_state(const Call& call) {
  State& state = state_of(call);
  const Tensor& data = call.tensor("data");
  if (data.type() != state.tensor.type())
    throw bad_input("the state is {}, but the data is {}", to_string(state.tensor.type()), to_string(data.type()));
  for (const auto& origin : origins_of(data)) origin->is_read = true;
  state.tensor = data;
  return {};
}

Op structure(Node::Kind kind, std::string spelling, std::string meaning) {
  return {.spellings = {std::move(spelling)}, .meaning = std::move(meaning), .kind = kind};
}

}  // namespace

std::vector<Op> control_ops() {
  return {
      structure(Node::Kind::Bind, "mil const(val)", "A literal, or a tensor in the weight file"),
      structure(Node::Kind::Branch, "mil cond(pred)",
                "The results of the first block if pred holds, or else of the second"),
      structure(Node::Kind::Loop, "mil while_loop(loop_vars)",
                "Replaces the variables by the results of the second block, for as long as the first gives true"),
      {{"mil make_list(init_length=1, dynamic_length=true, elem_shape?, dtype?)"},
       "A list of tensors that nothing has written yet",
       make_list},
      {{"mil list_length(ls)"},
       "How many elements a list has",
       [](const Call& call) { return integer_tensor({DType::I32, {}}, {std::ssize(List::of(call).elements)}); }},
      {{"mil list_write(ls, index, value)"},
       "The list with one element replaced; a dynamic one grows",
       list_write,
       Op::kCarries},
      {{"mil list_read(ls, index)"},
       "One element of a list",
       [](const Call& call) { return List::of(call).read(call.integer("index")); },
       Op::kCarries},
      {{"mil list_scatter(ls, indices, value)"}, "list_write for each slice of a tensor", list_scatter, Op::kCarries},
      {{"mil list_gather(ls, indices)"}, "Some elements of a list, stacked", list_gather, Op::kCarries},
      {{"mil read_state(input)"},
       "What a state holds",
       [](const Call& call) { return state_of(call).tensor; },
       Op::kStateful},
      {{"mil write_state(data, input)"}, "Replaces what a state holds", write_state, Op::kStateful},
  };
}

}  // namespace assay
