// The plain tier: a scalar walker, which defines what a kernel computes.
//
// A load that is out of range, or finds an element that nothing wrote, gives poison, and whatever is computed from
// poison is poison. It is a fault only if it reaches a result or steers the program. Poison is just the number of the
// bad load, so that it is cheap; to report one, the kernel runs again and stops at that load.
#include <cstdlib>
#include <cstring>

#include "interp/tir/launch.h"
#include "ir/error.h"
#include "ops/engine/term.h"
#include "ops/numeric/arithmetic.h"

namespace assay::tir {
namespace {

using Poison = uint32_t;  // 0 for a good value
constexpr Poison kLastPoison = UINT32_MAX - 1;

struct Datum {
  Scalar value = {};
  Poison poison = 0;
};

struct PoisonArrived : std::exception {
  PoisonArrived(Poison which, std::string where) : poison(which), consequence(std::move(where)) {}
  Poison poison;
  std::string consequence;
};

struct WalkEnded : std::exception {};

struct Memory {
  Tensor tensor;
  std::byte* data = nullptr;
  DType dtype = DType::F32;
  // For each element: 0 if unwritten, else 1 + its poison. Null for a buffer that is only read.
  std::shared_ptr<Poison[]> marks;
};

class Walker {
 public:
  Walker(const Launch& launch, Poison stop_at)
      : launch_(launch),
        kernel_(launch.kernel),
        variables_(kernel_.symbols.size()),
        memory_(kernel_.buffers.size()),
        stop_at_(stop_at) {
    for (size_t id = 0; id < variables_.size(); ++id) variables_[id].value = launch.symbols[id].value_or(Scalar{});
    for (size_t id = 0; id < memory_.size(); ++id) {
      if (launch.is_result[id]) {
        attach(memory_[id], launch.start_result(id), true);
        if (launch.given[id]) std::fill_n(memory_[id].marks.get(), launch.given[id].count(), 1);
      } else if (launch.given[id]) {
        attach(memory_[id], dense(launch.given[id]), false);
      }
    }
  }

  void show(Watcher& watcher, int64_t most_stores) {
    watcher_ = &watcher;
    stores_left_ = most_stores;
    execute(kernel_.body);
  }

  std::vector<Tensor> run() {
    try {
      execute(kernel_.body);
    } catch (Error& error) {
      throw error.note(whereabouts());
    }
    std::vector<Tensor> results(memory_.size());
    for (size_t id = 0; id < memory_.size(); ++id) {
      if (launch_.is_result[id]) results[id] = finished(id);
    }
    return results;
  }

 private:
  static void attach(Memory& memory, Tensor tensor, bool is_written) {
    memory = {.data = tensor.data<std::byte>(), .dtype = tensor.storage().dtype()};
    if (is_written) {
      // calloc, because scratch buffers can be far larger than the part that is touched.
      memory.marks = {static_cast<Poison*>(std::calloc(tensor.count() + 1, sizeof(Poison))), std::free};
      if (!memory.marks) throw std::bad_alloc();
    }
    memory.tensor = std::move(tensor);
  }

  const Tensor& finished(size_t id) const {
    const Memory& memory = memory_[id];
    for (int64_t i = 0, count = memory.tensor.count(); i < count; ++i) {
      if (memory.marks[i] == 1) continue;
      const std::string element = element_name(kernel_.buffers[id].name, memory.tensor.shape(), i);
      if (memory.marks[i] != 0) throw PoisonArrived(memory.marks[i] - 1, "its value reaches the result " + element);
      throw fault("nothing writes {}, which is a result of {}", element, kernel_.name).at(kernel_.buffers[id].span);
    }
    return memory.tensor;
  }

  std::string whereabouts() const {
    std::string block;
    std::vector<std::string> loops;
    for (const Stmt* stmt : open_) {
      if (stmt->kind == Stmt::Kind::Block) block = fmt::format("block \"{}\" of ", stmt->label);
      if (stmt->kind == Stmt::Kind::For)
        loops.push_back(fmt::format("{} = {}", kernel_.symbols[stmt->id].name, variables_[stmt->id].value.integer));
    }
    return fmt::format("in {}{}{}{}", block, kernel_.name, loops.empty() ? "" : ", where ", listed(loops, SIZE_MAX));
  }

