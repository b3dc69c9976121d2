// Types as a dump declares them. Any part may be symbolic or unknown.
#pragma once

#include <optional>

#include "ir/expr.h"
#include "ir/tensor.h"

namespace assay {

struct Dim {
  int64_t size = -1;  // if it is a number
  ExprPtr expr;       // if it is symbolic

  bool is_unknown() const { return size < 0 && !expr; }
};

struct Type {
  enum class Kind : uint8_t {
    Any,     // not declared
    Object,  // opaque
    Lost,    // declared, but a web page removed it: a tensor or a string
    Tensor,
    Shape,   // `dims` are its elements
    Scalar,  // `dims` may hold its value
    String,
    Tuple,
    State,  // a tensor that lasts from call to call
    List,
  };

  Kind kind = Kind::Any;
  std::optional<DType> dtype;
  std::optional<std::vector<Dim>> dims;
  std::vector<Type> elements;  // Tuple; for a List, the type of an element

  static Type of(const TensorType& tensor);
  // The tensor type, if nothing about it is left open.
  std::optional<TensorType> fixed() const;
};

std::string to_string(const Type& type, const std::vector<Symbol>& symbols);

}  // namespace assay
