// Turns operations on forms into instructions.
//
// Index arithmetic is most of a kernel's text, so it is kept as sums until a register is needed. An instruction that
// cannot fault goes to the outermost scope in which its operands are known, and is made only once there. Loads, stores
// and whatever can fault stay where the text has them, in its order.
#pragma once

#include <map>

#include "interp/tir/plain/code.h"

namespace assay::tir::plain {

struct Range {
  __int128 low = INT64_MIN;
  __int128 high = INT64_MAX;
};

Range range_of(DType dtype);
Range range_of(const Form& form);
inline Form constant(int64_t value) { return {.constant = Scalar::of_integer(value)}; }
inline Form form_of(const Atom& atom) { return {.terms = {{atom}}}; }
// a + b * factor, with no wrapping.
Form add(Form a, const Form& b, int64_t factor = 1);
bool varies(const Form& form);
// Whether the cast keeps every floating-point value, and so is no instruction.
constexpr bool widens(DType from, DType to) {
  return is_float(from) && (to == DType::F64 || (to == DType::F32 && from != DType::F64));
}

class Emitter {
 public:
  explicit Emitter(Program& program) : program_(program), scopes_(1) {}

  int32_t threads = 1;  // that a register may need room for
  const Place* place = nullptr;

  size_t level() const { return scopes_.size() - 1; }
  void open_scope();
  Code close_scope();
  void emit(Instruction instruction);
  // Gives back the transient registers that were made after `transient_mark` was taken.
  int32_t transient_mark() const { return transient_slots_; }
  void release(int32_t mark) { transient_slots_ = mark; }

  Atom new_atom(bool varies, bool is_transient, Range range = {});
  // The same value, for use in later statements. Its registers must not be released before them.
  static Form kept(Form form);
  Atom atom_of(const Form& form);
  Register register_of(const Form& form) { return atom_of(form).where; }
  // Sets `a`, `b`, `factor` and `constant` to make up the number of an element.
  void set_element(Instruction& access, const Form& element);

  // `expr` is where a fault would be. With `is_literal`, the operation is done here and as it is.
  Form apply(ScalarOp op, DType from, DType to, const std::vector<Form>& args, const Expr* expr = nullptr,
             bool is_literal = false);
  // index * stride, or far below zero if the index is not below `extent`.
  Form checked(const Form& index, const Form& extent, const Form& stride);

 private:
  using Key = std::array<int64_t, 7>;
  struct Scope {
    Code code;
    std::vector<Key> made;
  };

  Atom compute(Instruction instruction, const std::vector<Atom>& operands, Range range, bool stays = false);
  Atom sum_of(std::vector<Form::Term> terms, int64_t offset);
  Atom add_multiple(const Atom& a, const Form::Term& b, int64_t offset);
  std::optional<Form> simplified(ScalarOp op, DType to, const Form& a, const Form& b);
  Form divided(ScalarOp op, const Form& a, int64_t divisor);

  Program& program_;
  std::vector<Scope> scopes_;
  std::map<Key, Atom> made_;
  std::map<int64_t, Atom> constants_;  // by their bits
  int32_t transient_slots_ = 0;
  int atom_count_ = 1;
};

}  // namespace assay::tir::plain