  int64_t steering(const Expr& expr, const char* role) {
    const Datum datum = evaluate(expr);
    if (datum.poison != 0)
      throw PoisonArrived(datum.poison, fmt::format("its value decides {} on line {}", role, locate(expr.span).line));
    return datum.value.integer;
  }

  void execute(const Body& body) {
    for (const Stmt& stmt : body) {
      switch (stmt.kind) {
        case Stmt::Kind::Let: variables_[stmt.id] = evaluate(*stmt.exprs[0]); break;
        case Stmt::Kind::If: execute(steering(*stmt.exprs[0], "a condition") != 0 ? stmt.body : stmt.otherwise); break;
        case Stmt::Kind::Store: store(stmt); break;
        case Stmt::Kind::For: loop(stmt); break;
        case Stmt::Kind::Allocate: allocate(stmt); break;
        case Stmt::Kind::Assert:
          if (steering(*stmt.exprs[0], "an assertion") == 0)
            throw fault("the assertion fails: {}", stmt.label).at(stmt.span);
          break;
        case Stmt::Kind::Block:
          open_.push_back(&stmt);
          execute_inside(stmt, 0);
          open_.pop_back();
          break;
        default: throw bad_input("assay cannot run this statement").at(stmt.span);
      }
    }
  }

  void execute_inside(const Stmt& stmt, int64_t count) {
    if (watcher_) watcher_->enter(stmt, count);
    execute(stmt.body);
    if (watcher_) watcher_->leave();
  }

  void loop(const Stmt& stmt) {
    const int64_t first = steering(*stmt.exprs[0], "the start of a loop");
    const int64_t extent = steering(*stmt.exprs[1], "the length of a loop");
    open_.push_back(&stmt);
    for (int64_t i = 0; i < extent; ++i) {
      variables_[stmt.id] = {Scalar::of_integer(integer_function(ScalarOp::Add, DType::I64, first, i))};
      execute_inside(stmt, i);
    }
    open_.pop_back();
  }

  void allocate(const Stmt& stmt) {
    const Buffer& buffer = kernel_.buffers[stmt.id];
    Shape shape;
    for (const ExprPtr& size : buffer.shape) shape.push_back(steering(*size, "the size of a buffer"));
    attach(memory_[stmt.id], Tensor::allocate({buffer.dtype, shape}), true);
    if (watcher_) watcher_->allocated(stmt.id, shape);
  }

  // The element's number, or -1 if an index is out of range.
  int64_t address(const Memory& memory, const std::vector<ExprPtr>& indices, Poison& poison) {
    int64_t element = 0;
    for (size_t axis = 0; axis < indices.size(); ++axis) {
      const Datum index = evaluate(*indices[axis]);
      const int64_t extent = memory.tensor.shape()[axis];
      if (poison == 0) poison = index.poison;
      const bool inside = element >= 0 && index.value.integer >= 0 && index.value.integer < extent;
      element = inside ? element * extent + index.value.integer : -1;
    }
    return element;
  }

  Error bad_access(const char* action, int buffer, const std::vector<ExprPtr>& indices, const Span& span) {
    const Shape& shape = memory_[buffer].tensor.shape();
    stop_at_ = 0;
    Shape index;
    std::string problem = "finds an element that nothing wrote";
    for (const ExprPtr& expr : indices) index.push_back(evaluate(*expr).value.integer);
    for (size_t axis = index.size(); axis-- > 0;) {
      if (index[axis] < 0 || index[axis] >= shape[axis])
        problem = fmt::format("is out of bounds: axis {} has extent {}", axis, shape[axis]);
    }
    Error error = fault("{} {}{} {}", action, kernel_.buffers[buffer].name, to_string(index), problem);
    for (const ExprPtr& expr : indices) {
      if (depends_on_data(*expr)) error.caused_by_data();
    }
    return error.at(span);
  }

  bool depends_on_data(const Expr& expr) const {
    bool depends = false;
    for_each_expr(expr, [&](const Expr& part) {
      depends |= part.kind == Expr::Kind::Load;
      if (part.kind != Expr::Kind::Variable) return;
      for_each_stmt(kernel_.body, [&](const Stmt& stmt) {
        depends = depends ||
                  ((stmt.kind == Stmt::Kind::Let || stmt.kind == Stmt::Kind::For) && stmt.id == part.id &&
                   (depends_on_data(*stmt.exprs[0]) || (stmt.exprs.size() > 1 && depends_on_data(*stmt.exprs[1]))));
      });
    });
    return depends;
  }

