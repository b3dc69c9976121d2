// Loads, stores and allocations. The element that an instruction names is a + b * factor + constant.
#include "interp/tir/plain/machine.h"
#include "ops/numeric/rounding.h"

namespace assay::tir::plain {
namespace {

// Of a buffer in a launch. One that is larger still has its whole logical shape, and a block uses little of it.
constexpr int64_t kMostDenseCells = 1 << 17;

Datum element_of(const Machine& machine, const Instruction& in, int thread) {
  const Datum& a = machine[in.a][thread];
  const Datum& b = machine.uniform(in.b);
  const uint64_t element = a.value.integer + static_cast<uint64_t>(b.value.integer) * in.factor + in.constant;
  return {Scalar::of_integer(static_cast<int64_t>(element)), either(a.poison, b.poison)};
}

}  // namespace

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

void load_one(Machine& machine, const Instruction& in, int thread) {
  const Datum element = element_of(machine, in, thread);
  machine[in.out][thread] =
      element.poison != 0 ? Datum{.poison = element.poison} : machine.load(in, *in.expr, element.value.integer, thread);
}

void store_one(Machine& machine, const Instruction& in, int thread) {
  const int64_t element = Machine::steering(element_of(machine, in, thread), in, "is the index of a store");
  machine.store(in, element, thread, machine[in.c][thread]);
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
