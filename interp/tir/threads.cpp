#include "interp/tir/threads.h"

#include <algorithm>
#include <set>

#include "interp/tir/array/passes.h"
#include "ir/error.h"

namespace assay::tir {
namespace {

// The loops that `lower` numbers: those that go round more than once.
void number_loops(const Body& body, const Symbols& symbols, std::vector<const Stmt*>& loops) {
  for (const Stmt& stmt : body) {
    if (stmt.kind == Stmt::Kind::For) {
      const std::optional<Scalar> extent = symbols.try_evaluate(*stmt.exprs[1]);
      if (!extent) throw Unproven("a loop has a size that varies");
      if (extent->integer <= 0) continue;
      if (extent->integer > 1) loops.push_back(&stmt);
    }
    number_loops(stmt.body, symbols, loops);
    number_loops(stmt.otherwise, symbols, loops);
  }
}

// For each buffer, the axes that every store to it reduces over.
void note_reductions(const Kernel& kernel, const Body& body, const std::map<const Stmt*, AxisSet>& blocks,
                     AxisSet around, std::vector<AxisSet>& by_buffer) {
  for (const Stmt& stmt : body) {
    if (stmt.kind == Stmt::Kind::Store) by_buffer[kernel.owner_of(stmt.id)] &= around;
    note_reductions(kernel, stmt.body, blocks, blocks.contains(&stmt) ? blocks.at(&stmt) : around, by_buffer);
    note_reductions(kernel, stmt.otherwise, blocks, around, by_buffer);
  }
}

class Separation {
 public:
  explicit Separation(const Launch& launch)
      : kernel_(launch.kernel), program_(lower(launch)), reduced_(kernel_.buffers.size(), ~AxisSet()) {
    note_reductions(kernel_, kernel_.body, reduced_axes(kernel_), 0, reduced_);
    number_loops(kernel_.body, launch.symbols, loops_);
  }

  bool holds() {
    return std::ranges::all_of(program_.stages, [&](const Stage& store) {
      const Sharing sharing = sharing_of(kernel_.buffers[store.array]);
      if (sharing == Sharing::Thread) return true;
      // Barriers stand between the statements that use shared memory.
      const auto keeps_clear = [&](const Stage& other) {
        return (sharing == Sharing::Block && &other != &store) || uses_own_elements(other, store);
      };
      return gives_each_thread_its_own(store) && std::ranges::all_of(program_.stages, keeps_clear);
    });
  }

 private:
  // The digits that tell apart the threads that share a buffer. Of two loops on one axis, the inner one does.
  std::set<int> thread_digits(const Stage& stage, int buffer) const {
    const size_t first_axis = sharing_of(kernel_.buffers[buffer]) == Sharing::Block ? kBlockAxes : 0;
    std::array<int, kThreadAxes.size()> innermost{};
    for (const int loop : stage.loops) {
      if (const auto axis = thread_axis(*loops_[loop])) innermost[*axis] = loop;
    }
    std::set<int> digits;
    for (const int digit : stage.digits) {
      const int loop = program_.space[digit].loop;
      const auto axis = loop < 0 ? std::nullopt : thread_axis(*loops_[loop]);
      if (axis && *axis >= first_axis && innermost[*axis] == loop && (reduced_[buffer] >> *axis & 1) == 0)
        digits.insert(digit);
    }
    return digits;
  }

  bool gives_each_thread_its_own(const Stage& store) {
    const std::set<int> digits = thread_digits(store, store.array);
    const auto tells_apart = [&](const std::vector<Affine>& indices) {
      return is_injective(program_.space, indices) && std::ranges::all_of(digits, [&](int digit) {
               return std::ranges::any_of(indices, [&](const Affine& index) { return index.coefficient(digit) != 0; });
             });
    };
    return tells_apart(store.indices) || tells_apart({program_.address(store.array, store.indices)});
  }

  // Whether each thread of `stage` touches only those elements of the buffer that it writes in `store`.
  bool uses_own_elements(const Stage& stage, const Stage& store) const {
    if (stage.array != store.array && !stage.reads(store.array)) return true;
    bool is_own = thread_digits(stage, store.array) == thread_digits(store, store.array) &&
                  (stage.array != store.array || stage.indices == store.indices);
    stage.for_each_load([&](const Node& load, const Bounds&) {
      is_own &= load.array != store.array || load.affine_indices() == store.indices;
    });
    return is_own;
  }

  const Kernel& kernel_;
  Program program_;
  std::vector<AxisSet> reduced_;  // by buffer
  std::vector<const Stmt*> loops_;
};

}  // namespace

std::optional<size_t> thread_axis(const Stmt& stmt) {
  if (stmt.kind != Stmt::Kind::For || stmt.label.empty()) return std::nullopt;
  const auto* found =
      std::ranges::find(kThreadAxes, stmt.label == "vthread" ? "vthread.x" : std::string_view(stmt.label));
  return found == kThreadAxes.end() ? std::nullopt : std::optional<size_t>(found - kThreadAxes.begin());
}

bool has_threads(const Body& body) {
  bool has_some = false;
  for_each_stmt(body, [&](const Stmt& stmt) { has_some |= thread_axis(stmt).has_value(); });
  return has_some;
}

std::map<const Stmt*, AxisSet> reduced_axes(const Kernel& kernel) {
  std::vector<AxisSet> moves_with(kernel.symbols.size());
  for_each_stmt(kernel.body, [&](const Stmt& stmt) {
    if (const auto axis = thread_axis(stmt)) moves_with[stmt.id] = 1U << *axis;
    if (stmt.kind != Stmt::Kind::Let) return;
    for_each_expr(*stmt.exprs[0], [&](const Expr& part) {
      if (part.kind == Expr::Kind::Variable) moves_with[stmt.id] |= moves_with[part.id];
    });
  });
  std::map<const Stmt*, AxisSet> reduced;
  for_each_stmt(kernel.body, [&](const Stmt& block) {
    if (block.kind != Stmt::Kind::Block) return;
    for (const Stmt& stmt : block.body) {
      if (stmt.kind == Stmt::Kind::Let && stmt.is_reduce_axis) reduced[&block] |= moves_with[stmt.id];
    }
  });
  return reduced;
}

Sharing sharing_of(const Buffer& buffer) {
  if (buffer.scope.starts_with("global")) return Sharing::Grid;
  return buffer.scope.starts_with("shared") ? Sharing::Block : Sharing::Thread;
}

bool threads_keep_apart(const Launch& launch) {
  try {
    return Separation(launch).holds();
  } catch (const Unproven&) {
    return false;
  } catch (const Error&) {
    return false;
  }
}

}  // namespace assay::tir
