// The language that graph ops are written in: arithmetic on whole tensors, with NumPy's broadcasting.
// Each operation rounds to its type. Nothing is computed until a tensor is needed; then a whole term runs in one pass.
#pragma once

#include <memory>

#include "ir/scalar.h"
#include "ir/tensor.h"

namespace assay {

class Term {
 public:
  Term(Tensor tensor, Precision precision);
  // Likewise, but if `tensor` is a term that has not been computed, it joins this one and never is.
  static Term fusing(const Tensor& tensor, Precision precision);
  // A term that can fault is not, so that the fault is reported at its own op.
  static bool is_fusable(const Tensor& tensor);
  static Term constant(DType dtype, Scalar value, Precision precision);
  // Each element's index along `axis`, as int64.
  static Term position(const Shape& shape, size_t axis, Precision precision);
  // The operands must agree in type. Select takes the condition first.
  static Term apply(ScalarOp op, std::vector<Term> args);
  // For each position, the element of the storage that lies `offsets` beyond the one in `view`.
  static Term gather(Tensor view, const Term& offsets);

  DType dtype() const;
  const Shape& shape() const;
  Precision precision() const;
  Term like(double value) const;
  Term as(DType dtype) const;
  Term broadcast_to(const Shape& shape) const;
  // That of the standard normal distribution below each element.
  Term normal_probability() const;
  // As int64. An element outside [0, extent) is a fault.
  Term checked(int64_t extent) const;

  // A row-major tensor, computed when it is first needed.
  Tensor tensor() const;
  // Computes the term now, into a view of memory that nothing else reads yet.
  void store(const Tensor& out) const;
  // Add, Mul, MaxOrNan or MinOrNan over `axes`, which stay with extent 1. Floats are combined and returned in float64.
  Term reduce(ScalarOp op, const std::vector<size_t>& axes) const;

  struct Node;

 private:
  explicit Term(Node node);

  std::shared_ptr<const Node> node_;
};

#define ASSAY_TERM_OPERATOR(name, op)                                                          \
  inline Term name(const Term& a, const Term& b) { return Term::apply(ScalarOp::op, {a, b}); } \
  inline Term name(const Term& a, double b) { return name(a, a.like(b)); }                     \
  inline Term name(double a, const Term& b) { return name(b.like(a), b); }
ASSAY_TERM_OPERATOR(operator+, Add)
ASSAY_TERM_OPERATOR(operator-, Sub)
ASSAY_TERM_OPERATOR(operator*, Mul)
ASSAY_TERM_OPERATOR(operator/, Div)
ASSAY_TERM_OPERATOR(less, Less)
ASSAY_TERM_OPERATOR(less_equal, LessEqual)
ASSAY_TERM_OPERATOR(equal, Equal)
ASSAY_TERM_OPERATOR(maximum, MaxOrNan)
ASSAY_TERM_OPERATOR(minimum, MinOrNan)
#undef ASSAY_TERM_OPERATOR

inline Term operator-(const Term& x) { return Term::apply(ScalarOp::Neg, {x}); }
inline Term abs(const Term& x) { return Term::apply(ScalarOp::Abs, {x}); }
inline Term exp(const Term& x) { return Term::apply(ScalarOp::Exp, {x}); }
inline Term log(const Term& x) { return Term::apply(ScalarOp::Log, {x}); }
inline Term log1p(const Term& x) { return Term::apply(ScalarOp::Log1p, {x}); }
inline Term tanh(const Term& x) { return Term::apply(ScalarOp::Tanh, {x}); }
inline Term sqrt(const Term& x) { return Term::apply(ScalarOp::Sqrt, {x}); }
inline Term select(const Term& condition, const Term& a, const Term& b) {
  return Term::apply(ScalarOp::Select, {condition, a, b});
}

// The same elements in memory, row-major, a whole number of bytes each: `tensor` itself if it is that already.
Tensor dense(const Tensor& tensor);
// A copy in memory of its own, held as `precision` asks.
Tensor copied(const Tensor& tensor, Precision precision);
// A view if strides can express it, and otherwise a deferred copy.
Tensor reshaped(const Tensor& tensor, const Shape& shape);
// Every element, in row-major order.
std::vector<Scalar> elements_of(const Tensor& tensor);
Tensor tensor_of(TensorType type, const std::vector<Scalar>& elements);

}  // namespace assay
