// The values of a function's symbolic dimensions, and the matching of values against declared types that finds them.
#pragma once

#include <optional>

#include "ir/type.h"
#include "ir/value.h"

namespace assay {

class Symbols {
 public:
  explicit Symbols(const std::vector<Symbol>& symbols) : symbols_(&symbols), values_(symbols.size()) {}

  const std::vector<Symbol>& declared() const { return *symbols_; }
  const std::optional<Scalar>& operator[](size_t id) const { return values_[id]; }
  void set(size_t id, const Value& number);

  // Null if the expression has a symbol with no value.
  std::optional<Scalar> try_evaluate(const Expr& expr) const;
  Scalar evaluate(const Expr& expr) const;
  // The type's sizes, if all of them can be told.
  std::optional<Shape> try_sizes(const Type& type) const;
  TensorType tensor_type(const Type& type) const;
  // The names of the symbols in `type` that have no value.
  std::vector<std::string> open_symbols(const Type& type) const;

  // Gives each symbol that stands alone in `type`, and has no value yet, the size that `value` has there.
  void learn(const Type& type, const Value& value);
  // Throws unless `value` can be of `type`. `what` names it.
  void require(const Type& type, const Value& value, std::string_view what) const;

 private:
  bool fits(const Type& type, const Value& value) const;

  const std::vector<Symbol>* symbols_;
  std::vector<std::optional<Scalar>> values_;
};

}  // namespace assay
