// Tuples, closures, shapes and assertions, and what a program can ask about a tensor.
#include "ir/dlpack.h"
#include "ops/runtime/builtins.h"
#include "ops/runtime/host.h"
#include "ops/runtime/memory.h"

namespace assay {
namespace {

Value make_closure(const Call& call) {
  const auto* function = call.value("function").object<Closure>();
  const auto* arguments = call.value("ref").tuple();
  if (!function || !arguments) throw bad_input("{} takes a function and its last arguments", call.node().callee);
  const auto closure = std::make_shared<Closure>(*function);
  closure->captured.insert(closure->captured.begin(), arguments->begin(), arguments->end());
  return std::shared_ptr<Object>(closure);
}

Value get_item(const Call& call) {
  const auto* tuple = call.value("ref").tuple();
  const int64_t index = call.integer("index");
  if (!tuple || index < 0 || index >= std::ssize(*tuple))
    throw fault("{} has no element {}", describe(call.value("ref")), index);
  return (*tuple)[index];
}

Value assert_true(const Call& call) {
  if (call.flag("condition")) return Value::Tuple();
  const auto* format = call.value("format").get<std::string>();
  throw fault("an assertion fails{}", format && !format->empty() ? ": " + *format : "").caused_by_data();
}

Value shape_to_tensor(const Call& call) {
  std::vector<Scalar> sizes;
  for (const int64_t size : call.integers("shape")) sizes.push_back(Scalar::of_integer(size));
  return tensor_of({DType::I64, {std::ssize(sizes)}}, sizes);
}

size_t axis_in(const Call& call, const Shape& shape) {
  const int64_t axis = call.integer("axis");
  if (axis < 0 || axis >= std::ssize(shape)) throw fault("{} has no axis {}", to_string(shape), axis);
  return axis;
}

// Every tensor that a function sees is compact and starts at its pointer.
Op inspect(const std::string& field, std::string meaning, int64_t (*read)(const TensorType&, const Call&)) {
  return {{fmt::format("relax inspect.tensor_{}(tensor:ref{})", field, field.ends_with("_i") ? ", axis" : "")},
          std::move(meaning),
          [read](const Call& call) { return read(type_of_operand(call, "ref"), call); },
          Op::kStateful};
}

}  // namespace

std::vector<Op> object_ops() {
  using Type = const TensorType&;
  return {
      {{"relax make_closure(func:function, args:ref)", "packed vm.builtin.make_closure(function, ref...)"},
       "A function with its last arguments filled in",
       make_closure,
       Op::kStateful},
      {{"packed vm.builtin.make_tuple(ref...)"},
       "A tuple",
       [](const Call& call) { return call.value("ref"); },
       Op::kStateful},
      {{"packed vm.builtin.tuple_getitem(ref, index)"}, "An element of a tuple", get_item, Op::kStateful},
      {{"packed vm.builtin.null_value()"}, "Nothing", [](const Call&) { return Value(); }},
      {{"relax print(values..., format?)", "packed relax.run.print(format, values...)",
        "packed vm.builtin.tuple_reset_item(ref, index)"},
       "Nothing: use --dump to see a value",
       [](const Call&) { return Value::Tuple(); },
       Op::kStateful},
      {{"packed vm.builtin.invoke_debug_func(effect, rest...)", "packed vm.builtin.debug_print(effect, rest...)"},
       "Its first operand: the hook is not called",
       [](const Call& call) { return call.value("effect"); },
       Op::kStateful},
      {{"relax assert_op(condition, format_args..., format?)",
        "packed relax.run.assert_op(condition, format, rest...)"},
       "A fault unless the condition holds",
       assert_true},
      {{"packed vm.builtin.read_if_cond(condition)"},
       "Whether a scalar is not zero",
       [](const Call& call) { return int64_t{call.flag("condition")}; }},
      {{"relax shape_of(expr:ref)", "packed vm.builtin.shape_of(ref)"},
       "The shape of a tensor",
       [](const Call& call) { return ShapeValue{type_of_operand(call, "ref").shape}; },
       Op::kStateful},
      {{"relax tensor_to_shape(expr:x)", "packed vm.builtin.tensor_to_shape(x)"},
       "The elements of x, as a shape",
       [](const Call& call) { return ShapeValue{call.integers("x")}; }},
      {{"relax shape_to_tensor(expr:shape)", "packed relax.run.shape_to_tensor(shape)"},
       "The sizes of a shape, as a tensor of int64",
       shape_to_tensor},
      inspect("ndim", "The rank of a tensor", [](Type type, const Call&) { return std::ssize(type.shape); }),
      inspect("shape_i", "The size of an axis",
              [](Type type, const Call& call) { return type.shape[axis_in(call, type.shape)]; }),
      inspect("stride_i", "The row-major stride of an axis",
              [](Type type, const Call& call) { return row_major_strides(type.shape)[axis_in(call, type.shape)]; }),
      inspect("dtype_code", "DLPack's code for the type",
              [](Type type, const Call&) -> int64_t { return dlpack_code(type.dtype); }),
      inspect("dtype_bits", "The width of an element",
              [](Type type, const Call&) -> int64_t { return bits_of(type.dtype); }),
      inspect("dtype_lanes", "1", [](Type, const Call&) -> int64_t { return 1; }),
      inspect("byte_offset", "0", [](Type, const Call&) -> int64_t { return 0; }),
      inspect("elem_offset", "0", [](Type, const Call&) -> int64_t { return 0; }),
  };
}

}  // namespace assay
