#include "interp/tir/plain/fetches.h"

#include <algorithm>
#include <set>

#include "interp/tir/threads.h"

namespace assay::tir::plain {
namespace {

// What a value may change with.
struct Sources {
  std::set<int> loops;  // by symbol
  std::set<int> buffers;
};

struct Effects {
  std::set<int> changed;  // buffers
  std::set<int> allocated;
  bool jumps = false;
};

class FetchFinder {
 public:
  explicit FetchFinder(const Kernel& kernel) : kernel_(kernel), by_symbol_(kernel.symbols.size()) {
    for_each_stmt(kernel.body, [&](const Stmt& stmt) {
      if (stmt.kind == Stmt::Kind::Let || stmt.kind == Stmt::Kind::For) add(stmt, by_symbol_[stmt.id]);
      if (stmt.kind == Stmt::Kind::For) by_symbol_[stmt.id].loops.insert(stmt.id);
    });
    search(kernel.body, {});
  }

  std::map<const Stmt*, Fetch> fetches;

 private:
  void add(const Stmt& stmt, Sources& sources) const {
    for_each_expr(stmt, [&](const Expr& expr) {
      if (expr.kind == Expr::Kind::Load) sources.buffers.insert(kernel_.owner_of(expr.id));
      if (expr.kind != Expr::Kind::Variable) return;
      sources.loops.insert(by_symbol_[expr.id].loops.begin(), by_symbol_[expr.id].loops.end());
      sources.buffers.insert(by_symbol_[expr.id].buffers.begin(), by_symbol_[expr.id].buffers.end());
    });
  }

  Effects effects_of(const Body& body) const {
    Effects effects;
    for_each_stmt(body, [&](const Stmt& stmt) {
      if (writes(stmt) || stmt.kind == Stmt::Kind::Allocate) effects.changed.insert(kernel_.owner_of(stmt.id));
      if (stmt.kind == Stmt::Kind::Allocate) effects.allocated.insert(stmt.id);
      effects.jumps |= is_jump(stmt);
    });
    return effects;
  }

  // `control` decides whether `body` is reached.
  void search(const Body& body, const Sources& control) {
    for (const Stmt& stmt : body) {
      Sources inside = control;
      if (stmt.kind == Stmt::Kind::For || stmt.kind == Stmt::Kind::If) add(stmt, inside);
      const bool is_thread_loop = thread_axis(stmt).value_or(0) >= kBlockAxes;
      if (is_thread_loop && is_fetch(stmt, inside)) continue;
      if (is_thread_loop) open_.emplace_back(&stmt, effects_of(stmt.body));
      search(stmt.body, inside);
      search(stmt.otherwise, inside);
      if (is_thread_loop) open_.pop_back();
    }
  }

  bool is_fetch(const Stmt& nest, Sources sources) {
    const Effects own = open_.empty() ? Effects() : effects_of(nest.body);
    // An alias may depend on more than its indices.
    bool has_aliases = false;
    for_each_stmt(nest.body, [&](const Stmt& stmt) {
      add(stmt, sources);
      has_aliases |= writes(stmt) && kernel_.buffers[stmt.id].owner >= 0;
      for_each_expr(stmt, [&](const Expr& expr) {
        has_aliases |= expr.kind == Expr::Kind::Load && kernel_.buffers[expr.id].owner >= 0;
      });
    });
    if (own.changed.size() != 1 || has_aliases) return false;
    Fetch fetch{*own.changed.begin()};
    for (const auto& [loop, effects] : open_) {
      const auto is_changed = [&changed = effects.changed](int buffer) { return changed.contains(buffer); };
      if (!sources.loops.contains(loop->id) && !effects.jumps && !effects.allocated.contains(fetch.buffer) &&
          std::ranges::none_of(sources.buffers, is_changed)) {
        fetch.loops.push_back(loop);
      }
    }
    if (!fetch.loops.empty()) fetches[&nest] = fetch;
    return !fetch.loops.empty();
  }

  const Kernel& kernel_;
  std::vector<Sources> by_symbol_;
  std::vector<std::pair<const Stmt*, Effects>> open_;  // the thread loops around the statement
};

}  // namespace

std::map<const Stmt*, Fetch> find_fetches(const Kernel& kernel) {
  return kernel.is_per_thread || !has_threads(kernel.body) ? std::map<const Stmt*, Fetch>()
                                                           : FetchFinder(kernel).fetches;
}

}  // namespace assay::tir::plain
