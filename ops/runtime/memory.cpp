#include "ops/runtime/memory.h"

#include <algorithm>
#include <cstring>

#include "ir/error.h"
#include "ops/engine/term.h"
#include "ops/placeholder.h"

namespace assay {
namespace {

int64_t size_of(const TensorType& type) { return bytes_for(type.dtype, element_count(type.shape)); }

template <class Change>
Value map_allocations(const Value& value, const Change& change) {
  if (const auto* allocation = value.object<Allocation>()) return change(*allocation, value);
  if (!has_allocations(value)) return value;
  Value::Tuple elements;
  for (const Value& element : *value.tuple()) elements.push_back(map_allocations(element, change));
  return elements;
}

// The bytes that a device would hold.
Tensor as_declared(const Tensor& tensor) {
  if (is_packed(tensor.dtype()))
    throw bad_input("assay cannot reinterpret memory that holds {}", name_of(tensor.dtype()));
  const Term held(tensor.declared_as(tensor.storage().dtype()), Precision::Declared);
  return dense(held.as(tensor.dtype()).tensor());
}

}  // namespace

std::string Arena::description() const { return fmt::format("a storage of {} bytes", size_); }

void Arena::write(int64_t offset, const Tensor& tensor) {
  const int64_t end = offset + size_of(tensor.type());
  if (end == offset) return;
  for (const int64_t cut : {offset, end}) {
    const auto after = pieces_.lower_bound(cut);
    if (after == pieces_.begin() || std::prev(after)->second.end <= cut) continue;
    Piece& straddling = std::prev(after)->second;
    pieces_.emplace(cut, straddling);
    straddling.end = cut;
  }
  pieces_.erase(pieces_.lower_bound(offset), pieces_.lower_bound(end));
  pieces_[offset] = {tensor, offset, end};
}

bool Arena::is_written(int64_t offset, int64_t count) const {
  for (int64_t next = offset; next < offset + count;) {
    const auto after = pieces_.upper_bound(next);
    if (after == pieces_.begin() || std::prev(after)->second.end <= next) return false;
    next = std::prev(after)->second.end;
  }
  return true;
}

Tensor Arena::read(int64_t offset, const TensorType& type) const {
  const int64_t end = offset + size_of(type);
  if (end == offset) return Tensor::allocate(type);
  if (!is_written(offset, end - offset)) throw fault("this reads {} from memory that nothing wrote", to_string(type));
  const auto first = std::prev(pieces_.upper_bound(offset));
  const auto last = pieces_.lower_bound(end);
  const Piece& piece = first->second;
  const int64_t skipped_bits = (offset - piece.origin) * 8;
  if (piece.end >= end && piece.tensor.dtype() == type.dtype && skipped_bits % bits_of(type.dtype) == 0) {
    if (piece.tensor.type() == type && offset == piece.origin) return piece.tensor;
    const Tensor flat = reshaped(piece.tensor, {piece.tensor.count()});
    return reshaped(flat.sliced(0, skipped_bits / bits_of(type.dtype), element_count(type.shape)), type.shape);
  }
  if (std::any_of(first, last, [](const auto& each) { return is_placeholder(each.second.tensor); }))
    return placeholder(type);
  Tensor joined = Tensor::allocate(type);
  for (auto each = first; each != last; ++each) {
    const int64_t begin = std::max(offset, each->first);
    std::memcpy(joined.data<std::byte>() + (begin - offset),
                as_declared(each->second.tensor).data<std::byte>() + (begin - each->second.origin),
                std::min(end, each->second.end) - begin);
  }
  return joined;
}

Allocation::Allocation(std::shared_ptr<Arena> arena, int64_t offset, TensorType type)
    : arena_(std::move(arena)), offset_(offset), type_(std::move(type)) {
  if (offset < 0 || offset > arena_->size() - size_of(type_))
    throw fault("{} at byte {} does not fit in {}", to_string(type_), offset, arena_->description());
}

std::shared_ptr<Allocation> Allocation::of(const TensorType& type) {
  return std::make_shared<Allocation>(std::make_shared<Arena>(size_of(type)), 0, type);
}

std::shared_ptr<Allocation> Allocation::view(int64_t offset, TensorType type) const {
  if (offset < 0 || offset > size_of(type_) - size_of(type))
    throw fault("{} at byte {} does not fit in {}", to_string(type), offset, to_string(type_));
  auto view = std::make_shared<Allocation>(arena_, offset_ + offset, std::move(type));
  view->has_been_stored_ = has_been_stored_;
  return view;
}

void Allocation::store(const Tensor& tensor) {
  if (tensor.type() != type_) throw bad_input("cannot write {} into {}", to_string(tensor.type()), to_string(type_));
  arena_->write(offset_, tensor);
  *has_been_stored_ = true;
}

bool Allocation::can_load() const { return arena_->is_written(offset_, size_of(type_)); }

bool Allocation::overlaps(const Allocation& other) const {
  return arena_ == other.arena_ &&
         std::max(offset_, other.offset_) < std::min(offset_ + size_of(type_), other.offset_ + size_of(other.type_));
}

const TensorType* tensor_type_of(const Value& value) {
  if (const auto* tensor = value.get<Tensor>()) return &tensor->type();
  const auto* allocation = value.object<Allocation>();
  return allocation ? &allocation->type() : nullptr;
}

bool has_allocations(const Value& value) {
  return value.object<Allocation>() || (value.tuple() && std::ranges::any_of(*value.tuple(), has_allocations));
}

Value made_mutable(const Value& value) {
  return map_tensors(value, [](const Tensor& tensor) -> Value {
    const auto allocation = Allocation::of(tensor.type());
    allocation->store(tensor);
    return Value(std::shared_ptr<Object>(allocation));
  });
}

Value loaded(const Value& value) {
  return map_allocations(value, [](const Allocation& each, const Value&) { return Value(each.load()); });
}

Value peeked(const Value& value) {
  return map_allocations(value, [](const Allocation& each, const Value& itself) {
    return each.has_contents() ? Value(each.load()) : itself;
  });
}

void store_in(const Value& targets, const Value& contents) {
  auto* allocation = targets.object<Allocation>();
  if (const auto* tensor = contents.get<Tensor>(); allocation && tensor) allocation->store(*tensor);
  if (allocation && contents.get<Unknown>()) allocation->store(placeholder(allocation->type()));
  for (size_t i = 0; targets.tuple() && i < targets.tuple()->size(); ++i) {
    const bool has_part = contents.tuple() && i < contents.tuple()->size();
    store_in((*targets.tuple())[i], has_part ? (*contents.tuple())[i] : contents.get<Unknown>() ? contents : Value());
  }
}

}  // namespace assay
