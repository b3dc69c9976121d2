// The usual cases of loads and stores, inline. Whatever is unusual goes to `load_one` and `store_one`, which define
// them.
#include <cstring>

#include "interp/tir/plain/machine.h"
#include "ops/numeric/rounding.h"

namespace assay::tir::plain {
namespace {

struct Half {
  uint16_t bits;
};

[[gnu::noinline]] const float* make_half_values() {
  static std::array<float, 1 << 16> values;
  for (size_t bits = 0; bits < values.size(); ++bits)
    values.at(bits) = static_cast<float>(decode(DType::F16, bits).real);
  return values.data();
}

float widened(Half half) {
  static const float* const values = make_half_values();
  return values[half.bits];
}

// What one access instruction needs, held apart from the machine so that it can stay in the processor's registers.
template <bool kVaries>
class Cursor {
 public:
  Cursor(const Machine& machine, const Instruction& in)
      : Cursor(machine, in, machine.memory[in.owner], machine.uniform(in.b)) {}

  // False unless the thread's element is in range, and already this worker's if that matters.
  bool find(int thread, uint64_t& place) const {
    const Datum& own = own_[thread];
    const uint64_t element = own.value.integer + shared_;
    if (own.poison != 0 || element >= count_) return false;
    place = kVaries ? element * copies_ + copy_of_[thread] : element;
    return !claims_ || claims_[element].load(std::memory_order_relaxed) == worker_;
  }

  Poison mark(uint64_t place) const { return marks ? marks[place] : 1; }

  template <class Cell>
  Cell cell(uint64_t place) const {
    Cell value;
    std::memcpy(&value, data + place * sizeof(Cell), sizeof(Cell));
    return value;
  }

  // False unless the thread's element is a good value in memory of a usual type.
  template <class Real>
  bool read(int thread, Real& value) const {
    uint64_t place = 0;
    if (!find(thread, place) || mark(place) != 1) return false;
    if (held_ == DType::F32) {
      value = cell<float>(place);
    } else if (held_ == DType::F16) {
      value = widened(cell<Half>(place));
    } else if (held_ == DType::F64 && std::is_same_v<Real, double>) {
      value = static_cast<Real>(cell<double>(place));
    } else {
      return false;
    }
    return true;
  }

  std::byte* const data;
  Poison* const marks;

 private:
  Cursor(const Machine& machine, const Instruction& in, const Memory& memory, const Datum& b)
      : data(memory.data),
        marks(memory.marks),
        own_(machine[in.a]),
        shared_(static_cast<uint64_t>(b.value.integer) * in.factor + in.constant),
        count_(memory.is_direct && b.poison == 0 ? memory.count : 0),
        copies_(memory.copies),
        copy_of_(memory.copy_of),
        claims_(memory.claims),
        worker_(machine.worker()),
        held_(memory.layout.held) {}

