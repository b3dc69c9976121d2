// Names, memory and statements.
#include "parsers/tvm/tir/kernel_builder.h"

#include <algorithm>
#include <utility>

namespace assay::tvm {

Pointer Pointer::operator+(const Ex& elements) const {
  return {buffer, type, offset + elements.as(DType::I64) * type.lanes};
}

Pointer Pointer::as(VectorType other) const {
  const int from = bits_of(type.dtype);
  const int to = bits_of(other.dtype);
  return {buffer, other, from == to ? offset : offset * from / to};
}

void KernelBuilder::define(const Py& name, Entity entity) {
  if (name.kind != Py::Kind::Name) throw bad_input("expected a name").at(name.span);
  names.define(name.text, {true, static_cast<int>(entities_.size())});
  entities_.push_back(std::move(entity));
  vectors_.clear();
}

int KernelBuilder::bind(const Py& name, DType dtype) {
  if (name.kind != Py::Kind::Name) throw bad_input("expected a name").at(name.span);
  return *bound_.insert(declare(name.text, dtype)).first;
}

const View& KernelBuilder::view_of(const Py& py) const {
  const Py& name = py.kind == Py::Kind::Subscript ? py.items[0] : py;
  const View* view = name.kind == Py::Kind::Name ? find<View>(name.text.substr(0, name.text.find('.'))) : nullptr;
  if (!view) throw bad_input("`{}` is not a buffer", name.span.text()).at(name.span);
  return *view;
}

ExprPtr KernelBuilder::read_entity(const Py& py) {
  const bool is_subscript = py.kind == Py::Kind::Subscript;
  if (const Lanes* lanes = is_subscript ? nullptr : find<Lanes>(py.text)) return pick(*lanes, py.span);
  if (!is_subscript && (find<Pointer>(py.text) || find<Handle>(py.text)))
    throw NotSupported("pointers as values", py.span);
  const View& view = view_of(py);
  const std::string_view member = py.builtin();
  if (member.empty()) return pick(read_elements(py), py.span);
  if (member == "elem_offset") return view.elem_offset;
  if (!is_subscript || py.items.size() != 2 || (member != "strides" && member != "shape"))
    throw NotSupported("buffer." + std::string(member) + " as a value", py.span);
  return (member == "shape" ? view.shape : view.strides)[read_constant(py.items[1], 0, int(view.shape.size()) - 1)];
}

Lanes KernelBuilder::read_elements(const Py& access) {
  const View& view = view_of(access);
  if (access.kind == Py::Kind::Name && !view.is_variable)
    throw bad_input("the buffer `{}` needs an index here", access.text).at(access.span);
  std::vector<const Py*> indices;
  for (size_t i = 1; i < access.items.size(); ++i)
    std::ranges::copy(access.items[i].elements(), std::back_inserter(indices));
  return read_elements(view, indices, access.span);
}

Lanes KernelBuilder::read_elements(const View& view, const std::vector<const Py*>& indices, const Span& span) {
  std::vector<Lanes> axes;
  size_t count = 1;
  for (const Py* index : indices) {
    axes.push_back(index->kind == Py::Kind::Slice ? read_slice(*index) : read_lanes(*index));
    const DType dtype = axes.back()[0]->dtype;
    if (!is_int(dtype)) throw bad_input("expected an integer, but this is {}", name_of(dtype)).at(index->span);
    if (count > 1 && axes.back().size() > 1) throw bad_input("only one index may be a vector").at(index->span);
    count = std::max(count, axes.back().size());
  }
  if (view.is_variable && axes.empty()) axes.push_back({Ex(0)});
  if (axes.size() != view.shape.size()) {
    throw bad_input("{} has {} axes, but {} indices are given", span.text().substr(0, span.text().find_first_of("[.")),
                    view.shape.size(), axes.size())
        .at(span);
  }
  if (count * view.type.lanes > kMostLanes) throw bad_input("a vector may have {} lanes at most", kMostLanes).at(span);
  Lanes elements;
  for (size_t i = 0; i < count; ++i) {
    std::vector<ExprPtr> position;
    for (const Lanes& axis : axes) position.push_back(axis[axis.size() == 1 ? 0 : i]);
    for (int lane = 0; lane < view.type.lanes; ++lane) elements.push_back(element(view, position, lane, span));
  }
  return elements;
}

ExprPtr KernelBuilder::element(const View& view, std::vector<ExprPtr> indices, int lane, const Span& span) const {
  const View* whole = &view;
  for (; whole->parent; whole = whole->parent) {
    std::vector<ExprPtr> outer = whole->origin;
    for (size_t axis = 0; axis < indices.size(); ++axis) {
      // An index that leaves the region must fail the parent's check too.
      const Ex index = indices[axis];
      ExprPtr& place = outer[outer.size() - indices.size() + axis];
      place = select(both(0 <= index, index < whole->shape[axis]), Ex(place) + index, -1);
    }
    indices = std::move(outer);
  }
  if (view.type.lanes > 1 && indices.empty()) indices.push_back(Ex(0));
  if (view.type.lanes > 1) indices.back() = Ex(indices.back()).as(DType::I64) * view.type.lanes + lane;
  return std::make_shared<const Expr>(Expr{.kind = Expr::Kind::Load,
                                           .dtype = view.type.dtype,
                                           .id = whole->buffer,
                                           .args = std::move(indices),
                                           .span = span});
}

ExprPtr KernelBuilder::element(const Pointer& pointer, const Span& span) {
  const DType dtype = pointer.type.dtype;
  const auto [alias, is_new] = flat_aliases_.try_emplace({pointer.buffer, dtype});
  if (is_new) {
    alias->second = add_buffer(
        {.name = kernel.buffers[pointer.buffer].name, .dtype = dtype, .shape = {Ex(0)}, .owner = pointer.buffer});
  }
  return std::make_shared<const Expr>(
      Expr{.kind = Expr::Kind::Load, .dtype = dtype, .id = alias->second, .args = {pointer.offset}, .span = span});
}

Pointer KernelBuilder::read_pointer(const Py& py) {
  const std::string_view name = py.builtin();
  if (py.kind == Py::Kind::Name && (name == "data" || find<View>(py.text))) return view_of(py).data;
  if (const Pointer* pointer = py.kind == Py::Kind::Name ? find<Pointer>(py.text) : nullptr) return *pointer;
  if (py.kind != Py::Kind::Call) throw NotSupported("pointers that no buffer accounts for", py.span);
  if (name == "tvm_access_ptr") {
    const Py& type = py.required(0);
    const Pointer data = read_pointer(py.required(1));
    return data.as(read_vector_type(type.kind == Py::Kind::String ? type : type.required(0, "dtype"))) +
           read_index(py.required(2));
  }
  if (name == "handle_add_byte_offset" || name == "ptr_byte_offset") {
    const Pointer data = read_pointer(py.required(0));
    const Py& type = py.argument(2, "dtype");
    return (data.as({DType::U8}) + read_index(py.required(1))).as(parse_vector_type(type.string).value_or(data.type));
  }
  if (name == "reinterpret") return read_pointer(py.required(1));
  if (name != "address_of" && name != "access_ptr") throw NotSupported(std::string(py.items[0].span.text()), py.span);
  const Py& place = name == "address_of" ? py.required(0) : py.items[0];
  const View& view = view_of(place);
  Pointer pointer = view.data.as(view.type) + view.elem_offset;
  for (size_t axis = 0; axis + 1 < place.items.size() && axis < view.strides.size(); ++axis) {
    const Py& index = place.items[axis + 1];
    const Ex first = (index.kind == Py::Kind::Slice ? read_slice(index) : read_lanes(index))[0];
    pointer = pointer + first.as(DType::I64) * view.strides[axis];
  }
  const Py& offset = py.argument(Py::kByKeywordOnly, "offset");
  return offset ? pointer + read_index(offset) : pointer;
}

int KernelBuilder::add_buffer(Buffer buffer) {
  buffer.declared = buffer.dtype;
  kernel.buffers.push_back(std::move(buffer));
  return static_cast<int>(kernel.buffers.size()) - 1;
}

Pointer KernelBuilder::scratch(std::string name, DType dtype, const Ex& count, std::string scope, const Span& span) {
  const int id = add_buffer({.name = std::move(name),
                             .dtype = dtype,
                             .shape = {count},
                             .scope = std::move(scope),
                             .span = span,
                             .is_internal = true});
  emit({.kind = Stmt::Kind::Allocate, .id = id, .span = span});
  return {id, {dtype}};
}

Body KernelBuilder::collect(const std::function<void()>& add_statements) {
  // What an unsupported statement leaves half done must not outlast it.
  struct Restorer {
    KernelBuilder& builder;
    Body* outer;
    const Py* reducer;
    size_t scope;
    ~Restorer() {
      builder.body_ = outer;
      builder.reducer = reducer;
      builder.names.close(scope);
    }
  };
  Body body;
  {
    const Restorer restorer{*this, std::exchange(body_, &body), reducer, names.open()};
    add_statements();
  }
  return body;
}

void KernelBuilder::emit_before_stores(Stmt stmt) {
  const auto declares = [](const Stmt& each) {
    return each.kind == Stmt::Kind::Allocate || each.kind == Stmt::Kind::Let || each.kind == Stmt::Kind::Assert;
  };
  body_->insert(std::ranges::find_if_not(*body_, declares), std::move(stmt));
}

int KernelBuilder::new_symbol(std::string name, DType dtype) {
  kernel.symbols.push_back({std::move(name), dtype});
  return static_cast<int>(kernel.symbols.size()) - 1;
}

Ex KernelBuilder::let(const Ex& value) {
  if (value->kind == Expr::Kind::Constant || value->kind == Expr::Kind::Variable) return value;
  const int id = new_symbol(fmt::format("_{}", kernel.symbols.size()), value->dtype);
  emit({.kind = Stmt::Kind::Let, .id = id, .exprs = {value}, .span = value->span});
  return variable(id, value->span);
}

void KernelBuilder::store(const ExprPtr& element, const Ex& value) {
  emit({.kind = Stmt::Kind::Store,
        .id = element->id,
        .exprs = element->args,
        .value = value.as(element->dtype),
        .span = element->span});
}

void KernelBuilder::store(Lanes elements, Lanes values, const Lanes& mask) {
  const Span span = elements[0]->span;
  if (values.size() != elements.size() || (!mask.empty() && mask.size() != elements.size()))
    throw bad_input("{} lanes are stored to {}", values.size(), elements.size()).at(span);
  const int owner = kernel.owner_of(elements[0]->id);
  const auto read_now = [&](ExprPtr& expr) {
    bool changes = false;
    for_each_expr(*expr, [&](const Expr& part) {
      changes |= part.kind == Expr::Kind::Load && kernel.owner_of(part.id) == owner;
    });
    if (changes) expr = let(expr);
  };
  Lanes conditions = mask;
  if (elements.size() == 1 && mask.empty()) return store(elements[0], values[0]);
  Body body = collect([&] {
    for (size_t lane = 1; lane < elements.size(); ++lane) {
      Expr element = *elements[lane];
      std::ranges::for_each(element.args, read_now);
      elements[lane] = std::make_shared<const Expr>(std::move(element));
      read_now(values[lane]);
      if (!mask.empty()) read_now(conditions[lane]);
    }
    for (size_t lane = 0; lane < elements.size(); ++lane) {
      const auto write = [&] { store(elements[lane], values[lane]); };
      mask.empty() ? write() : when(conditions[lane], write);
    }
  });
  // In a scope of their own, so that the bindings end with the store.
  emit({.kind = Stmt::Kind::If, .exprs = {truth(true)}, .body = std::move(body), .span = span});
}

void KernelBuilder::when(const Ex& condition, const std::function<void()>& add_statements) {
  emit({.kind = Stmt::Kind::If,
        .exprs = {condition.as(DType::Bool)},
        .body = collect(add_statements),
        .span = condition->span});
}

void KernelBuilder::repeat(std::string name, const Ex& count, const Span& span,
                           const std::function<void(const Ex&)>& add_statements) {
  const int id = new_symbol(std::move(name), count->dtype);
  emit({.kind = Stmt::Kind::For,
        .id = id,
        .exprs = {Ex(0), count},
        .body = collect([&] { add_statements(variable(id, span)); }),
        .span = span});
}

void KernelBuilder::in_turn(const Span& span, const std::function<void()>& add_statements) {
  emit({.kind = Stmt::Kind::InTurn, .body = collect(add_statements), .span = span});
}

Ex KernelBuilder::thread_index(int axis, const Span& span) {
  kernel.is_per_thread = true;
  if (kernel.thread_symbols < 0) {
    kernel.thread_symbols = static_cast<int>(kernel.symbols.size());
    for (const char* name : {"threadIdx.x", "threadIdx.y", "threadIdx.z", "blockDim.x", "blockDim.y", "blockDim.z"})
      new_symbol(name, DType::I32);
  }
  return variable(kernel.thread_symbols + axis, span);
}

Ex KernelBuilder::thread_extent(int axis, const Span& span) { return thread_index(axis + 3, span); }

Ex KernelBuilder::thread_number(const Span& span) {
  return thread_index(0, span) +
         thread_extent(0, span) * (thread_index(1, span) + thread_extent(1, span) * thread_index(2, span));
}

Ex KernelBuilder::thread_count(const Span& span) {
  return thread_extent(0, span) * thread_extent(1, span) * thread_extent(2, span);
}

}  // namespace assay::tvm
