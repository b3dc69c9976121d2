// A kernel compiled for one launch: nested lists of instructions on registers.
//
// A register holds either one datum, or one for each thread of a block. An instruction runs for all the active threads
// before the next one starts, which is what makes threads advance together. Outside a launch there is one thread.
#pragma once

#include <deque>

#include "interp/tir/plain/memory.h"

namespace assay::tir::plain {

struct Register {
  int32_t slot = 0;  // slot 0 holds zero
  int32_t step = 0;  // from one thread's datum to the next: 1, or 0 if they share one
};

// A register while it is being compiled.
struct Atom {
  Register where;
  int id = 0;
  size_t level = 0;           // of the outermost scope in which it has its value
  bool is_transient = false;  // its slot is used again by the next statement
  int64_t low = INT64_MIN;    // for an integer that is not poison
  int64_t high = INT64_MAX;
  bool may_be_poison = false;
};

// A sum of multiples of registers, plus a constant. Only integers have more than one part.
struct Form {
  struct Term {
    Atom atom;
    int64_t factor = 1;
  };

  std::vector<Term> terms;
  Scalar constant = {};

  bool is_constant() const { return terms.empty(); }
};

// The loops and blocks around an instruction, for messages.
struct Place {
  const Place* outer = nullptr;
  const Stmt* stmt = nullptr;
  Form variable;
};

// How the text names an element, for messages.
struct Access {
  std::vector<Form> indices;
  std::vector<Form> extents;
};

// What a launch, a shared loop, an allocation or a matrix instruction needs beyond three operands.
struct Details {
  std::vector<Register> operands;
  std::vector<int> written;  // the buffers from outside that its body writes
  double cycles = 0;         // of one turn of its body, roughly
  bool has_warps = false;
};

class Machine;
struct Instruction;
using Code = std::vector<Instruction>;
using Handler = void (*)(Machine&, const Instruction&);

struct Instruction {
  Handler run = nullptr;
  Register out, a, b, c;
  int64_t factor = 0;
  int64_t constant = 0;
  ScalarOp op = ScalarOp::Add;
  DType from = DType::I64;
  DType to = DType::I64;
  bool varies = false;     // it runs for each active thread, not once for all
  bool has_jumps = false;  // a thread may leave its body early
  int buffer = 0;
  int owner = 0;
  Code body;
  Code otherwise;
  const Expr* expr = nullptr;
  const Stmt* stmt = nullptr;
  const Place* place = nullptr;
  const Access* access = nullptr;
  const Details* details = nullptr;
};

struct Program {
  Code code;
  std::vector<Layout> layouts;  // by buffer
  std::vector<std::pair<int32_t, Scalar>> constants;
  int32_t slots = 1;            // from 0 up, which keep their values
  int32_t transient_slots = 0;  // from -1 down
  size_t depth = 0;
  int32_t most_threads = 1;
  std::deque<Place> places;
  std::deque<Access> accesses;
  std::deque<Details> details;
};

// With `is_watched`, each operation of the text is one instruction, which runs where it is written.
void compile(const Launch& launch, bool is_watched, Program& program);

// The handlers. Each is described where it is defined.
Handler operation(const Instruction& instruction, bool is_watched);
Handler multiply_add(bool varies);
Handler divide_by_constant(const Instruction& instruction);
Handler check_index(bool varies);
Handler move(bool varies);
Handler load(DType held, bool varies, bool is_watched);
Handler store(DType held, bool varies, bool is_watched);
Handler sum_of_product(DType product, DType sum, bool varies);  // null for types that have none
void round_either_way(Machine& machine, const Instruction& instruction);
void allocate(Machine& machine, const Instruction& instruction);
void run_tiles(Machine& machine, const Instruction& instruction);
void branch(Machine& machine, const Instruction& instruction);
void simple_branch(Machine& machine, const Instruction& instruction);
void loop(Machine& machine, const Instruction& instruction);
void simple_loop(Machine& machine, const Instruction& instruction);
void fetch_unless_done(Machine& machine, const Instruction& instruction);
void jump(Machine& machine, const Instruction& instruction);
void check_assertion(Machine& machine, const Instruction& instruction);
void watched_block(Machine& machine, const Instruction& instruction);
void launch_threads(Machine& machine, const Instruction& instruction);
void meet_at_barrier(Machine& machine, const Instruction& instruction);
void take_turns(Machine& machine, const Instruction& instruction);

}  // namespace assay::tir::plain