  void store(const Stmt& stmt) {
    const Datum datum = evaluate(*stmt.value);
    const Memory& memory = memory_[stmt.id];
    Poison poison = 0;
    const int64_t element = address(memory, stmt.exprs, poison);
    if (poison != 0)
      throw PoisonArrived(poison, fmt::format("its value is the index of a store on line {}", locate(stmt.span).line));
    if (element < 0) throw bad_access("store to", stmt.id, stmt.exprs, stmt.span);
    if (watcher_) show_store(stmt, element, datum.value);
    store_element(memory.dtype, memory.data, element, datum.value);
    memory.marks[element] = datum.poison + 1;
  }

  void show_store(const Stmt& stmt, int64_t element, Scalar value) {
    if (stores_left_-- == 0 || watcher_->has_seen_enough()) throw WalkEnded();
    const Memory& memory = memory_[stmt.id];
    const auto held = [&] { return encode(memory.dtype, load_element(memory.dtype, memory.data, element)); };
    const uint64_t bits = encode(memory.dtype, value);
    watcher_->stored(stmt, element, bits, memory.marks[element] == 0 || held() != bits);
  }

  Datum load(const Expr& expr) {
    const Memory& memory = memory_[expr.id];
    Poison poison = 0;
    const int64_t element = address(memory, expr.args, poison);
    if (poison != 0) return {.poison = poison};
    if (watcher_ && element >= 0) watcher_->loaded(expr, element);
    const Poison mark = element < 0 ? 0 : memory.marks ? memory.marks[element] : 1;
    if (mark != 0) return {load_element(memory.dtype, memory.data, element), mark - 1};
    if (bad_loads_ < kLastPoison) ++bad_loads_;
    if (bad_loads_ == stop_at_) throw bad_access("load of", expr.id, expr.args, expr.span);
    return {.poison = bad_loads_};
  }

  Datum evaluate(const Expr& expr) {
    if (expr.kind == Expr::Kind::Variable) return variables_[expr.id];
    if (expr.kind == Expr::Kind::Constant) return {expr.value};
    return expr.kind == Expr::Kind::Load ? load(expr) : compute(expr);
  }

  Datum compute(const Expr& expr) {
    const Datum a = evaluate(*expr.args[0]);
    if (expr.op == ScalarOp::Select) return a.poison != 0 ? a : evaluate(*expr.args[a.value.integer != 0 ? 1 : 2]);
    const Datum b = expr.args.size() == 2 ? evaluate(*expr.args[1]) : a;
    if (a.poison != 0 || b.poison != 0) return {.poison = a.poison != 0 ? a.poison : b.poison};
    try {
      const Scalar result = apply(expr.op, expr.args[0]->dtype, expr.dtype, a.value, b.value);
      if (watcher_) watcher_->computed(expr, a.value, b.value, result);
      return {result};
    } catch (Error& error) {
      throw error.at(expr.span);
    }
  }

  const Launch& launch_;
  const Kernel& kernel_;
  std::vector<Datum> variables_;
  std::vector<Memory> memory_;
  std::vector<const Stmt*> open_;  // the loops and blocks around the current statement
  Poison bad_loads_ = 0;
  Poison stop_at_;
  Watcher* watcher_ = nullptr;
  int64_t stores_left_ = 0;
};

}  // namespace

std::vector<Tensor> run_plain(const Launch& launch) {
  try {
    return Walker(launch, 0).run();
  } catch (const PoisonArrived& arrival) {
    try {
      return Walker(launch, arrival.poison).run();
    } catch (Error& error) {
      throw error.note(arrival.consequence);
    }
  }
}

bool watch(const Launch& launch, Watcher& watcher, int64_t most_stores) {
  try {
    Walker(launch, 0).show(watcher, most_stores);
  } catch (const WalkEnded&) {
    return watcher.has_seen_enough();
  } catch (const PoisonArrived&) {
    return true;  // the run itself reports faults
  } catch (const Error&) {
    return true;
  }
  return true;
}

}  // namespace assay::tir
