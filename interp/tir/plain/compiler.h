// Compiles a kernel's statements and expressions for one launch.
#pragma once

#include <functional>
#include <set>

#include "interp/tir/plain/emitter.h"
#include "interp/tir/plain/fetches.h"
#include "interp/tir/threads.h"

namespace assay::tir::plain {

class Compiler {
 public:
  Compiler(const Launch& launch, bool is_watched, Program& program);

  Code compile(const Body& body);

 private:
  static constexpr double kCyclesPerAccess = 15;

  // compiler.cpp
  Code nested(const std::function<void()>& add_inside);
  void within(const Stmt& stmt, Form variable, const std::function<void()>& add_inside);
  void add(const Body& body);
  void add(const Stmt& stmt);
  void add_branch(const Stmt& stmt, const Form& condition, const std::function<void()>& taken, const Body& otherwise);
  void add_loop(const Stmt& stmt);
  void add_fetch(const Stmt& stmt);
  void add_allocation(const Stmt& stmt);
  void add_tiles(const Stmt& stmt);
  Details& describe_work(const Stmt& stmt, double cycles_before);

  // expressions.cpp
  Form value(const Expr& expr);
  Form size(const Expr& expr);
  Form operation(const Expr& expr);
  std::optional<Form> fused_sum(const Expr& expr);
  Form selection(const Expr& expr);
  Instruction access(int buffer, const std::vector<ExprPtr>& indices);

  // launches.cpp
  std::optional<size_t> launch_axis(const Stmt& stmt) const;
  void add_launch(const Stmt& stmt);
  std::array<Form, kLaunchAxes> launch_extents(const Stmt& stmt);
  void add_thread_loop(const Stmt& stmt, size_t axis);
  void add_block(const Stmt& stmt);
  void add_in_turn(const Stmt& stmt, int64_t idle_axes, const std::function<void()>& add_inside);

  const Launch& launch_;
  const Kernel& kernel_;
  Program& program_;
  Emitter emitter_;
  bool is_watched_;
  bool is_literal_;
  std::vector<std::optional<Form>> variables_;  // by symbol
  std::map<int, const Expr*> pending_;          // the bindings inside a launch, while its extents are compiled
  std::vector<const Stmt*> allocations_;        // by buffer, for those that are in scope
  std::vector<bool> has_copies_;                // by buffer
  std::map<const Stmt*, AxisSet> reduced_;      // by block
  std::optional<std::array<Form, kLaunchAxes>> thread_indices_;  // set within a launch
  std::map<const Stmt*, Fetch> fetches_;
  std::map<const Stmt*, Form> counts_;  // of the turns of each loop that takes several
  AxisSet bound_axes_ = 0;
  bool is_in_shared_loop_ = false;
  int jumps_ = 0;      // so far
  double turns_ = 1;   // that the current statement takes
  double cycles_ = 0;  // so far
};

}  // namespace assay::tir::plain