  Operand own_;
  uint64_t shared_;
  uint64_t count_;
  uint64_t copies_;
  const int* copy_of_;
  const std::atomic<uint32_t>* claims_;
  uint32_t worker_;
  DType held_;
};

template <class Cell>
Scalar value_of(Cell cell) {
  if constexpr (std::is_same_v<Cell, Half>) {
    return Scalar::of_real(widened(cell));
  } else if constexpr (std::is_floating_point_v<Cell>) {
    return Scalar::of_real(cell);
  } else {
    return Scalar::of_integer(+cell);
  }
}

template <class Cell>
Cell cell_of(Scalar value) {
  if constexpr (std::is_same_v<Cell, Half>) {
    return {static_cast<uint16_t>(encode(DType::F16, value))};
  } else if constexpr (std::is_floating_point_v<Cell>) {
    return std::isnan(value.real) ? std::numeric_limits<Cell>::quiet_NaN() : static_cast<Cell>(value.real);
  } else {
    return static_cast<Cell>(value.integer);
  }
}

template <class Cell>
uint64_t bits_in(const Cell& cell) {
  uint64_t bits = 0;
  std::memcpy(&bits, &cell, sizeof cell);
  return bits;
}

template <class Cell, bool kVaries>
[[gnu::flatten]] void load_cells(Machine& machine, const Instruction& in) {
  const Cursor<kVaries> cursor(machine, in);
  Datum* const out = machine[in.out].first;
  for_threads<kVaries>(machine, [&](int thread) {
    uint64_t place = 0;
    if (!cursor.find(thread, place) || cursor.mark(place) == 0) [[unlikely]]
      return load_one(machine, in, thread);
    out[thread].poison = cursor.mark(place) - 1;
    out[thread].value = value_of(cursor.template cell<Cell>(place));
  });
}

template <class Cell, bool kVaries>
[[gnu::flatten]] void store_cells(Machine& machine, const Instruction& in) {
  const Cursor<kVaries> cursor(machine, in);
  const Operand values = machine[in.c];
  for_threads<kVaries>(machine, [&](int thread) {
    uint64_t place = 0;
    if (!cursor.find(thread, place)) [[unlikely]]
      return store_one(machine, in, thread);
    const Cell cell = cell_of<Cell>(values[thread].value);
    const Poison mark = values[thread].poison + 1;
    if (bool& was_changed = machine.memory[in.owner].was_changed; !kVaries && !was_changed && cursor.marks[place] != 0)
      was_changed = cursor.marks[place] != mark || bits_in(cell) != bits_in(cursor.template cell<Cell>(place));
    std::memcpy(cursor.data + place * sizeof(Cell), &cell, sizeof(Cell));
    cursor.marks[place] = mark;
  });
}

[[gnu::noinline]] void run_out_of_line(Machine& machine, const Code& code) { machine.execute(code); }

// The body is three loads, a product and a sum. It runs only if this finds something unusual.
template <DType kProduct, DType kSum, bool kVaries>
[[gnu::flatten]] void add_product(Machine& machine, const Instruction& in) {
  // A float16 product or sum that is first rounded to float32 comes out the same.
  using Real = std::conditional_t<kSum == DType::F64, double, float>;
  const auto rounded = [](DType dtype, Real value) {
    return dtype == DType::F16 ? static_cast<Real>(round_to(DType::F16, value)) : value;
  };
  Datum* const out = machine[in.body[4].out].first;
  const auto compute = [&](int thread, const auto& read) {
    std::array<Real, 3> x{};
    if (!read(0, thread, x[0]) || !read(1, thread, x[1]) || !read(2, thread, x[2])) [[unlikely]]
      return false;
    out[thread].value.real = rounded(kSum, x[0] + rounded(kProduct, x[1] * x[2]));
    out[thread].poison = 0;
    return true;
  };
  const auto cursor = [&](size_t load) { return Cursor<kVaries>(machine, in.body[load]); };
  bool is_usual = true;
  if constexpr (kVaries) {
    const auto read = [sums = cursor(0), left = cursor(1), right = cursor(2)](size_t load, int thread, Real& value) {
      return load == 0 ? sums.read(thread, value) : load == 1 ? left.read(thread, value) : right.read(thread, value);
    };
    for (const int thread : machine.active) is_usual &= compute(thread, read);
  } else {
    // Three cursors at once would not fit in the processor's registers.
    is_usual = compute(0, [&](size_t load, int thread, Real& value) { return cursor(load).read(thread, value); });
  }
  if (!is_usual) run_out_of_line(machine, in.body);
}

void load_any(Machine& machine, const Instruction& in) {
  for (const int thread : machine.threads_of(in)) load_one(machine, in, thread);
}

void store_any(Machine& machine, const Instruction& in) {
  for (const int thread : machine.threads_of(in)) store_one(machine, in, thread);
}

template <class Cell>
std::array<Handler, 4> handlers_for() {
  return {load_cells<Cell, false>, load_cells<Cell, true>, store_cells<Cell, false>, store_cells<Cell, true>};
}

std::array<Handler, 4> handlers_for(DType held) {
  switch (held) {
    case DType::F16: return handlers_for<Half>();
    case DType::F32: return handlers_for<float>();
    case DType::F64: return handlers_for<double>();
    case DType::I8: return handlers_for<int8_t>();
    case DType::I32: return handlers_for<int32_t>();
    case DType::U32: return handlers_for<uint32_t>();
    case DType::I64: return handlers_for<int64_t>();
    default: return {load_any, load_any, store_any, store_any};
  }
}

template <DType kProduct, DType kSum>
Handler add_product_for(bool varies) {
  return varies ? add_product<kProduct, kSum, true> : add_product<kProduct, kSum, false>;
}

}  // namespace

Handler load(DType held, bool varies, bool is_watched) {
  return is_watched ? load_any : handlers_for(held)[varies ? 1 : 0];
}

Handler store(DType held, bool varies, bool is_watched) {
  return is_watched ? store_any : handlers_for(held)[varies ? 3 : 2];
}

Handler sum_of_product(DType product, DType sum, bool varies) {
  using enum DType;
  if (product == F16 && sum == F32) return add_product_for<F16, F32>(varies);
  if (product != sum) return nullptr;
  if (sum == F16) return add_product_for<F16, F16>(varies);
  if (sum == F32) return add_product_for<F32, F32>(varies);
  return sum == F64 ? add_product_for<F64, F64>(varies) : nullptr;
}

}  // namespace assay::tir::plain
