// Flattens a kernel's loops into stages.
#include <algorithm>
#include <set>
#include <utility>

#include "interp/tir/array/passes.h"

namespace assay::tir {
namespace {

constexpr size_t kMostStages = 256;  // each pair of them may need a proof

class Lowering {
 public:
  explicit Lowering(const Launch& launch)
      : launch_(launch),
        kernel_(launch.kernel),
        variables_(kernel_.symbols.size()),
        leading_(kernel_.buffers.size()),
        is_flattened_(kernel_.buffers.size()) {
    for (size_t id = 0; id < variables_.size(); ++id) {
      if (const auto& value = launch.symbols[id]) variables_[id] = make_constant(kernel_.symbols[id].dtype, *value);
    }
    for (size_t id = 0; id < kernel_.buffers.size(); ++id) {
      const Buffer& buffer = kernel_.buffers[id];
      const Tensor& given = launch.given[id];
      program_.arrays.push_back({.type = {buffer.dtype, buffer.is_parameter ? launch.shape_of(buffer) : Shape()},
                                 .stored = given && !launch.is_result[id] ? given.storage().dtype() : buffer.dtype,
                                 .is_given = static_cast<bool>(given),
                                 .is_result = launch.is_result[id]});
      if (buffer.owner >= 0) is_flattened_[buffer.owner] = true;
    }
    for (size_t id = 0; id < kernel_.buffers.size(); ++id) flatten(id, 0);
  }

  Program run() && {
    lower(kernel_.body, {});
    return std::move(program_);
  }

 private:
  NodePtr lower(const Expr& expr) {
    if (expr.kind == Expr::Kind::Constant) return make_constant(expr.dtype, expr.value);
    if (expr.kind == Expr::Kind::Variable) {
      if (stale_.contains(expr.id)) throw Unproven("a binding is used after a store to what it read");
      return variables_[expr.id];
    }
    if (expr.kind == Expr::Kind::Load)
      return make_load(expr.dtype, kernel_.owner_of(expr.id), lower_indices(expr.id, expr.args));
    if (expr.op == ScalarOp::Fma) throw Unproven("it has a fused multiply-add");
    if (expr.op == ScalarOp::RoundAway && !launch_.rounding) throw Unproven("it rounds, and ties could go either way");
    std::vector<NodePtr> args;
    for (const ExprPtr& arg : expr.args) args.push_back(lower(*arg));
    return make_apply(program_.space, expr.op == ScalarOp::RoundAway ? launch_.rounding.value_or(expr.op) : expr.op,
                      expr.dtype, std::move(args));
  }

  // Into the array of the buffer's owner.
  std::vector<NodePtr> lower_indices(int buffer, const std::vector<ExprPtr>& exprs) {
    const Buffer& view = kernel_.buffers[buffer];
    const int owner = kernel_.owner_of(buffer);
    std::vector<NodePtr> indices;
    for (const int digit : leading_[owner]) indices.push_back(make_index(DType::I64, Affine::of(digit)));
    if (is_flattened_[owner] &&
        (exprs.size() != 1 || !view.strides.empty() || view.declared != kernel_.buffers[owner].declared))
      throw Unproven("an alias does more than flatten its buffer");
    for (const ExprPtr& expr : exprs) indices.push_back(lower(*expr));
    if (view.offset)
      indices.back() = make_apply(program_.space, ScalarOp::Add, DType::I64,
                                  {make_apply(program_.space, ScalarOp::Cast, DType::I64, {indices.back()}),
                                   make_index(DType::I64, {lower_number(*view.offset)})});
    return indices;
  }

  int64_t lower_number(const Expr& expr) {
    const auto value = lower(expr)->constant();
    if (!value) throw Unproven("a loop or buffer has a size that varies");
    return value->integer;
  }

  // A value that the loops compute once, but each stage will compute for itself.
  NodePtr lower_repeatable(const Expr& expr, const std::function<void(int array)>& note_read) {
    NodePtr node = lower(expr);
    Bounds none;
    for_each_load(*node, none, [&](const Node& load, const Bounds&) { note_read(load.array); });
    if (node->can_fault) throw Unproven("a binding or condition can fault");
    return node;
  }

  void lower_binding(const Stmt& stmt, const Stage& around) {
    variables_[stmt.id] =
        lower_repeatable(*stmt.exprs[0], [&](int array) { readers_[array].emplace_back(stmt.id, around.loops); });
  }

  // A binding that has read `array` is good up to and including the next store to it, unless that store is in a further
  // loop, where it comes before the next turn's use.
  void outdate_readers(int array, const Stage& store) {
    for (const auto& [symbol, loops] : std::exchange(readers_[array], {})) {
      if (store.loops.size() > loops.size() && std::equal(loops.begin(), loops.end(), store.loops.begin()))
        throw Unproven("a binding reads what a later loop changes");
      stale_.insert(symbol);
    }
  }

