// The many ways in which a Relax function calls: ops, functions, closures, kernels and packed functions.
#include <algorithm>

#include "ops/op.h"
#include "parsers/tvm/relax_reader.h"

namespace assay::tvm {
namespace {

bool is_one_of(std::string_view name, std::initializer_list<std::string_view> names) {
  return std::ranges::find(names, name) != names.end();
}

// Makes the first operand the callee.
void call_first_operand(Node& node) {
  if (node.operands.empty()) throw bad_input("{} needs a function to call", node.callee).at(node.span);
  const Arg& function = node.operands[0].arg;
  node.is_indirect = function.kind != Arg::Kind::Function || !function.items.empty();
  if (node.is_indirect) return;
  node.callee = *function.value.get<std::string>();
  node.operands.erase(node.operands.begin());
}

// The last operand is a shape, whose sizes are passed as scalars.
void spread_last_operand(Node& node) {
  if (node.operands.empty()) throw bad_input("this call needs a shape").at(node.span);
  node.trailing = std::move(node.operands.back().arg);
  node.operands.pop_back();
}

}  // namespace

// "symbol", R.ExternFunc("symbol") or cls.name
std::string FunctionReader::global_name(const Py& py) const {
  if (py.builtin() == "ExternFunc") return global_name(py.required(0));
  if (py.kind != Py::Kind::Name && py.kind != Py::Kind::String)
    throw bad_input("expected the name of a function").at(py.span);
  const std::string_view name = py.kind == Py::Kind::String ? py.string : py.text.substr(py.text.find('.') + 1);
  const auto own = scope_.names.find(name);
  return own == scope_.names.end() ? std::string(name) : own->second;
}

void FunctionReader::set_callee(const Py& py, Node& node) {
  const int* closure = variable_named(py);
  node.callee = closure ? std::string(py.text) : global_name(py);
  node.is_indirect = closure != nullptr;
  if (closure) node.operands.push_back({"", Arg::variable(*closure)});
}

void FunctionReader::add_operands(const Py& call, size_t first, Node& node, Region& region) {
  for (size_t i = first; i < call.items.size(); ++i) {
    const Py& item = call.items[i];
    if (item.kind != Py::Kind::Keyword) {
      node.operands.push_back({"", read_arg(item, region)});
    } else if (!is_one_of(item.text, {"sinfo_args", "ty_args", "inplace_indices", "attrs_type_key"})) {
      node.operands.push_back({std::string(item.text), read_arg(item.items[0], region)});
    }
  }
}

// Adds each element of a tuple as an operand, or anything else as one.
void FunctionReader::add_elements(Arg tuple, Node& node) const {
  const Type* type = tuple.kind == Arg::Kind::Variable ? &function_.variables[tuple.id].type : nullptr;
  if (type && type->kind == Type::Kind::Tuple) {
    for (int i = 0; i < std::ssize(type->elements); ++i)
      node.operands.push_back({"", {.kind = Arg::Kind::Item, .id = i, .items = {tuple}}});
  } else if (tuple.kind == Arg::Kind::Tuple) {
    for (Arg& element : tuple.items) node.operands.push_back({"", std::move(element)});
  } else {
    node.operands.push_back({"", std::move(tuple)});
  }
}

void FunctionReader::read_in_place(const Py& indices, Node& node) {
  for (const Py* index : indices.elements()) node.in_place.push_back(read_dim(*index).size);
}

void FunctionReader::read_call(const Py& call, Node& node, Type& type, Region& region) {
  const Py& callee = call.items[0];
  const std::string_view head = callee.text.substr(0, callee.text.find('.'));
  const std::string_view name = head == prefix_ || head == "R" || head == "relax" ? call.builtin() : "";
  for (const std::string_view keyword : {"sinfo_args", "ty_args"}) {
    const Py& types = call.argument(kKeyword, keyword);
    if (types && type.kind == Type::Kind::Any && !types.elements().empty())
      type = read_type(types.elements().size() == 1 ? *types.elements()[0] : types);
  }
  node.kind = Node::Kind::Call;
  if (is_one_of(name, {"call_tir", "call_dps_packed", "call_tir_inplace", "call_tir_with_grad"}))
    return read_destination_call(call, node, region);
  if (is_one_of(name, {"call_packed", "call_pure_packed", "call_inplace_packed", "call_builtin_with_ctx"}))
    return read_packed_call(call, node, region);
  if (is_one_of(name, {"invoke_closure", "invoke_pure_closure", "vm.call_tir_dyn"})) {
    set_callee(call.required(0), node);
    add_elements(read_arg(call.required(1, "args"), region), node);
    if (name == "vm.call_tir_dyn") spread_last_operand(node);
    return;
  }
  if (name.empty()) set_callee(callee, node);
  add_operands(call, 1, node, region);
  if (name.empty()) return;
  node.kind = Node::Kind::Op;
  node.callee = name;
  if (!bind_op(node, "relax")) module_.unsupported.push_back({function_.name, std::string(callee.text), call.span});
}

void FunctionReader::read_destination_call(const Py& call, Node& node, Region& region) {
  const bool in_place = call.builtin() == "call_tir_inplace";
  set_callee(call.required(0), node);
  add_elements(read_arg(call.required(1, "args"), region), node);
  const Py& newer = call.argument(kKeyword, "out_ty");
  const Py& outputs = newer ? newer : call.required(in_place ? 3 : 2, "out_sinfo");
  node.destination = read_type(outputs.is_sequence() && outputs.items.size() == 1 ? outputs.items[0] : outputs);
  if (const Py& scalars = call.argument(in_place ? 4 : 3, "tir_vars")) node.trailing = read_arg(scalars, region);
  if (in_place) read_in_place(call.required(2, "inplace_indices"), node);
}

// The runtime functions that only call another become that call.
void FunctionReader::read_packed_call(const Py& call, Node& node, Region& region) {
  set_callee(call.required(0), node);
  call.builtin() == "call_builtin_with_ctx" ? add_elements(read_arg(call.required(1, "args"), region), node)
                                            : add_operands(call, 2, node, region);
  if (call.builtin() == "call_inplace_packed") read_in_place(call.required(kKeyword, "inplace_indices"), node);
  if (node.callee == "vm.builtin.call_tir_dyn") {
    spread_last_operand(node);
  } else if (node.callee == "vm.builtin.cuda_graph.get_cached_alloc" && node.operands.size() == 2) {
    node.operands.pop_back();
  } else if (node.callee == "vm.builtin.cuda_graph.run_or_capture" && node.operands.size() >= 3) {
    // The shape that may follow only tells captures apart: the function has it among its arguments.
    Arg arguments = std::move(node.operands[1].arg);
    node.operands.resize(1);
    add_elements(std::move(arguments), node);
  } else if (node.callee != "vm.builtin.invoke_closure") {
    return;
  }
  call_first_operand(node);
}

}  // namespace assay::tvm
