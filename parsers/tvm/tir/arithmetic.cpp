// The intrinsics that compute a scalar from scalars.
#include "ops/numeric/rounding.h"
#include "parsers/tvm/tir/site.h"

namespace assay::tvm {
namespace {

using enum ScalarOp;

ExprPtr primitive(Site& site) {
  const Spelling spelling = find_spelling(site.name()).value_or(Spelling{});
  if (operand_count(spelling.op) == 1) return make_apply(spelling.op, {site.value(0)}, site.py.span);
  return site.scalars.read_binary(spelling, site[0], site[1], site.py.span);
}

std::string elementary_names() {
  std::string names = "pow power atan2 hypot";
  for (size_t op = 0; op < std::size(kScalarOps); ++op) {
    if (is_elementary(static_cast<ScalarOp>(op))) names += " " + std::string(kScalarOps[op].name);
  }
  return names;
}

ExprPtr connective(Site& site) {
  const bool is_or = site.name() == "Or" || site.name() == "any";
  if (!site.has(1)) return site.value(0).as(DType::Bool);
  Ex result = site.scalars.read_connective(is_or, site[0], site[1], site.py.span);
  for (size_t i = 2; site.has(i); ++i) {
    if (i > Nesting::kLimit) throw bad_input("this has more than {} operands", Nesting::kLimit).at(site.py.span);
    const Ex next = site.value(i).as(DType::Bool);
    result = is_or ? select(result, truth(true), next) : both(result, next);
  }
  return result;
}

ExprPtr limit_of_type(Site& site) {
  const DType dtype = read_vector_type(site.py.required(0, "dtype")).dtype;
  const bool is_lowest = site.name() == "min_value";
  Scalar value = is_lowest ? lowest_value(dtype) : highest_value(dtype);
  if (is_float(dtype) && site.name() != "infinity") value.real = (is_lowest ? -1 : 1) * format_of(dtype).largest;
  return make_constant(dtype, value, site.py.span);
}

ExprPtr classify(Site& site) {
  const Ex x = site.value(0);
  if (!is_float(x->dtype)) return truth(site.name() == "isfinite");
  if (site.name() == "isnan") return applied(NotEqual, x, x);
  const Ex infinity = make_constant(DType::F64, highest_value(DType::F64), site.py.span);
  return site.name() == "isinf" ? equal(applied(Abs, x), infinity) : applied(Abs, x) < infinity;
}

ExprPtr next_after(Site& site) {
  const Ex x = site.value(0);
  const Ex goal = site.scalars.read_as(site[1], x->dtype);
  if (!is_float(x->dtype)) throw bad_input("nextafter is not defined on {}", name_of(x->dtype)).at(site.py.span);
  const DType word = parse_dtype(fmt::format("int{}", bits_of(x->dtype))).value_or(DType::I64);
  const Ex magnitude = make_reinterpret(applied(Abs, x), word);
  const Ex grows = select(equal(x, 0), truth(true), equal(x < goal, 0 < x));
  const Ex moved = make_reinterpret((magnitude + select(grows, 1, -1)).as(word), x->dtype);
  return select(select(x < goal, truth(true), goal < x), applied(CopySign, moved, select(equal(x, 0), goal, x)),
                select(equal(x, goal), goal, x + goal));
}

// In two steps, since the power of two alone may leave the range where the product does not.
ExprPtr load_exponent(Site& site) {
  const Ex x = site.value(0);
  const Ex power = applied(Max, applied(Min, site.value(1).as(DType::F64), 2046), -2046);
  const Ex half = power / 2;
  return (x.as(DType::F64) * applied(Exp2, half) * applied(Exp2, power - half)).as(x->dtype);
}

ExprPtr log_add_exp(Site& site) {
  const Ex a = site.value(0);
  const Ex b = site.value(1);
  return applied(Log, applied(Exp, a.as(DType::F64)) + applied(Exp, b.as(DType::F64))).as((a + b)->dtype);
}

ExprPtr multiply_add(Site& site) {
  const Ex a = site.value(0);
  const Ex b = site.scalars.read_as(site[1], a->dtype);
  const Ex c = site.scalars.read_as(site[2], a->dtype);
  return is_float(a->dtype) ? make_apply(Fma, {a, b, c}, site.py.span) : ExprPtr(a * b + c);
}

// x * y / 2^q, shifted left and right, with halves rounded up.
ExprPtr fixed_point_product(const Ex& x, const Ex& y, const Ex& q, const Ex& left, const Ex& right) {
  const Ex product = (x.as(DType::I64) << left) * y.as(DType::I64);
  return ((product + (Ex(1).as(DType::I64) << (right + q - 1))) >> (right + q)).as(DType::I32);
}

ExprPtr let_expression(Site& site) {
  KernelBuilder& kernel = site.kernel();
  const Py& bindings = site.py.required(1, "where");
  if (bindings.kind != Py::Kind::Dict) throw site.unsupported("without `where`");
  const size_t scope = kernel.names.open();
  for (size_t i = 0; i < bindings.items.size(); i += 2)
    kernel.define(bindings.items[i], kernel.read_lanes(bindings.items[i + 1]));
  ExprPtr value = site.value(0);
  kernel.names.close(scope);
  return value;
}

}  // namespace

Intrinsics arithmetic_intrinsics() {
  return {
      {"Add Sub Mul add sub mul neg abs fabs copysign", "One operation, rounded or wrapped to its type", primitive},
      {"Div div truncdiv Mod truncmod fmod", "Division that truncates on integers, and its remainder", primitive},
      {"FloorDiv floordiv indexdiv FloorMod floormod indexmod", "Division that floors, and its remainder", primitive},
      {"ceildiv", "(a + b - 1) // b",
       [](Site& s) -> ExprPtr {
         const Ex divisor = s.value(1);
         return (s.value(0) + divisor - 1) / divisor;
       }},
      {"Min min Max max", "a < b ? a : b, and a > b ? a : b", primitive},
      {"EQ NE LT LE GT GE equal not_equal less less_equal", "A comparison; with a NaN, only != holds", primitive},
      {"bitwise_and bitwise_or bitwise_xor bitwise_not BitwiseAnd BitwiseOr BitwiseXor BitwiseNot",
       "The operation on each bit", primitive},
      {"shift_left shift_right LShift RShift", "A shift, arithmetic on signed types; by the width or more, a fault",
       primitive},
      {"popcount clz", "The number of bits that are set, or of leading zeros", primitive},
      {"floor ceil trunc nearbyint", "A whole number; nearbyint takes ties to even", primitive},
      {"round", "The nearest whole number; ties go as the dump's release has them", primitive},
      {elementary_names(), "The function, evaluated in float64 and rounded once", primitive},
      {"logaddexp", "log(exp(a) + exp(b)), evaluated in float64 and rounded once", log_add_exp},
      {"ldexp", "a times 2 to the power b", load_exponent},
      {"nextafter", "The next value of a's type in the direction of b", next_after},
      {"fma", "a * b + c, rounded once", multiply_add},
      {"isnan isinf isfinite", "Whether the value is of that class", classify},
      {"min_value max_value infinity", "The least or greatest finite value of a type, or its infinity", limit_of_type},
      {"q_multiply_shift", "x * y * 2^(s - q) in 64 bits, with halves rounded up",
       [](Site& s) {
         const Ex shift = s.value(3);
         return fixed_point_product(s.value(0), s.value(1), s.value(2), applied(Max, shift, 0),
                                    applied(Max, 0 - shift, 0));
       }},
      {"q_multiply_shift_per_axis", "The same, with the two shifts given apart",
       [](Site& s) {
         return fixed_point_product(s.value(0), s.value(1), s.value(4), select(s.value(5), s.value(2), 0), s.value(3));
       }},
      {"Cast cast", "A conversion: floats round, integers wrap, and a float becomes an integer by saturating",
       [](Site& s) {
         const bool type_first = s.name() == "Cast";
         const DType dtype = read_vector_type(s.py.required(type_first ? 0 : 1, "dtype")).dtype;
         return make_cast(s.scalars.read(s.py.required(type_first ? 1 : 0, "value")), dtype);
       }},
      {"Select if_then_else", "One of two values; the other is not evaluated",
       [](Site& s) { return s.scalars.read_select(s[0], s[1], s[2], s.py.span); }},
      {"And Or all any", "A connective, evaluated only as far as it needs", connective},
      {"Not", "The negation",
       [](Site& s) { return make_apply(BitNot, {s.scalars.read_as(s[0], DType::Bool)}, s.py.span); }},
      {"Let", "An expression with names bound for it alone", let_expression},
      {"likely tvm_thread_invariant ignore_loop_partition meta_var", "Its operand; the rest is a hint",
       [](Site& s) -> ExprPtr { return s.value(0); }},
      {"IntImm FloatImm", "A literal of the given type",
       [](Site& s) { return s.scalars.read_as(s[1], read_dtype(s[0])); }},
      {"undef", "A value that must not reach a result",
       [](Site& s) {
         const DType dtype = parse_dtype(s.skip_type()).value_or(DType::I32);
         return s.kernel().element(s.kernel().scratch("<T.undef>", dtype, 1, "local", s.py.span), s.py.span);
       }},
      {"assume start_profile_intrinsic end_profile_intrinsic hint", "Nothing", [](Site&) { return ExprPtr(); }},
  };
}

}  // namespace assay::tvm