  // `around` has the loops and conditions so far.
  void lower(const Body& body, const Stage& around) {
    for (const Stmt& stmt : body) {
      switch (stmt.kind) {
        case Stmt::Kind::Block: lower(stmt.body, around); break;
        case Stmt::Kind::Let: lower_binding(stmt, around); break;
        case Stmt::Kind::For: lower_loop(stmt, around); break;
        case Stmt::Kind::If: lower_branch(stmt, around); break;
        case Stmt::Kind::Store: lower_store(stmt, around); break;
        case Stmt::Kind::Allocate: lower_allocation(stmt, around); break;
        case Stmt::Kind::Assert:
          if (lower(*stmt.exprs[0])->constant().value_or(Scalar{}).integer == 0)
            throw Unproven("an assertion may fail");
          break;
        default: throw Unproven("it has a while loop, a jump or a matrix instruction");
      }
    }
  }

  void lower_loop(const Stmt& stmt, Stage around) {
    const DType dtype = kernel_.symbols[stmt.id].dtype;
    Affine counter{lower_number(*stmt.exprs[0])};
    const int64_t extent = lower_number(*stmt.exprs[1]);
    if (extent <= 0) return;
    if (extent > 1) {
      around.loops.push_back(loop_count_++);
      around.digits.push_back(program_.space.new_digit(extent, around.loops.back()));
      counter = counter + Affine::of(around.digits.back());
    }
    variables_[stmt.id] = make_index(dtype, counter);
    lower(stmt.body, around);
  }

  void lower_branch(const Stmt& stmt, const Stage& around) {
    const NodePtr condition = lower_repeatable(*stmt.exprs[0], [&](int array) { must_not_change_.insert(array); });
    const size_t stages_before = program_.stages.size();
    for (const bool truth : {true, false}) {
      Stage inside = around;
      if (!add_bounds(*condition, truth, inside.bounds)) {
        const NodePtr own = truth ? condition : make_apply(program_.space, ScalarOp::BitNot, DType::Bool, {condition});
        inside.condition = around.condition ? make_apply(program_.space, ScalarOp::Select, DType::Bool,
                                                         {around.condition, own, make_index(DType::Bool, {})})
                                            : own;
      }
      lower(truth ? stmt.body : stmt.otherwise, inside);
    }
    // A condition's loads are proven along with the stages under it.
    Bounds none;
    if (program_.stages.size() == stages_before)
      for_each_load(*condition, none, [](const Node&, const Bounds&) { throw Unproven("a condition guards nothing"); });
  }

  void lower_allocation(const Stmt& stmt, const Stage& around) {
    Shape& shape = program_.arrays[stmt.id].type.shape;
    shape.clear();
    leading_[stmt.id] = around.digits;
    for (const int digit : around.digits) shape.push_back(program_.space.extent(digit));
    for (const ExprPtr& size : kernel_.buffers[stmt.id].shape) shape.push_back(lower_number(*size));
    element_count(shape);
    flatten(stmt.id, around.digits.size());
  }

  void flatten(size_t buffer, size_t leading_axes) {
    Shape& shape = program_.arrays[buffer].type.shape;
    if (!is_flattened_[buffer]) return;
    const int64_t count = element_count(Shape(shape.begin() + static_cast<int64_t>(leading_axes), shape.end()));
    shape.resize(leading_axes);
    shape.push_back(count);
  }

  void lower_store(const Stmt& stmt, Stage stage) {
    stage.array = kernel_.owner_of(stmt.id);
    if (must_not_change_.contains(stage.array)) throw Unproven("a condition reads what a later store changes");
    if (program_.stages.size() == kMostStages) throw Unproven("it has too many stores");
    for (const NodePtr& index : lower_indices(stmt.id, stmt.exprs)) {
      if (index->kind != Node::Kind::Index) throw Unproven("the index of a store is not affine");
      stage.indices.push_back(index->form);
    }
    stage.value = lower(*stmt.value);
    outdate_readers(stage.array, stage);
    stage.substitute(program_.space, {});
    if (!stage.is_dead()) program_.stages.push_back(std::move(stage));
  }

  const Launch& launch_;
  const Kernel& kernel_;
  Program program_;
  std::vector<NodePtr> variables_;
  std::vector<std::vector<int>> leading_;  // by buffer: the digits of the loops that it is allocated in
  std::vector<bool> is_flattened_;         // by buffer: it has aliases, so its array has one axis in place of its own
  std::set<int> must_not_change_;
  std::map<int, std::vector<std::pair<int, std::vector<int>>>> readers_;  // by array: bindings, with their loops
  std::set<int> stale_;                                                   // bindings
  int loop_count_ = 0;
};

// A bound that holds only where some digits are 0, as for T.init, takes those digits out of the stage.
void pin_digits(Program& program, Stage& stage) {
  for (size_t i = 0; i < stage.bounds.size(); ++i) {
    const Affine bound = stage.bounds[i];
    const auto lowers = [](const auto& term) { return term.second < 0; };
    if (bound.constant != 0 || !program.space.is_linear(bound) || !std::ranges::all_of(bound.terms, lowers)) continue;
    for (const auto& term : bound.terms) stage.replace_digit(program.space, term.first, {}, {});
    return pin_digits(program, stage);
  }
}

}  // namespace

Program lower(const Launch& launch) {
  Program program = Lowering(launch).run();
  for (Stage& stage : program.stages) {
    while (split_a_digit(program, stage, true)) {
    }
  }
  for (Stage& stage : program.stages) pin_digits(program, stage);
  return program;
}

}  // namespace assay::tir
