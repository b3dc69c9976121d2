// What VMShapeLower leaves of symbolic shapes: a heap of sizes, and calls that check, store and load them.
#include "ops/runtime/builtins.h"
#include "ops/runtime/host.h"
#include "ops/runtime/memory.h"

namespace assay {
namespace {

constexpr int64_t kMostSlots = 1 << 20;

// The pairs of a code and a number that follow the heap.
class Slots {
 public:
  explicit Slots(const Call& call) : allocation_(call.value("heap").object<Allocation>()) {
    const Value heap = loaded(call.value("heap"));
    if (heap.is_none()) return;
    const auto* tensor = heap.get<Tensor>();
    if (!tensor || tensor->dtype() != DType::I64) throw bad_input("expected a shape heap, but got {}", describe(heap));
    sizes_ = elements_of(*tensor);
  }

  int64_t make(int64_t code, int64_t number) {
    if (code != 0 && code != 1) throw bad_input("{} is no code for making a size", code);
    return code == 0 ? number : at(number);
  }

  // Code 0 compares with the number, 1 stores in its slot, 2 does nothing and 3 compares with its slot.
  void match(int64_t size, int64_t code, int64_t number, std::string_view where) {
    if (code < 0 || code > 3) throw bad_input("{} is no code for matching a size", code);
    if (code == 1) at(number) = size;
    const int64_t wanted = code == 0 ? number : code == 3 ? at(number) : size;
    if (size != wanted) throw fault("a size must be {}, but is {}", wanted, size).note(std::string(where));
  }

  Value save() const {
    if (allocation_) allocation_->store(tensor_of(allocation_->type(), sizes_));
    return Value::Tuple();
  }

 private:
  int64_t& at(int64_t slot) {
    if (!allocation_ || slot < 0 || slot >= std::ssize(sizes_)) throw fault("the shape heap has no slot {}", slot);
    return sizes_[slot].integer;
  }

  Allocation* allocation_;
  std::vector<Scalar> sizes_;
};

std::vector<int64_t> pairs_in(const Call& call) {
  std::vector<int64_t> numbers;
  for (const Value& value : *call.value("rest").tuple()) {
    if (const auto* number = value.get<int64_t>()) numbers.push_back(*number);
  }
  if (std::ssize(numbers) % 2 != 0 || std::ssize(numbers) / 2 != call.integer("rank"))
    throw bad_input("{} needs a code and a number for each of {} axes", call.node().callee, call.integer("rank"));
  return numbers;
}

// The message that ends the operands of a check.
std::string context_of(const Call& call) {
  const Value::Tuple& rest = *call.value("rest").tuple();
  const auto* text = rest.empty() ? nullptr : rest.back().get<std::string>();
  return fmt::format("the check is {:.200}", text && !text->empty() ? *text : "unnamed");
}

Value allocate_heap(const Call& call) {
  const int64_t size = call.integer("size");
  if (size < 0 || size > kMostSlots)
    throw bad_input("a shape heap of {} slots is past the limit of {}", size, kMostSlots);
  return made_mutable(tensor_of({DType::I64, {size}}, std::vector<Scalar>(size)));
}

Value match_shape(const Call& call) {
  const TensorType* tensor = tensor_type_of(call.value("ref"));
  const Shape shape = tensor ? tensor->shape : call.integers("ref");
  const std::vector<int64_t> pairs = pairs_in(call);
  if (shape.size() * 2 != pairs.size())
    throw fault("{} must have {} axes", to_string(shape), pairs.size() / 2).note(context_of(call));
  Slots slots(call);
  for (size_t axis = 0; axis < shape.size(); ++axis)
    slots.match(shape[axis], pairs[2 * axis], pairs[2 * axis + 1], context_of(call));
  return slots.save();
}

Value match_scalar(const Call& call) {
  Slots slots(call);
  slots.match(call.integer("x"), call.integer("code"), call.integer("number"), context_of(call));
  return slots.save();
}

Value make_shape(const Call& call) {
  const std::vector<int64_t> pairs = pairs_in(call);
  Slots slots(call);
  ShapeValue shape;
  for (size_t i = 0; i < pairs.size(); i += 2) shape.sizes.push_back(slots.make(pairs[i], pairs[i + 1]));
  return shape;
}

bool has_rank(const Call& call, const Shape& shape) {
  return call.integer("rank") < 0 || call.integer("rank") == std::ssize(shape);
}

Op check(const std::string& kind, const std::string& operands, bool (*holds)(const Value&, const Call&)) {
  return {
      {fmt::format("packed vm.builtin.check_{}_info(ref, {}rest...)", kind, operands)},
      fmt::format("A fault unless its operand is such a {}", kind),
      [kind, holds](const Call& call) {
        if (!holds(call.value("ref"), call))
          throw fault("{} is not the {} that is expected", describe(call.value("ref")), kind).note(context_of(call));
        return Value::Tuple();
      },
      Op::kStateful};
}

bool is_such_a_tensor(const Value& value, const Call& call) {
  const TensorType* type = tensor_type_of(value);
  const Value::Tuple& rest = *call.value("rest").tuple();
  const auto* dtype = rest.size() > 1 ? rest[0].get<std::string>() : nullptr;
  return type && has_rank(call, type->shape) && (!dtype || parse_dtype(*dtype).value_or(type->dtype) == type->dtype);
}

}  // namespace

std::vector<Op> shape_heap_ops() {
  return {
      {{"packed vm.builtin.alloc_shape_heap(size)"}, "A new heap of sizes", allocate_heap, Op::kStateful},
      {{"packed vm.builtin.match_shape(ref, heap, rank, rest...)"},
       "Checks each size of a tensor or shape, or stores it in the heap",
       match_shape,
       Op::kStateful},
      {{"packed vm.builtin.match_prim_value(x, heap, code, number, rest...)"},
       "Checks a scalar, or stores it in the heap",
       match_scalar,
       Op::kStateful},
      {{"packed vm.builtin.make_shape(heap, rank, rest...)"},
       "A shape of numbers and slots of the heap",
       make_shape,
       Op::kStateful},
      {{"packed vm.builtin.make_prim_value(heap, code, number)"},
       "A number, or a slot of the heap",
       [](const Call& call) { return Slots(call).make(call.integer("code"), call.integer("number")); },
       Op::kStateful},
      check("tensor", "rank, ", is_such_a_tensor),
      check("shape", "rank, ",
            [](const Value& value, const Call& call) {
              return value.get<ShapeValue>() && has_rank(call, value.get<ShapeValue>()->sizes);
            }),
      check("tuple", "size, ",
            [](const Value& value, const Call& call) {
              return value.tuple() && std::ssize(*value.tuple()) == call.integer("size");
            }),
      check("prim_value", "dtype, ",
            [](const Value& value, const Call& call) {
              return value.get<int64_t>() || (value.get<double>() && is_float(call.dtype("dtype")));
            }),
      check("string", "", [](const Value& value, const Call&) { return value.get<std::string>() != nullptr; }),
      check("func", "", [](const Value& value, const Call&) { return value.object<Closure>() != nullptr; }),
  };
}

}  // namespace assay
