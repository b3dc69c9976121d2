// The ops that allocate and view memory, after src/relax/op/op.cc and src/runtime/vm/builtin.cc.
#include "ops/runtime/builtins.h"
#include "ops/runtime/memory.h"

namespace assay {
namespace {

TensorType type_in(const Call& call) { return {call.dtype("dtype"), call.integers("shape")}; }

// One size is a number of bytes, whatever the type. Several are the shape of a texture.
Value allocate_storage(const Call& call) {
  const Shape size = call.integers("size");
  const int64_t count = element_count(size);
  return std::shared_ptr<Object>(
      std::make_shared<Arena>(size.size() == 1 ? count : bytes_for(call.dtype("dtype"), count)));
}

Value place_tensor(const Call& call) {
  const auto* object = call.value("storage").get<std::shared_ptr<Object>>();
  auto arena = object ? std::dynamic_pointer_cast<Arena>(*object) : nullptr;
  if (!arena) throw bad_input("expected a storage, but got {}", describe(call.value("storage")));
  return std::shared_ptr<Object>(std::make_shared<Allocation>(std::move(arena), call.integer("offset"), type_in(call)));
}

// An operand that is left as it is may be absent, a null or an empty tuple.
Value view(const Call& call) {
  const auto is_given = [&](std::string_view name) {
    return call.has(name) && !(call.value(name).tuple() && call.value(name).tuple()->empty());
  };
  const Value& given = call.value("ref");
  const TensorType& old = type_of_operand(call, "ref");
  TensorType type{is_given("dtype") ? call.dtype("dtype", old.dtype) : old.dtype,
                  is_given("shape") ? call.integers("shape") : old.shape};
  const Value whole = made_mutable(given);
  const Value part = std::shared_ptr<Object>(
      whole.object<Allocation>()->view(is_given("offset") ? call.integer("offset") : 0, std::move(type)));
  return given.get<Tensor>() ? loaded(part) : part;
}

}  // namespace

const TensorType& type_of_operand(const Call& call, std::string_view name) {
  const TensorType* type = tensor_type_of(call.value(name));
  return type ? *type : call.tensor(name).type();
}

std::vector<Op> allocation_ops() {
  return {
      {{"relax builtin.alloc_tensor(shape, dtype, runtime_device_index?, storage_scope?)"},
       "A new tensor that nothing has written",
       [](const Call& call) { return std::shared_ptr<Object>(Allocation::of(type_in(call))); },
       Op::kStateful},
      {{"relax memory.alloc_storage(size, virtual_device_index?, storage_scope?, dtype?)",
        "relax vm.alloc_storage(shape:size, runtime_device_index?, dtype?, storage_scope?)",
        "packed vm.builtin.alloc_storage(size, device?, dtype?, scope?)"},
       "New memory for tensors to share",
       allocate_storage,
       Op::kStateful},
      {{"relax memory.alloc_tensor(storage, offset, shape, dtype, runtime_device_ind?)",
        "relax vm.alloc_tensor(storage, offset, shape, dtype, runtime_device_ind?)",
        "packed vm.builtin.alloc_tensor(storage, offset, shape, dtype, device?)"},
       "A tensor that lies in a storage, `offset` bytes from its start",
       place_tensor,
       Op::kStateful},
      {{"relax memory.kill_storage(ref)", "relax memory.kill_tensor(ref)", "relax vm.kill_object(ref)"},
       "Nothing: memory is released after its last use",
       [](const Call&) { return Value::Tuple(); },
       Op::kStateful},
      {{"relax memory.view(data:ref, shape?, dtype?, relative_byte_offset:offset?)",
        "packed vm.builtin.reshape(ref, shape)", "packed runtime.TVMArrayCreateView(ref, shape, dtype, offset?)",
        "packed runtime.TVMTensorCreateView(ref, shape, dtype, offset?)"},
       "The same memory under another shape or type",
       view,
       Op::kCarries},
      {{"relax memory.ensure_zero_offset(data:ref)", "packed vm.builtin.ensure_zero_offset(ref)",
        "packed vm.builtin.copy(ref)"},
       "The same memory",
       [](const Call& call) { return call.value("ref"); },
       Op::kCarries},
      {{"relax to_vdevice(data:x, dst_vdevice?)", "packed vm.builtin.to_device(x, type, id, scope?)",
        "relax hint_on_device(data:x, dst_vdevice?, memory_scope?, device_type?, index?, dev_type?, dev_id?)",
        "relax builtin.stop_lift_params(x)"},
       "x: there is one device, and nothing is lifted",
       [](const Call& call) { return call.value("x"); },
       Op::kCarries},
  };
}

}  // namespace assay
