#include "ir/type.h"

#include "ir/error.h"

namespace assay {
namespace {

std::string dims_text(const Type& type, const std::vector<Symbol>& symbols) {
  if (!type.dims) return "[...]";
  std::vector<std::string> dims;
  for (const Dim& dim : *type.dims) {
    dims.push_back(dim.expr ? to_string(*dim.expr, symbols) : dim.is_unknown() ? "?" : std::to_string(dim.size));
  }
  return "[" + listed(dims) + "]";
}

}  // namespace

Type Type::of(const TensorType& tensor) {
  std::vector<Dim> dims;
  for (const int64_t size : tensor.shape) dims.push_back({.size = size});
  return {.kind = Kind::Tensor, .dtype = tensor.dtype, .dims = std::move(dims)};
}

std::optional<TensorType> Type::fixed() const {
  if (!dtype || !dims) return std::nullopt;
  TensorType tensor{*dtype, {}};
  for (const Dim& dim : *dims) {
    if (dim.size < 0) return std::nullopt;
    tensor.shape.push_back(dim.size);
  }
  return tensor;
}

std::string to_string(const Type& type, const std::vector<Symbol>& symbols) {
  std::string dtype(type.dtype ? name_of(*type.dtype) : "tensor");
  std::vector<std::string> elements;
  for (const Type& element : type.elements) elements.push_back(to_string(element, symbols));
  switch (type.kind) {
    case Type::Kind::Any: return "anything";
    case Type::Kind::Object: return "object";
    case Type::Kind::Lost: return "tensor of lost type";
    case Type::Kind::Tensor: return dtype + dims_text(type, symbols);
    case Type::Kind::Shape: return "shape" + dims_text(type, symbols);
    case Type::Kind::Scalar: return dtype;
    case Type::Kind::String: return "string";
    case Type::Kind::Tuple: return "(" + listed(elements, 3) + ")";
    case Type::Kind::State: return "state " + dtype + dims_text(type, symbols);
    case Type::Kind::List: return "list of " + listed(elements);
  }
  return "";
}

}  // namespace assay
