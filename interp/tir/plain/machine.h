// The state in which compiled code runs.
#pragma once

#include <functional>
#include <span>

#include "interp/tir/plain/code.h"
#include "ir/error.h"

namespace assay::tir::plain {

struct PoisonArrived : std::exception {
  PoisonArrived(Poison which, std::string where) : poison(which), consequence(std::move(where)) {}
  Poison poison;
  std::string consequence;
};

// Two workers used one cell, so the order of their turns may matter.
struct WorkersMet : std::exception {};
struct WalkEnded : std::exception {};

using Threads = std::span<int>;

// A register, as each thread sees it.
struct Operand {
  Datum* first;
  int64_t step;
  Datum& operator[](int64_t thread) const { return first[thread * step]; }
};

class Machine {
 public:
  enum class State : uint8_t { Running, Continued, Broken, Returned };

  // The threads of a block.
  struct Block {
    std::array<int, 3> extents = {1, 1, 1};
    std::array<int64_t, 3> index = {};
    int threads = 1;
    int warp_size = 1;
    std::array<std::vector<int>, 4> copy_of;  // by Holder
    std::vector<int64_t> barriers;            // that each thread has passed
    int64_t barrier_count = 0;

    std::array<int, 3> position(int thread) const {
      return {thread % extents[0], thread / extents[0] % extents[1], thread / extents[0] / extents[1]};
    }
  };

  Machine(const Launch& launch, const Program& program);
  // A worker that goes on from where `parent` is.
  Machine(const Machine& parent, uint32_t number);
  Machine(const Machine&) = delete;
  Machine& operator=(const Machine&) = delete;
  ~Machine() = default;

  const Launch& launch;
  const Kernel& kernel;
  const Program& program;
  std::vector<Memory> memory;  // by buffer
  Threads active;              // ascending
  std::vector<State> states;   // by thread
  Block block;
  Watcher* watcher = nullptr;
  int64_t stores_left = 0;  // for the watcher
  Poison stop_at = 0;       // the bad load to report
  bool may_share_work = false;
  bool has_shared_work = false;

  Operand operator[](Register where) const { return {registers_ + where.slot, where.step}; }
  Datum& uniform(Register where) const { return registers_[where.slot]; }
  // Those for which `instruction` has to run.
  Threads threads_of(const Instruction& instruction) const { return instruction.varies ? active : active.first(1); }

  void execute(const Code& code) {
    for (const Instruction& instruction : code) {
      if (active.empty()) return;
      instruction.run(*this, instruction);
    }
  }
  // Runs `code` for these threads alone, and may change the list.
  void execute(const Code& code, Threads threads);
  // Takes the threads that have jumped out of `active`.
  void drop_jumpers();
  // Calls `turn(machine, i)` for each i below `count`, on several cores if the turns prove to keep apart.
  void share_out(const Instruction& instruction, int64_t count, const std::function<void(Machine&, int64_t)>& turn);

  // Room for a list of the block's threads, which lasts as long as this does.
  class List {
   public:
    explicit List(Machine& machine) : machine_(machine), first_(machine.free_list_) {
      machine.free_list_ += machine.block.threads;
    }
    List(const List&) = delete;
    List& operator=(const List&) = delete;
    ~List() { machine_.free_list_ = first_; }

    void add(int thread) { first_[size_++] = thread; }
    void clear() { size_ = 0; }
    Threads threads() const { return {first_, size_}; }

   private:
    Machine& machine_;
    int* first_;
    size_t size_ = 0;
  };

  // Any access, with every check. `load` is the expression, and `buffer` its own.
  Datum load(const Instruction& instruction, const Expr& load, int64_t element, int thread);
  void store(const Instruction& instruction, int64_t element, int thread, const Datum& datum);
  uint32_t worker() const { return worker_; }

  Poison new_poison() { return bad_loads_ = std::min(bad_loads_ + 1, kLastPoison); }

  // The value of a datum that decides `role`.
  static int64_t steering(const Datum& datum, const Instruction& instruction, const char* role) {
    if (datum.poison != 0) throw_steering(datum.poison, instruction, role);
    return datum.value.integer;
  }
  // `error` with a note of the loops and block that `thread` is in.
  Error located(Error error, const Instruction& instruction, int thread) const;
  void show_thread(int thread) const;

 private:
  [[noreturn]] static void throw_steering(Poison poison, const Instruction& instruction, const char* role);
  void claim(const Memory& cells, int64_t cell) const;
  int64_t value_of(const Form& form, int thread) const;
  Error bad_access(const Instruction& instruction, const Expr* load, int64_t element, int thread) const;

  std::shared_ptr<void> register_file_;
  Datum* registers_;
  std::vector<int> lists_;
  int* free_list_;
  Poison bad_loads_ = 0;
  uint32_t worker_ = 0;
};

bool depends_on_data(const Kernel& kernel, const std::vector<ExprPtr>& indices);

// A load or a store for one thread, with every check.
void load_one(Machine& machine, const Instruction& instruction, int thread);
void store_one(Machine& machine, const Instruction& instruction, int thread);

// Calls `visit` on each active thread, or only once if `kVaries` is false.
template <bool kVaries, class Visit>
[[gnu::always_inline]] inline void for_threads(const Machine& machine, const Visit& visit) {
  if constexpr (kVaries) {
    for (const int thread : machine.active) visit(thread);
  } else {
    visit(0);
  }
}

}  // namespace assay::tir::plain
