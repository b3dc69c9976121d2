// Loads, stores and allocations. The element that an instruction names is a + b * factor + constant.
#include <cstring>

#include "interp/tir/plain/machine.h"
#include "ops/numeric/rounding.h"

namespace assay::tir::plain {
namespace {

// Of a buffer in a launch. One that is larger still has its whole logical shape, and a block uses little of it.
constexpr int64_t kMostDenseCells = 1 << 17;

bool depends_on_data(const Kernel& kernel, const std::vector<ExprPtr>& indices) {
  std::vector<bool> by_symbol(kernel.symbols.size());
  const auto depends = [&](const std::vector<ExprPtr>& exprs) {
    bool does = false;
    for (const ExprPtr& expr : exprs) {
      for_each_expr(*expr, [&](const Expr& part) {
        does |= part.kind == Expr::Kind::Load || (part.kind == Expr::Kind::Variable && by_symbol[part.id]);
      });
    }
    return does;
  };
  for_each_stmt(kernel.body, [&](const Stmt& stmt) {
    if (stmt.kind == Stmt::Kind::Let || stmt.kind == Stmt::Kind::For) by_symbol[stmt.id] = depends(stmt.exprs);
  });
  return depends(indices);
}

// The part of an element's number that all threads share.
Datum shared_part(const Machine& machine, const Instruction& in) {
  const Datum& b = machine.uniform(in.b);
  return {Scalar::of_integer(static_cast<int64_t>(static_cast<uint64_t>(b.value.integer) * in.factor + in.constant)),
          b.poison};
}

int64_t element_of(const Datum& a, const Datum& shared) {
  return static_cast<int64_t>(static_cast<uint64_t>(a.value.integer) + shared.value.integer);
}

[[gnu::noinline]] void load_one(Machine& machine, const Instruction& in, int thread) {
  const Datum& a = machine[in.a][thread];
  const Datum shared = shared_part(machine, in);
  const Poison poison = either(a.poison, shared.poison);
  machine[in.out][thread] =
      poison != 0 ? Datum{.poison = poison} : machine.load(in, *in.expr, element_of(a, shared), thread);
}

[[gnu::noinline]] void store_one(Machine& machine, const Instruction& in, int thread) {
  const Datum& a = machine[in.a][thread];
  const Datum shared = shared_part(machine, in);
  Machine::steering({.poison = either(a.poison, shared.poison)}, in, "is the index of a store");
  machine.store(in, element_of(a, shared), thread, machine[in.c][thread]);
}

void load_any(Machine& machine, const Instruction& in) {
  for (const int thread : machine.threads_of(in)) load_one(machine, in, thread);
}

void store_any(Machine& machine, const Instruction& in) {
  for (const int thread : machine.threads_of(in)) store_one(machine, in, thread);
}

struct Half {
  uint16_t bits;
};

const float* half_values() {
  static const std::vector<float> values = [] {
    std::vector<float> all;
    for (uint64_t bits = 0; bits <= UINT16_MAX; ++bits)
      all.push_back(static_cast<float>(decode(DType::F16, bits).real));
    return all;
  }();
  return values.data();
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
uint64_t bits_of_cell(const Cell& cell) {
  uint64_t bits = 0;
  std::memcpy(&bits, &cell, sizeof cell);
  return bits;
}

// The same as load_any and store_any, with the usual case inline.
template <class Cell, bool kVaries>
void load_cells(Machine& machine, const Instruction& in) {
  const Memory& memory = machine.memory[in.owner];
  const Datum shared = shared_part(machine, in);
  if (!memory.is_direct || shared.poison != 0) return load_any(machine, in);
  const Operand a = machine[in.a];
  Datum* const out = machine[in.out].first;
  const float* const halves = std::is_same_v<Cell, Half> ? half_values() : nullptr;
  for_threads<kVaries>(machine, [&, count = memory.count, copies = memory.copies](int thread) {
    const int64_t element = element_of(a[thread], shared);
    if (a[thread].poison != 0 || static_cast<uint64_t>(element) >= static_cast<uint64_t>(count))
      return load_one(machine, in, thread);
    machine.claim(memory, element);
    const int64_t place = kVaries ? element * copies + memory.copy_of[thread] : element;
    const Poison mark = memory.marks ? memory.marks[place] : 1;
    if (mark == 0) return load_one(machine, in, thread);
    Cell cell;
    std::memcpy(&cell, memory.data + place * sizeof(Cell), sizeof(Cell));
    if constexpr (std::is_same_v<Cell, Half>) {
      out[thread].value.real = halves[cell.bits];
    } else if constexpr (std::is_floating_point_v<Cell>) {
      out[thread].value.real = cell;
    } else {
      out[thread].value.integer = +cell;
    }
    out[thread].poison = mark - 1;
  });
}

template <class Cell, bool kVaries>
void store_cells(Machine& machine, const Instruction& in) {
  Memory& memory = machine.memory[in.owner];
  const Datum shared = shared_part(machine, in);
  if (!memory.is_direct || shared.poison != 0) return store_any(machine, in);
  const Operand a = machine[in.a];
  const Operand values = machine[in.c];
  auto* const cells = reinterpret_cast<Cell*>(memory.data);
  for_threads<kVaries>(machine, [&, count = memory.count, copies = memory.copies](int thread) {
    const int64_t element = element_of(a[thread], shared);
    if (a[thread].poison != 0 || static_cast<uint64_t>(element) >= static_cast<uint64_t>(count))
      return store_one(machine, in, thread);
    machine.claim(memory, element);
    const int64_t place = kVaries ? element * copies + memory.copy_of[thread] : element;
    const Scalar value = values[thread].value;
    const Cell cell = cell_of<Cell>(value);
    if constexpr (!kVaries) {
      const Poison mark = memory.marks[place];
      if (!memory.was_changed && mark != 0)
        memory.was_changed = mark != values[thread].poison + 1 || bits_of_cell(cell) != bits_of_cell(cells[place]);
    }
    cells[place] = cell;
    memory.marks[place] = values[thread].poison + 1;
  });
}

template <class Cell>
std::array<Handler, 4> handlers_for() {
  return {load_cells<Cell, false>, load_cells<Cell, true>, store_cells<Cell, false>, store_cells<Cell, true>};
}

std::array<Handler, 4> handlers_for(std::optional<DType> held) {
  switch (held.value_or(DType::Bool)) {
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

}  // namespace

Handler load(DType held, bool varies, bool is_watched) {
  return is_watched ? load_any : handlers_for(held)[varies ? 1 : 0];
}

Handler store(DType held, bool varies, bool is_watched) {
  return is_watched ? store_any : handlers_for(held)[varies ? 3 : 2];
}

// The operands are the sizes. `varies` says that it is in a launch.
void allocate(Machine& machine, const Instruction& in) {
  const Buffer& buffer = machine.kernel.buffers[in.buffer];
  const Layout& layout = machine.program.layouts[in.buffer];
  Shape shape;
  for (const Register size : in.details->operands)
    shape.push_back(Machine::steering(machine.uniform(size), in, "decides the size of a buffer"));
  try {
    const int64_t cells = element_count(shape) * bits_of(buffer.declared) / layout.cell_bits;
    const std::vector<int>& copy_of = machine.block.copy_of.at(static_cast<size_t>(holder_of(buffer)));
    const int copies = in.varies ? copy_of.back() + 1 : 1;
    machine.memory[in.buffer].allocate(layout, cells, copies, in.varies ? copy_of.data() : nullptr,
                                       in.varies && cells * copies > kMostDenseCells);
  } catch (Error& error) {
    throw error.at(in.stmt->span);
  }
  if (machine.watcher) machine.watcher->allocated(in.buffer, shape);
}

Datum Machine::load(const Instruction& instruction, const Expr& load, int64_t element, int thread) {
  const Buffer& view = kernel.buffers[load.id];
  const int owner = kernel.owner_of(load.id);
  const Memory& cells = memory[owner];
  if (element >= 0 && element < cells.elements(view)) {
    const int parts = cells.cells_in(view);
    for (int part = 0; part < parts; ++part) claim(cells, element * parts + part);
    if (watcher) {
      show_thread(thread);
      watcher->loaded(load, owner, element * parts);
    }
    Scalar value = {};
    if (const Poison mark = cells.read(view, element, thread, value); mark != 0) return {value, mark - 1};
    if (launch.is_first_block_only && view.scope.starts_with("global")) return {.poison = kSkipped};
  }
  if (const Poison poison = new_poison(); poison != stop_at) return {.poison = poison};
  throw bad_access(instruction, &load, element, thread);
}

void Machine::store(const Instruction& instruction, int64_t element, int thread, const Datum& datum) {
  const Buffer& view = kernel.buffers[instruction.buffer];
  Memory& cells = memory[instruction.owner];
  if (element < 0 || element >= cells.elements(view)) throw bad_access(instruction, nullptr, element, thread);
  const int parts = cells.cells_in(view);
  for (int part = 0; part < parts; ++part) claim(cells, element * parts + part);
  if (watcher) {
    if (stores_left-- == 0 || watcher->has_seen_enough()) throw WalkEnded();
    Scalar before = {};
    const bool is_new = cells.read(view, element, thread, before) == 0;
    const uint64_t bits = encode(view.dtype, datum.value);
    show_thread(thread);
    watcher->stored(*instruction.stmt, instruction.owner, element * parts, bits,
                    is_new || encode(view.dtype, before) != bits);
  }
  cells.write(view, element, thread, datum);
}

Error Machine::bad_access(const Instruction& instruction, const Expr* load, int64_t element, int thread) const {
  const int id = load ? load->id : instruction.buffer;
  const Buffer& view = kernel.buffers[id];
  const int64_t room = memory[kernel.owner_of(id)].elements(view);
  std::string problem = "finds an element that nothing wrote";
  if (element < 0 || element >= room)
    problem = fmt::format("is out of bounds: the memory of {} holds {} such elements",
                          kernel.buffers[kernel.owner_of(id)].name, room);
  Shape index = {element};
  if (const Access* access = instruction.access) {
    index.clear();
    for (const Form& form : access->indices) index.push_back(value_of(form, thread));
    for (size_t axis = access->extents.size(); axis-- > 0;) {
      const int64_t extent = value_of(access->extents[axis], thread);
      if (index[axis] < 0 || index[axis] >= extent)
        problem = fmt::format("is out of bounds: axis {} has extent {}", axis, extent);
    }
  }
  Error error = fault("{} {}{} {}", load ? "load of" : "store to", view.name, to_string(index), problem);
  if (depends_on_data(kernel, load ? load->args : instruction.stmt->exprs)) error.caused_by_data();
  return located(error.at(load ? load->span : instruction.stmt->span), instruction, thread);
}

}  // namespace assay::tir::plain
