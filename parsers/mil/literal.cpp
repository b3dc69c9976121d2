#include "parsers/mil/literal.h"

#include <algorithm>

#include "ir/numerals.h"
#include "ops/engine/term.h"
#include "ops/numeric/rounding.h"

namespace assay::mil {
namespace {

Dim parse_dim(Cursor& cursor) {
  if (cursor.accept('?')) return {};
  const Span word = cursor.word("a size");
  const auto size = parse_integer(word.text());
  if (!size || *size < 0) throw bad_input("expected a size").at(word);
  return {.size = *size};
}

// BLOBFILE "(" "path" "=" type "(" STRING ")" "," "offset" "=" type "(" INT ")" ")"
Payload parse_blob(Cursor& cursor, const Span& start) {
  Payload blob{.kind = Payload::Kind::Blob, .offset = -1};
  cursor.expect('(');
  cursor.list(')', [&] {
    const Span key = cursor.word();
    cursor.expect('=');
    parse_type(cursor, cursor.word("a type"));
    const Payload value = parse_payload(cursor);
    if (value.items.size() != 1) throw bad_input("expected one value").at(value.span);
    if (key.text() == "path") blob.text = value.items[0].text;
    if (key.text() == "offset") blob.offset = parse_integer(value.items[0].span.text()).value_or(-1);
  });
  blob.span = cursor.since(start);
  if (blob.text.empty() || blob.offset < 0) throw bad_input("BLOBFILE needs a path and an offset").at(blob.span);
  return blob;
}

// payload = number | true | false | STRING | "[" payload,* "]" | "{" payload,* "}" | "(" payload,* ")" | blob
Payload parse_item(Cursor& cursor) {
  const Span start = cursor.here();
  const Nesting nesting(cursor.depth, start);
  Payload payload;
  if (const size_t bracket = std::string_view("([{").find(cursor.peek()); bracket != std::string_view::npos) {
    payload.kind = Payload::Kind::Group;
    cursor.accept(cursor.peek());
    cursor.list(")]}"[bracket], [&] { payload.items.push_back(parse_item(cursor)); });
  } else if (cursor.peek() == '"') {
    payload.kind = Payload::Kind::String;
    payload.text = cursor.string();
  } else if (cursor.number().text() == "BLOBFILE") {
    return parse_blob(cursor, start);
  }
  payload.span = cursor.since(start);
  return payload;
}

void collect_leaves(const Payload& payload, std::vector<const Payload*>& leaves) {
  if (payload.kind != Payload::Kind::Group) leaves.push_back(&payload);
  for (const Payload& item : payload.items) collect_leaves(item, leaves);
}

Scalar to_scalar(DType dtype, const Span& word) {
  const std::string_view text = word.text();
  if (dtype == DType::Bool && (text == "true" || text == "false")) return Scalar::of_integer(text == "true");
  if (const auto real = is_float(dtype) ? parse_real(text) : std::nullopt) return scalar_of(dtype, *real);
  const auto integer = parse_integer(text);
  if (!integer || is_float(dtype) || wrap_to(dtype, *integer) != *integer)
    throw bad_input("this is not a value of {}", name_of(dtype)).at(word);
  return Scalar::of_integer(*integer);
}

// The type of a literal that lost its own: the shape by its nesting, the element type by its spelling.
// Floating-point numbers do not show their width, and are read as float64.
TensorType spelled_type(const Payload& group, const std::vector<const Payload*>& leaves) {
  TensorType type{DType::I32, {}};
  for (const Payload* level = group.items.data(); level && level->kind == Payload::Kind::Group;
       level = level->items.data()) {
    type.shape.push_back(std::ssize(level->items));
  }
  for (const Payload* leaf : leaves) {
    const std::string_view text = leaf->span.text();
    if (text == "true" || text == "false") return {DType::Bool, type.shape};
    if (!parse_integer(text)) type.dtype = DType::F64;
  }
  return type;
}

Arg add_constant(Module& module, Constant constant) {
  module.constants.push_back(std::move(constant));
  return {.kind = Arg::Kind::Constant, .id = static_cast<int>(module.constants.size()) - 1};
}

}  // namespace

// type = DTYPE | tensor<DTYPE, [dim,*]> | state<type> | list<type, dim> | dict<type, type> | tuple<type,*>
Type parse_type(Cursor& cursor, const Span& word) {
  const Nesting nesting(cursor.depth, word);
  const std::string_view name = word.text();
  if (const auto dtype = parse_dtype(name)) return Type::of({*dtype, {}});
  if (name == "string") return {.kind = Type::Kind::String};
  if (name == "tensor") {
    if (!cursor.accept('<')) return {};
    Type type = parse_type(cursor, cursor.word("a type"));
    cursor.expect(',');
    cursor.expect('[');
    type.dims.emplace();
    cursor.list(']', [&] { type.dims->push_back(parse_dim(cursor)); });
    cursor.expect('>');
    return type.kind == Type::Kind::String && !type.dims->empty() ? Type() : type;
  }
  if (name != "state" && name != "list" && name != "dict" && name != "tuple")
    throw bad_input("expected a type").at(word);

  Type type{.kind = name == "state" ? Type::Kind::State : name == "list" ? Type::Kind::List : Type::Kind::Any};
  if (!cursor.accept('<')) {
    name == "state" ? cursor.expect('>') : cursor.skip_to('(');  // what is left of a nested type
    return type;
  }
  cursor.list('>', [&] {
    if (cursor.peek() == '?' || is_digit(cursor.peek())) return void(parse_dim(cursor));
    type.elements.push_back(parse_type(cursor, cursor.word("a type")));
  });
  if (type.kind == Type::Kind::State && type.elements.size() == 1) {
    return {.kind = Type::Kind::State, .dtype = type.elements[0].dtype, .dims = type.elements[0].dims};
  }
  return type;
}

Payload parse_payload(Cursor& cursor) {
  if (cursor.peek() != '(') throw cursor.unexpected("`(`");
  return parse_item(cursor);
}

Arg to_arg(const Type& type, const Payload& payload, const std::string& name, Module& module) {
  std::vector<const Payload*> leaves;
  collect_leaves(payload, leaves);
  if (leaves.size() == 1 && leaves[0]->kind == Payload::Kind::Blob) {
    return add_constant(
        module,
        {.name = name, .type = type, .path = leaves[0]->text, .offset = leaves[0]->offset, .span = leaves[0]->span});
  }
  if (!type.dtype && !leaves.empty() && leaves[0]->kind == Payload::Kind::String) {
    if (payload.items[0].kind == Payload::Kind::String) return Arg::literal(leaves[0]->text);
    Value::Tuple strings;
    for (const Payload* leaf : leaves) strings.emplace_back(leaf->text);
    return Arg::literal(std::move(strings));
  }

  const bool is_list = type.kind == Type::Kind::List && type.elements.size() == 1 && type.elements[0].dtype;
  const TensorType tensor_type = is_list ? TensorType{*type.elements[0].dtype, {std::ssize(leaves)}}
                                         : type.fixed().value_or(spelled_type(payload, leaves));
  if (std::ssize(leaves) != element_count(tensor_type.shape)) {
    throw bad_input("{} has {} elements, but {} are given", to_string(tensor_type), element_count(tensor_type.shape),
                    leaves.size())
        .at(payload.span);
  }
  std::vector<Scalar> elements;
  elements.reserve(leaves.size());
  for (const Payload* leaf : leaves) elements.push_back(to_scalar(tensor_type.dtype, leaf->span));
  Tensor tensor = tensor_of(tensor_type, elements);
  if (type.dtype || is_list || tensor_type.dtype != DType::F64) return Arg::literal(std::move(tensor));
  return add_constant(
      module, {.kind = Constant::Kind::Untyped, .name = name, .numbers = std::move(tensor), .span = payload.span});
}

}  // namespace assay::mil
