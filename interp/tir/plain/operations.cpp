// Arithmetic. `any_operation` is the definition; the others are the same for one common case, with nothing to decide.
#include "interp/tir/plain/machine.h"
#include "ops/assumptions.h"
#include "ops/numeric/arithmetic.h"

namespace assay::tir::plain {
namespace {

using enum ScalarOp;

// out = op(a, b), or for Fma op(a, b, c). An operation on one operand has it as b too.
void any_operation(Machine& machine, const Instruction& in) {
  for (const int thread : machine.threads_of(in)) {
    const Datum a = machine[in.a][thread];
    const Datum b = machine[in.b][thread];
    const Datum c = machine[in.c][thread];
    Datum& out = machine[in.out][thread];
    out = {.poison = either(either(a.poison, b.poison), c.poison)};
    if (out.poison != 0) continue;
    if (in.op == Fma) {
      out.value.real = fused_multiply_add(in.to, a.value.real, b.value.real, c.value.real);
      continue;
    }
    try {
      out.value = apply(in.op, in.from, in.to, a.value, b.value);
    } catch (Error& error) {
      throw machine.located(error.at(in.expr->span), in, thread);
    }
    if (!machine.watcher || !in.expr) continue;
    machine.show_thread(thread);
    machine.watcher->computed(*in.expr, a.value, b.value, out.value);
  }
}

template <bool kVaries, class Function>
[[gnu::always_inline]] inline void map(Machine& machine, const Instruction& in, const Function& function) {
  const Operand a = machine[in.a];
  const Operand b = machine[in.b];
  Datum* const out = machine[in.out].first;
  for_threads<kVaries>(machine, [&](int thread) {
    out[thread].value = function(a[thread].value, b[thread].value);
    out[thread].poison = either(a[thread].poison, b[thread].poison);
  });
}

template <ScalarOp kOp, DType kType, bool kVaries>
void real_operation(Machine& machine, const Instruction& in) {
  map<kVaries>(machine, in, [](Scalar a, Scalar b) {
    const double x = a.real;
    const double y = b.real;
    return Scalar::of_real(round_to(kType, kOp == Add ? x + y : kOp == Sub ? x - y : kOp == Mul ? x * y : x));
  });
}

// Only for operations that cannot fault.
template <ScalarOp kOp, bool kVaries>
void integer_operation(Machine& machine, const Instruction& in) {
  map<kVaries>(machine, in, [to = in.to](Scalar a, Scalar b) {
    const int64_t result = integer_function(kOp, DType::I64, a.integer, b.integer);
    return Scalar::of_integer(is_comparison(kOp) || kOp == BitAnd || kOp == BitOr ? result : wrap_to(to, result));
  });
}

template <DType kType, bool kVaries>
Handler real_handler(ScalarOp op) {
  switch (op) {
    case Add: return real_operation<Add, kType, kVaries>;
    case Sub: return real_operation<Sub, kType, kVaries>;
    case Mul: return real_operation<Mul, kType, kVaries>;
    case Cast: return real_operation<Cast, kType, kVaries>;
    default: return any_operation;
  }
}

// out = a ? b : c
template <bool kVaries>
void choose(Machine& machine, const Instruction& in) {
  const Operand a = machine[in.a];
  const Operand b = machine[in.b];
  const Operand c = machine[in.c];
  Datum* const out = machine[in.out].first;
  for_threads<kVaries>(machine, [&](int thread) {
    const Datum& chosen = a[thread].value.integer != 0 ? b[thread] : c[thread];
    out[thread].value = chosen.value;
    out[thread].poison = either(a[thread].poison, chosen.poison);
  });
}

template <bool kVaries>
Handler quick_handler(const Instruction& in) {
  if (is_float(in.from)) {
    if (in.to == DType::F16) return real_handler<DType::F16, kVaries>(in.op);
    if (in.to == DType::F32) return real_handler<DType::F32, kVaries>(in.op);
    return in.to == DType::F64 ? real_handler<DType::F64, kVaries>(in.op) : any_operation;
  }
  switch (in.from == DType::U64 ? Select : in.op) {
    case Add: return integer_operation<Add, kVaries>;
    case Sub: return integer_operation<Sub, kVaries>;
    case Mul: return integer_operation<Mul, kVaries>;
    case BitAnd: return integer_operation<BitAnd, kVaries>;
    case BitOr: return integer_operation<BitOr, kVaries>;
    case Equal: return integer_operation<Equal, kVaries>;
    case Less: return integer_operation<Less, kVaries>;
    case LessEqual: return integer_operation<LessEqual, kVaries>;
    default: return any_operation;
  }
}

// out = a + b * factor + constant
template <bool kVaries>
void add_multiple(Machine& machine, const Instruction& in) {
  map<kVaries>(machine, in, [factor = static_cast<uint64_t>(in.factor), constant = in.constant](Scalar a, Scalar b) {
    return Scalar::of_integer(static_cast<int64_t>(a.integer + b.integer * factor + constant));
  });
}

// out = a // constant or a % constant, for a positive constant
template <ScalarOp kOp, bool kVaries>
void divide(Machine& machine, const Instruction& in) {
  const int64_t divisor = in.constant;
  if ((divisor & (divisor - 1)) == 0) {
    return map<kVaries>(machine, in, [divisor, shift = std::countr_zero<uint64_t>(divisor)](Scalar a, Scalar) {
      return Scalar::of_integer(kOp == FloorDiv ? a.integer >> shift : a.integer & (divisor - 1));
    });
  }
  map<kVaries>(machine, in, [divisor](Scalar a, Scalar) {
    return Scalar::of_integer(integer_division(kOp, DType::I64, a.integer, divisor));
  });
}

// out = a * c if a is in [0, b), and otherwise so far below zero that no other axis makes up for it
template <bool kVaries>
void scale_index(Machine& machine, const Instruction& in) {
  constexpr int64_t kOutside = -(int64_t{1} << 56);
  const Operand a = machine[in.a];
  const Operand b = machine[in.b];
  const Operand c = machine[in.c];
  Datum* const out = machine[in.out].first;
  for_threads<kVaries>(machine, [&](int thread) {
    const int64_t index = a[thread].value.integer;
    const auto offset = static_cast<int64_t>(static_cast<uint64_t>(index) * c[thread].value.integer);
    out[thread].value.integer = index >= 0 && index < b[thread].value.integer ? offset : kOutside;
    out[thread].poison = either(a[thread].poison, either(b[thread].poison, c[thread].poison));
  });
}

// out = a
template <bool kVaries>
void copy(Machine& machine, const Instruction& in) {
  map<kVaries>(machine, in, [](Scalar a, Scalar) { return a; });
}

}  // namespace

// out = T.round(a), where nothing says which way ties go. One that could go either way is poison.
void round_either_way(Machine& machine, const Instruction& in) {
  for (const int thread : machine.threads_of(in)) {
    const Datum a = machine[in.a][thread];
    Datum& out = machine[in.out][thread];
    out = {Scalar::of_real(real_function(RoundEven, a.value.real, 0)), a.poison};
    if (a.poison != 0 || !(std::fabs(out.value.real) < std::fabs(real_function(RoundAway, a.value.real, 0)))) continue;
    out.poison = machine.new_poison();
    if (out.poison == machine.stop_at) throw machine.located(ask_for("round").at(in.expr->span), in, thread);
  }
}

Handler operation(const Instruction& instruction, bool is_watched) {
  if (instruction.op == Select) return instruction.varies ? choose<true> : choose<false>;
  if (is_watched) return any_operation;
  return instruction.varies ? quick_handler<true>(instruction) : quick_handler<false>(instruction);
}

Handler multiply_add(bool varies) { return varies ? add_multiple<true> : add_multiple<false>; }
Handler check_index(bool varies) { return varies ? scale_index<true> : scale_index<false>; }
Handler move(bool varies) { return varies ? copy<true> : copy<false>; }

Handler divide_by_constant(const Instruction& instruction) {
  if (instruction.op == FloorDiv) return instruction.varies ? divide<FloorDiv, true> : divide<FloorDiv, false>;
  return instruction.varies ? divide<FloorMod, true> : divide<FloorMod, false>;
}

}  // namespace assay::tir::plain
