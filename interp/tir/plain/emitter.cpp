#include "interp/tir/plain/emitter.h"

#include <algorithm>
#include <utility>

#include "ir/error.h"
#include "ops/numeric/arithmetic.h"

namespace assay::tir::plain {
namespace {

using enum ScalarOp;

constexpr int64_t kLargestSum = int64_t{1} << 60;  // so that no sum of two forms overflows
constexpr int32_t kMostSlots = 1 << 27;
constexpr Atom kZero{.low = 0, .high = 0};

bool fits(const Range& range, DType dtype) {
  const Range room = range_of(dtype);
  return range.low >= std::max<__int128>(room.low, -kLargestSum) &&
         range.high <= std::min<__int128>(room.high, kLargestSum);
}

Range product_of(const Range& a, const Range& b) {
  const auto [low, high] = std::minmax({a.low * b.low, a.low * b.high, a.high * b.low, a.high * b.high});
  return {low, high};
}

int64_t floor_div(__int128 a, int64_t b) { return integer_division(FloorDiv, DType::I64, static_cast<int64_t>(a), b); }

// Of an operation on integers that `simplified` has left.
Range result_range(ScalarOp op, DType from, DType to, const std::vector<Form>& args) {
  const Range whole = range_of(to);
  if (is_float(from) || is_float(to) || from == DType::U64) return whole;
  const Range a = range_of(args[op == Select ? 1 : 0]);
  const Range b = range_of(args.back());
  Range range = whole;
  if (op == Select) range = {std::min(a.low, b.low), std::max(a.high, b.high)};
  if (op == Min) range = {std::min(a.low, b.low), std::min(a.high, b.high)};
  if (op == Max) range = {std::max(a.low, b.low), std::max(a.high, b.high)};
  if (op == BitAnd && b.low >= 0) range = {0, b.high};
  if (op == Mul && fits(a, DType::I64) && fits(b, DType::I64)) range = product_of(a, b);
  return fits(range, to) ? range : whole;
}

// Whether the comparison comes out the same for every value of a - b in `gap`.
std::optional<bool> decided(ScalarOp op, const Range& gap) {
  const bool at_low = compare<__int128>(op, gap.low, 0);
  const bool is_same = at_low == compare<__int128>(op, std::clamp<__int128>(0, gap.low, gap.high), 0) &&
                       at_low == compare<__int128>(op, gap.high, 0);
  return is_same ? std::optional(at_low) : std::nullopt;
}

bool may_be_poison(const Form& form) {
  return std::ranges::any_of(form.terms, [](const Form::Term& term) { return term.atom.may_be_poison; });
}

bool is_outer(const Form::Term& a, const Form::Term& b) {
  return std::tie(a.atom.is_transient, a.atom.level, a.atom.id) <
         std::tie(b.atom.is_transient, b.atom.level, b.atom.id);
}

// The terms that differ by thread, and those that do not.
std::pair<std::vector<Form::Term>, std::vector<Form::Term>> split(const Form& form) {
  std::pair<std::vector<Form::Term>, std::vector<Form::Term>> parts;
  for (const Form::Term& term : form.terms) (term.atom.where.step != 0 ? parts.first : parts.second).push_back(term);
  return parts;
}

}  // namespace

Range range_of(DType dtype) {
  if (is_float(dtype) || dtype == DType::U64) return {};
  return {lowest_value(dtype).integer, highest_value(dtype).integer};
}

Range range_of(const Form& form) {
  Range range{form.constant.integer, form.constant.integer};
  for (const auto& [atom, factor] : form.terms) {
    const Range part = product_of({atom.low, atom.high}, {factor, factor});
    range = {range.low + part.low, range.high + part.high};
  }
  return range;
}

// A term whose factor becomes 0 stays, since it may be poison.
Form add(Form a, const Form& b, int64_t factor) {
  const auto add_to = [&](int64_t& sum, int64_t value) {
    sum = static_cast<int64_t>(sum + static_cast<uint64_t>(value) * factor);
  };
  add_to(a.constant.integer, b.constant.integer);
  for (const Form::Term& term : b.terms) {
    const auto same =
        std::ranges::find_if(a.terms, [&](const Form::Term& other) { return other.atom.id == term.atom.id; });
    add_to((same == a.terms.end() ? a.terms.emplace_back(Form::Term{term.atom, 0}) : *same).factor, term.factor);
  }
  return a;
}

bool varies(const Form& form) {
  return std::ranges::any_of(form.terms, [](const Form::Term& term) { return term.atom.where.step != 0; });
}

void Emitter::open_scope() {
  scopes_.emplace_back();
  program_.depth = std::max(program_.depth, scopes_.size());
}

Code Emitter::close_scope() {
  for (const Key& key : scopes_.back().made) made_.erase(key);
  Code code = std::move(scopes_.back().code);
  scopes_.pop_back();
  return code;
}

void Emitter::emit(Instruction instruction) {
  instruction.place = place;
  scopes_.back().code.push_back(std::move(instruction));
}

Atom Emitter::new_atom(bool varies, bool is_transient, Range range) {
  int32_t& used = is_transient ? transient_slots_ : program_.slots;
  const int32_t first = used;
  used += varies ? threads : 1;
  if (used > kMostSlots) throw bad_input("the kernel is too large for blocks of {} threads", threads);
  program_.transient_slots = std::max(program_.transient_slots, transient_slots_);
  if (range.low < INT64_MIN || range.high > INT64_MAX) range = {};
  return {{is_transient ? -used : first, varies ? 1 : 0},
          atom_count_++,
          scopes_.size() - 1,
          is_transient,
          static_cast<int64_t>(range.low),
          static_cast<int64_t>(range.high),
          is_transient};
}

Form Emitter::kept(Form form) {
  for (Form::Term& term : form.terms) term.atom.is_transient = false;
  return form;
}

// With `stays`, the instruction is not moved out of this scope.
Atom Emitter::compute(Instruction instruction, const std::vector<Atom>& operands, Range range, bool stays) {
  Key key = {reinterpret_cast<intptr_t>(instruction.run), instruction.factor, instruction.constant,
             static_cast<int>(instruction.op) << 16 | static_cast<int>(instruction.from) << 8 |
                 static_cast<int>(instruction.to)};
  size_t level = stays ? scopes_.size() - 1 : 0;
  bool is_transient = false;
  const std::array registers = {&instruction.a, &instruction.b, &instruction.c};
  for (size_t i = 0; i < operands.size(); ++i) {
    *registers.at(i) = operands[i].where;
    key.at(4 + i) = operands[i].id;
    level = std::max(level, operands[i].level);
    is_transient |= operands[i].is_transient;
  }
  if (const auto made = made_.find(key); made != made_.end()) return made->second;
  Atom result = new_atom(instruction.varies, is_transient, range);
  result.may_be_poison = std::ranges::any_of(operands, &Atom::may_be_poison);
  instruction.out = result.where;
  instruction.place = place;
  if (!is_transient) {
    result.level = level;
    made_[key] = result;
    scopes_[level].made.push_back(key);
  }
  scopes_[result.level].code.push_back(std::move(instruction));
  return result;
}

Atom Emitter::add_multiple(const Atom& a, const Form::Term& b, int64_t offset) {
  if (a.id == kZero.id && b.factor == 1 && offset == 0) return b.atom;
  const bool each = a.where.step != 0 || b.atom.where.step != 0;
  return compute({.run = multiply_add(each), .factor = b.factor, .constant = offset, .varies = each}, {a, b.atom},
                 range_of({{{a}, b}, Scalar::of_integer(offset)}));
}

// From the outside in, so that each partial sum is made as seldom as it can be.
Atom Emitter::sum_of(std::vector<Form::Term> terms, int64_t offset) {
  std::ranges::sort(terms, is_outer);
  Atom sum = kZero;
  for (const Form::Term& term : terms) sum = add_multiple(sum, term, &term == &terms.back() ? offset : 0);
  return sum;
}

Atom Emitter::atom_of(const Form& form) {
  if (form.is_constant()) {
    const auto [known, is_new] = constants_.try_emplace(form.constant.integer);
    if (!is_new) return known->second;
    known->second = new_atom(false, false, range_of(form));
    known->second.level = 0;
    program_.constants.emplace_back(known->second.where.slot, form.constant);
    return known->second;
  }
  const auto [own, shared] = split(form);
  if (own.empty() || shared.empty()) return sum_of(form.terms, form.constant.integer);
  return add_multiple(sum_of(own, 0), {sum_of(shared, 0)}, form.constant.integer);
}

void Emitter::set_element(Instruction& access, const Form& element) {
  auto [outer, inner] = split(element);
  if (outer.empty() && !inner.empty()) {
    std::ranges::sort(inner, is_outer);
    outer = std::exchange(inner, {inner.back()});
    outer.pop_back();
  }
  const Form::Term last = inner.size() == 1 ? inner[0] : Form::Term{sum_of(inner, 0)};
  access.a = sum_of(outer, 0).where;
  access.b = last.atom.where;
  access.factor = last.factor;
  access.constant = element.constant.integer;
}

// Multiples of the divisor pass through, which leaves less to divide, and less often.
Form Emitter::divided(ScalarOp op, const Form& a, int64_t divisor) {
  Form whole = constant(floor_div(a.constant.integer, divisor));
  Form rest = constant(a.constant.integer - whole.constant.integer * divisor);
  for (const auto& [atom, factor] : a.terms) {
    factor % divisor == 0 ? whole.terms.push_back({atom, factor / divisor}) : rest.terms.push_back({atom, factor});
  }
  const Range span = range_of(rest);
  const Range quotients = {floor_div(span.low, divisor), floor_div(span.high, divisor)};
  if (quotients.low == quotients.high) {
    const Form known = constant(static_cast<int64_t>(quotients.low));
    return op == FloorDiv ? add(whole, known) : add(rest, known, -divisor);
  }
  Instruction instruction{.constant = divisor, .op = op, .varies = varies(rest)};
  instruction.run = divide_by_constant(instruction);
  const Form result =
      form_of(compute(instruction, {atom_of(rest)}, op == FloorDiv ? quotients : Range{0, divisor - 1}));
  return op == FloorDiv ? add(whole, result) : result;
}

// For integers other than uint64.
std::optional<Form> Emitter::simplified(ScalarOp op, DType to, const Form& a, const Form& b) {
  const Range x = range_of(a);
  const Range y = range_of(b);
  if (op == Cast && is_int(to) && to != DType::U64 && x.low >= range_of(to).low && x.high <= range_of(to).high)
    return a;
  if (!fits(x, DType::I64) || !fits(y, DType::I64)) return std::nullopt;
  if (is_comparison(op)) {
    const auto truth = decided(op, {x.low - y.high, x.high - y.low});
    return truth ? std::optional(constant(*truth)) : std::nullopt;
  }
  if (op == BitAnd && to == DType::Bool && (a.is_constant() || b.is_constant())) {
    const Form& other = a.is_constant() ? b : a;
    if ((a.is_constant() ? x : y).low == 1) return other;
    if (!may_be_poison(other)) return constant(0);
  }
  if (!is_int(to) || to == DType::U64) return std::nullopt;
  if ((op == Min || op == Max) && (x.high <= y.low || y.high <= x.low)) return (x.high <= y.low) == (op == Min) ? a : b;
  if (op == Add && fits({x.low + y.low, x.high + y.high}, to)) return add(a, b);
  if (op == Sub && fits({x.low - y.high, x.high - y.low}, to)) return add(a, b, -1);
  if (op == Mul && a.is_constant() && fits(product_of(x, y), to)) return add({}, b, a.constant.integer);
  if (!b.is_constant()) return std::nullopt;
  const int64_t number = b.constant.integer;
  if (op == Mul && fits(product_of(x, y), to)) return add({}, a, number);
  if (op == ShiftRight && number >= 0 && number < std::min(bits_of(to), 60))
    return divided(FloorDiv, a, int64_t{1} << number);
  if (is_division(op) && number > 0 && (op == FloorDiv || op == FloorMod || x.low >= 0))
    return divided(op == Div || op == FloorDiv ? FloorDiv : FloorMod, a, number);
  return std::nullopt;
}

Form Emitter::apply(ScalarOp op, DType from, DType to, const std::vector<Form>& args, const Expr* expr,
                    bool is_literal) {
  const Form& a = args.front();
  const Form& b = args.back();
  const Range second = is_float(from) ? Range() : range_of(b);
  const bool is_safe =
      !can_fault(op, from) || (is_shift(op) ? second.low >= 0 && second.high < bits_of(from) : second.low > 0);
  if (!is_literal && is_safe && operand_count(op) < 3) {
    if (a.is_constant() && b.is_constant()) return {.constant = assay::apply(op, from, to, a.constant, b.constant)};
    if (op == Cast && widens(from, to)) return a;
    if (auto form = is_float(from) || from == DType::U64 ? std::nullopt : simplified(op, to, a, b)) return *form;
  }
  if (op == Select && !may_be_poison(a) && args[1].is_constant() && b.is_constant() &&
      args[1].constant.integer == b.constant.integer)
    return b;
  Instruction instruction{.op = op, .from = from, .to = to, .expr = expr};
  std::vector<Atom> operands;
  for (const Form& arg : args) {
    operands.push_back(atom_of(arg));
    operands.back().is_transient |= is_literal;
    instruction.varies |= operands.back().where.step != 0;
  }
  if (operands.size() == 1) operands.push_back(operands[0]);
  instruction.run = operation(instruction, is_literal);
  return form_of(compute(instruction, operands, result_range(op, from, to, args), !is_safe));
}

Form Emitter::checked(const Form& index, const Form& extent, const Form& stride) {
  const Range span = range_of(index);
  if (stride.is_constant() && span.low >= 0 && span.high < range_of(extent).low)
    return add({}, index, stride.constant.integer);
  const bool each = varies(index) || varies(extent) || varies(stride);
  return form_of(
      compute({.run = check_index(each), .varies = each}, {atom_of(index), atom_of(extent), atom_of(stride)}, {}));
}

}  // namespace assay::tir::plain
