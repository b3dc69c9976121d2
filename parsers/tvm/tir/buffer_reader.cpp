#include "parsers/tvm/tir/buffer_reader.h"

#include <algorithm>

namespace assay::tvm {
namespace {

constexpr size_t kMostAxes = 32;
constexpr int kDeepestRegions = 6;

const Py& keyword(const Py& call, std::string_view name) { return call.argument(Py::kByKeywordOnly, name); }

std::vector<const Py*> listed_under(const Py& call, std::string_view name) {
  return keyword(call, name) ? keyword(call, name).elements() : std::vector<const Py*>();
}

std::vector<ExprPtr> row_major(const std::vector<ExprPtr>& shape) {
  std::vector<ExprPtr> strides(shape.size(), Ex(1));
  for (size_t axis = shape.size(); axis-- > 1;) strides[axis - 1] = Ex(shape[axis]).as(DType::I64) * strides[axis];
  return strides;
}

Ex product(const std::vector<ExprPtr>& shape) { return shape.empty() ? Ex(1) : Ex(row_major(shape)[0]) * shape[0]; }

// A layout or an explicit address moves elements in ways that strides do not say.
void refuse_layout(const Py& call) {
  for (const std::string_view name : {"layout", "allocated_addr", "byte_offset"}) {
    const Py& given = keyword(call, name);
    if (given && given.string != "default") throw NotSupported(fmt::format("buffers with {}=", name), call.span);
  }
}

}  // namespace

// The shape is the call's argument `first`, and the type follows it.
View BufferReader::read_type(const Py& call, size_t first) {
  refuse_layout(call);
  View view;
  for (const Py* size : call.required(first, "shape").elements()) view.shape.push_back(builder_.read_size(*size));
  if (view.shape.size() > kMostAxes) throw bad_input("a buffer may have {} axes at most", kMostAxes).at(call.span);
  if (const Py& dtype = call.argument(first + 1, "dtype")) view.type = read_vector_type(dtype);
  view.strides = row_major(view.shape);
  return view;
}

int BufferReader::add_buffer(const Py& name, const View& view, Buffer buffer) {
  buffer.name = name.text;
  buffer.dtype = view.type.dtype;
  buffer.shape = view.shape;
  buffer.span = name.span;
  if (const int lanes = view.type.lanes; lanes > 1) {
    if (buffer.shape.empty()) buffer.shape.push_back(Ex(1));
    buffer.shape.back() = Ex(buffer.shape.back()) * lanes;
  }
  return builder_.add_buffer(std::move(buffer));
}

// Whether `py` is a name that has no value yet: a new quoted one, or a declared one that no parameter gives a value.
bool BufferReader::is_open(const Py& py) const {
  if (py.kind != Py::Kind::Name || !py.builtin().empty()) return false;
  const auto* meaning = builder_.names.find(py.text);
  if (!meaning || meaning->is_entity) return !meaning;
  bool has_value = builder_.has_value(meaning->id);
  for (const auto& [is_buffer, id] : kernel_.parameters) {
    if (!is_buffer || id < 0) continue;
    for (const ExprPtr& size : kernel_.buffers[id].shape)
      for_each_expr(
          *size, [&](const Expr& part) { has_value |= part.kind == Expr::Kind::Variable && part.id == meaning->id; });
  }
  return !has_value;
}

// Gives an open name the value, and holds anything else to it.
void BufferReader::match(const Py& written, const Ex& value) {
  const Py py = written.kind == Py::Kind::String ? parse_quoted(written) : written;
  if (is_open(py)) return builder_.define(py, Lanes{value});
  builder_.emit({.kind = Stmt::Kind::Assert,
                 .exprs = {equal(builder_.read_index(py), value)},
                 .label = fmt::format("{} must match the buffer that this views", py.span.text()),
                 .span = py.span});
}

// Arguments are compact, and start at their first element.
void BufferReader::match_parameter(const Py& name, const Py& call, size_t first, size_t position) {
  View view = read_type(call, first);
  view.buffer = add_buffer(name, view, {.is_parameter = true});
  view.data = {view.buffer, view.type};
  kernel_.parameters[position].id = view.buffer;
  const std::vector<const Py*> strides = listed_under(call, "strides");
  if (!strides.empty() && strides.size() != view.shape.size())
    throw bad_input("a buffer needs a stride for each axis").at(call.span);
  for (size_t axis = 0; axis < strides.size(); ++axis) match(*strides[axis], view.strides[axis]);
  if (const Py& offset = keyword(call, "elem_offset")) match(offset, 0);
  builder_.define(name, std::move(view));
}

void BufferReader::read_parameter(const Py& name, const Py& call, size_t position) {
  match_parameter(name, call, 0, position);
}

void BufferReader::match_region(const Py& name, const Py& call) {
  const Py& region = call.required(0, "param");
  const View& parent = builder_.view_of(region);
  View view{.type = parent.type, .elem_offset = parent.elem_offset, .data = parent.data, .parent = &parent};
  int depth = 0;
  for (const View* outer = &parent; outer; outer = outer->parent) ++depth;
  if (depth > kDeepestRegions) throw bad_input("regions may be nested {} deep at most", kDeepestRegions).at(call.span);
  std::vector<ExprPtr> extents;
  const bool is_whole = region.kind != Py::Kind::Subscript;
  if (!is_whole && region.items.size() != parent.shape.size() + 1)
    throw bad_input("this region needs {} axes", parent.shape.size()).at(region.span);
  for (size_t axis = 0; axis < parent.shape.size(); ++axis) {
    const Py* index = is_whole ? nullptr : &region.items[axis + 1];
    const bool is_point = index && index->kind != Py::Kind::Slice;
    const Py* start = !index || is_point ? index : index->items.data();
    const Ex first = start && *start ? Ex(builder_.read_index(*start)) : Ex(0);
    const Ex stop = index && !is_point && index->items[1] ? builder_.read_index(index->items[1]) : parent.shape[axis];
    extents.push_back(is_point ? Ex(1) : stop - first);
    view.origin.push_back(builder_.let(first));
    view.elem_offset = view.elem_offset + Ex(view.origin.back()).as(DType::I64) * parent.strides[axis];
  }
  const std::vector<const Py*> sizes = call.required(1, "shape").elements();
  const std::vector<const Py*> strides = listed_under(call, "strides");
  const Py& dtype = call.argument(2, "dtype");
  const VectorType type = dtype ? read_vector_type(dtype) : parent.type;
  if (sizes.size() > extents.size() || (!strides.empty() && strides.size() != sizes.size()) ||
      type.dtype != parent.type.dtype || type.lanes != parent.type.lanes) {
    throw bad_input("this does not match the axes and type of its region").at(call.span);
  }
  refuse_layout(call);
  for (size_t axis = 0, outer = extents.size() - sizes.size(); axis < sizes.size(); ++axis, ++outer) {
    match(*sizes[axis], extents[outer]);
    view.shape.push_back(builder_.read_size(*sizes[axis]));
    view.strides.push_back(parent.strides[outer]);
    if (!strides.empty()) match(*strides[axis], view.strides.back());
  }
  if (const Py& offset = keyword(call, "elem_offset")) match(offset, view.elem_offset);
  builder_.define(name, std::move(view));
}

void BufferReader::allocate(const Py& name, View& view, const std::string& scope) {
  // A size may depend on memory that changes while the buffer lives.
  for (ExprPtr& size : view.shape) {
    bool loads = false;
    for_each_expr(*size, [&](const Expr& part) { loads |= part.kind == Expr::Kind::Load; });
    if (loads) size = builder_.let(size);
  }
  view.strides = row_major(view.shape);
  view.buffer = add_buffer(name, view, {.scope = scope});
  view.data = {view.buffer, view.type};
  kernel_.is_per_thread |= !scope.starts_with("global") && !builder_.thread_tags.empty();
  builder_.emit({.kind = Stmt::Kind::Allocate, .id = view.buffer, .span = name.span});
}

// An alias if it has `data=`, and otherwise an allocation.
void BufferReader::declare(const Py& name, const Py& call, const std::string& scope) {
  const Py& data = keyword(call, "data");
  View view = read_type(call, 0);
  if (const Handle* handle = data.kind == Py::Kind::Name ? builder_.find<Handle>(data.text) : nullptr) {
    // A device function takes bare pointers, and its first view of one says how much memory there is.
    int& id = kernel_.parameters[handle->position].id;
    if (id < 0) id = add_buffer(data, view, {.is_parameter = true});
    builder_.define(data, Pointer{id, view.type});
  }
  std::vector<ExprPtr> strides;
  for (const Py* stride : listed_under(call, "strides")) strides.push_back(builder_.read_size(*stride));
  if (!strides.empty() && strides.size() != view.shape.size())
    throw bad_input("a buffer needs a stride for each axis").at(call.span);
  if (!data && strides.empty()) {
    allocate(name, view, scope);
    return builder_.define(name, std::move(view));
  }
  if (data) {
    view.data = builder_.read_pointer(data);
  } else {
    View memory{.type = view.type, .shape = {Ex(view.shape[0]) * strides[0]}};
    for (size_t axis = 1; axis < view.shape.size(); ++axis)
      memory.shape[0] = applied(ScalarOp::Max, memory.shape[0], Ex(view.shape[axis]) * strides[axis]);
    allocate(name, memory, scope);
    view.data = memory.data;
  }
  if (const Py& offset = keyword(call, "elem_offset")) view.elem_offset = builder_.let(builder_.read_size(offset));
  add_alias(name, std::move(view), std::move(strides));
}

void BufferReader::add_alias(const Py& name, View view, std::vector<ExprPtr> strides) {
  if (!strides.empty() && view.type.lanes > 1) throw NotSupported("vector buffers with strides", name.span);
  view.strides = strides.empty() ? row_major(view.shape) : strides;
  view.buffer = add_buffer(name, view,
                           {.scope = kernel_.buffers[view.data.buffer].scope,
                            .owner = view.data.buffer,
                            .offset = (view.data.as(view.type) + view.elem_offset).offset,
                            .strides = std::move(strides)});
  builder_.define(name, std::move(view));
}

// A.view(sizes...), A.view(dtype) or A.permute(axes...)
void BufferReader::redeclare(const Py& name, const Py& call) {
  refuse_layout(call);
  const View& parent = builder_.view_of(call.items[0]);
  if (parent.parent || (call.builtin() == "view" && !kernel_.buffers[parent.buffer].strides.empty()))
    throw NotSupported("views of strided buffers", call.span);
  View view{.type = parent.type, .elem_offset = parent.elem_offset, .data = parent.data};
  std::vector<ExprPtr> strides;
  if (call.argument(0).kind == Py::Kind::String) {
    view.type = read_vector_type(call.required(0));
    const auto converted = [&](const Ex& count) {
      return count.as(DType::I64) * (bits_of(parent.type.dtype) * parent.type.lanes) /
             (bits_of(view.type.dtype) * view.type.lanes);
    };
    view.shape = parent.shape;
    if (!view.shape.empty()) view.shape.back() = converted(view.shape.back());
    view.elem_offset = converted(view.elem_offset);
  }
  for (size_t i = 0; call.argument(i) && call.argument(0).kind != Py::Kind::String; ++i) {
    if (i == kMostAxes) throw bad_input("a buffer may have {} axes at most", kMostAxes).at(call.span);
    if (call.builtin() == "view") {
      view.shape.push_back(builder_.read_size(call.argument(i)));
      continue;
    }
    const int axis = builder_.read_constant(call.argument(i), 0, static_cast<int>(parent.shape.size()) - 1);
    view.shape.push_back(parent.shape[axis]);
    strides.push_back(parent.strides[axis]);
  }
  add_alias(name, std::move(view), std::move(strides));
}

// T.allocate_const(values, dtype, extents)
void BufferReader::allocate_constant(const Py& name, const Py& call) {
  const Py& values = call.required(0, "data");
  const bool is_cut_short = std::ranges::any_of(values.items, [](const Py& item) { return item.is_name("..."); });
  if (!values.is_sequence() || is_cut_short) throw NotSupported("T.allocate_const without its data", call.span);
  View view{.type = {read_dtype(call.required(1, "dtype"))}, .shape = {Ex(static_cast<int>(values.items.size()))}};
  allocate(name, view, "global");
  for (int i = 0; i < std::ssize(values.items); ++i)
    builder_.store(builder_.element(view, {Ex(i)}, 0, values.span),
                   builder_.read_scalar(values.items[i], view.type.dtype));
  builder_.define(name, view.data);
}

void BufferReader::declare_variable(const Py& name, VectorType type, const std::string& scope) {
  View view{.type = type, .shape = {Ex(1)}, .is_variable = true};
  allocate(name, view, scope);
  builder_.define(name, std::move(view));
}

bool BufferReader::read_declaration(const Py& name, const Py& call) {
  const std::string_view what = call.builtin();
  const auto scope = [&](size_t position) {
    const Py& given = call.argument(position, "scope");
    return given && !given.as_string().empty() ? given.string : "global";
  };
  if (what == "match_buffer") {
    const Handle* handle = builder_.find<Handle>(call.required(0, "param").text);
    if (handle && kernel_.parameters[handle->position].id >= 0)
      throw bad_input("this handle is matched twice").at(call.span);
    handle ? match_parameter(name, call, 1, handle->position) : match_region(name, call);
    if (handle) builder_.define(call.required(0, "param"), builder_.view_of(name).data);
  } else if (what == "alloc_buffer" || what == "sblock_alloc_buffer" || what == "Buffer" || what == "decl_buffer" ||
             what == "buffer_decl" || what == "Tensor") {
    declare(name, call, scope(Py::kByKeywordOnly));
  } else if (what == "alloc_local" || what == "alloc_shared") {
    declare(name, call, keyword(call, "scope") ? scope(Py::kByKeywordOnly) : std::string(what.substr(6)));
  } else if (what == "local_scalar" || what == "shared_scalar" || what == "alloc_scalar") {
    const Py& dtype = call.argument(0, "dtype");
    declare_variable(name, dtype ? read_vector_type(dtype) : VectorType(),
                     what == "alloc_scalar" ? scope(1) : std::string(what.substr(0, what.find('_'))));
  } else if (what == "allocate") {
    View view = read_type(call, 0);
    view.shape = {product(view.shape)};
    allocate(name, view, scope(2));
    builder_.define(name, view.data);
  } else if (what == "view" || what == "permute") {
    redeclare(name, call);
  } else if (what == "allocate_const") {
    allocate_constant(name, call);
  } else {
    return false;
  }
  return true;
}

}  // namespace assay::tvm
