#include "interp/tir/uses.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

namespace assay::tir {
namespace {

bool is(const Expr& expr, ScalarOp op) { return expr.kind == Expr::Kind::Apply && expr.op == op; }

ExprPtr without_casts(const ExprPtr& expr) { return is(*expr, ScalarOp::Cast) ? without_casts(expr->args[0]) : expr; }

// Where a value comes from.
struct Flow {
  std::set<int> parameters;
  double field_square = 1;  // the mean square of the integer code that it is decoded from, if it is
  bool is_copy = true;
  double multiple = 1;  // by which an integer from a parameter has been multiplied

  void join(const Flow& other) {
    parameters.insert(other.parameters.begin(), other.parameters.end());
    field_square = std::max(field_square, other.field_square);
    is_copy &= other.is_copy;
    multiple = std::max(multiple, other.multiple);
  }
};

class UseFinder {
 public:
  UseFinder(const Kernel& kernel, const Symbols& symbols, const std::vector<Tensor>& given)
      : kernel_(kernel),
        symbols_(symbols),
        given_(given),
        flows_(given.size()),
        variables_(kernel.symbols.size()),
        is_flat_(std::ranges::any_of(kernel.buffers, [](const Buffer& buffer) { return buffer.owner >= 0; })) {
    for (int id = 0; id < std::ssize(given); ++id) {
      if (given[id]) flows_[id].parameters = {id};
    }
  }

  std::vector<Demands> run() {
    walk(kernel_.body, 1);
    for (const Product& product : products_) scale(product);
    std::vector<Demands> carried(flows_.size());
    for (size_t id = 0; id < flows_.size(); ++id) {
      for (const int source : flows_[id].parameters) {
        const bool integers = !is_float(kernel_.buffers[id].dtype) && !is_float(given_[source].dtype());
        if (flows_[id].is_copy || integers)
          std::ranges::copy(origins_of(given_[source]), std::back_inserter(carried[id]));
      }
    }
    return carried;
  }

 private:
  struct Product {
    Flow a, b;
    double count;  // of products
    int total;     // the buffer in which their sums end
  };

  double size_of(const Expr& expr) const {
    return static_cast<double>(symbols_.try_evaluate(expr).value_or(Scalar::of_integer(1)).integer);
  }

  double elements_in(int buffer) const {
    double count = 1;
    for (const ExprPtr& size : kernel_.buffers[kernel_.owner_of(buffer)].shape) count *= size_of(*size);
    return count;
  }

  void note(const Flow& flow, const Use& use) const {
    for (const int id : flow.parameters) note_use(given_[id], use);
  }

  void walk(const Body& body, double turns) {
    for (const Stmt& stmt : body) {
      target_ = stmt.kind == Stmt::Kind::Store ? elements_in(stmt.id) : 0;
      if (stmt.kind == Stmt::Kind::Let) variables_[stmt.id] = flow_of(*stmt.exprs[0]);
      if (stmt.kind == Stmt::Kind::Let && is_flat_) bindings_[stmt.id] = stmt.exprs[0].get();
      if (stmt.kind == Stmt::Kind::Store) store(stmt, turns);
      if (stmt.kind == Stmt::Kind::Tiles) move_tiles(stmt, turns);
      walk(stmt.body, stmt.kind == Stmt::Kind::For ? turns * size_of(*stmt.exprs[1]) : turns);
      walk(stmt.otherwise, turns);
    }
  }

  void store(const Stmt& stmt, double turns) {
    note_indices(stmt.id, stmt.exprs);
    const bool is_bound = stmt.value->kind == Expr::Kind::Variable && bindings_.contains(stmt.value->id);
    const Expr& value = is_bound ? *bindings_.at(stmt.value->id) : *stmt.value;
    const int target = kernel_.owner_of(stmt.id);
    if (is(value, ScalarOp::Add) && source_of(*value.args[0]) == target) {
      const Expr& term = *without_casts(value.args[1]);
      if (is(term, ScalarOp::Mul)) add({flow_of(*term.args[0]), flow_of(*term.args[1]), turns, target});
      pass_totals(source_of(term), target);  // partial sums are added up
    }
    // A thread's own sums are too few to say how many there are in all.
    if (kernel_.is_per_thread || is_flat_)
      for_each_expr(value, [&](const Expr& part) { pass_totals(source_of(part), target); });
    flows_[target].join(flow_of(value));
  }

  // Lowering unrolls one sum into many statements.
  void add(const Product& product) {
    const auto same = std::ranges::find_if(products_, [&](const Product& other) {
      return is_flat_ && other.total == product.total && other.a.parameters == product.a.parameters &&
             other.b.parameters == product.b.parameters;
    });
    same == products_.end() ? products_.push_back(product) : void(same->count += product.count);
  }

  void move_tiles(const Stmt& stmt, double turns) {
    const int target = kernel_.owner_of(stmt.id);
    const Expr& source = *stmt.tiles[1].first;
    flows_[target].join(flows_[source_of(source)]);
    pass_totals(source_of(source), target);
    if (stmt.tiles.size() < 4) return;
    const BufferTile& a = stmt.tiles[2];
    const BufferTile& b = stmt.tiles[3];
    const double warps = kernel_.is_per_thread ? turns / kWarpSize : turns;
    add({flows_[source_of(*a.first)], flows_[source_of(*b.first)], warps * a.rows * a.columns * b.columns, target});
    flows_[target].is_copy = false;
  }

  // The buffer that `expr` loads from, or -1.
  int source_of(const Expr& expr) const { return expr.kind == Expr::Kind::Load ? kernel_.owner_of(expr.id) : -1; }

  void pass_totals(int from, int to) {
    for (Product& product : products_) {
      if (product.total == from) product.total = to;
    }
  }

  void note_indices(int buffer, const std::vector<ExprPtr>& indices) {
    const bool is_flat_alias = kernel_.buffers[buffer].owner >= 0 && indices.size() == 1;
    for (size_t axis = 0; axis < indices.size(); ++axis) {
      const Flow flow = flow_of(*indices[axis]);
      note(flow, {Use::Kind::Index, is_flat_alias ? std::floor(elements_in(buffer) / flow.multiple)
                                                  : size_of(*kernel_.buffers[buffer].shape[axis])});
    }
  }

  Flow flow_of(const Expr& expr) {
    if (expr.kind == Expr::Kind::Variable) return variables_[expr.id];
    if (expr.kind == Expr::Kind::Load) {
      note_indices(expr.id, expr.args);
      return flows_[source_of(expr)];
    }
    Flow flow{.is_copy = expr.kind == Expr::Kind::Constant || expr.op == ScalarOp::Cast || expr.op == ScalarOp::Select};
    for (size_t i = 0; i < expr.args.size(); ++i) {
      const Flow operand = flow_of(*expr.args[i]);
      if (operand.is_copy) note_operand(expr, i, operand);
      flow.join(operand);
    }
    if (!flow.parameters.empty() && is(expr, ScalarOp::Mul) && is_int(expr.dtype))
      flow.multiple *= std::max({1.0, size_of(*expr.args[0]), size_of(*expr.args[1])});
    const auto square = [](double values) { return values * values / 12; };
    if (!flow.parameters.empty() && is(expr, ScalarOp::BitAnd)) flow.field_square = square(size_of(*expr.args[1]) + 1);
    if (is(expr, ScalarOp::Cast) && flow.is_copy && is_int(expr.args[0]->dtype) && bits_of(expr.args[0]->dtype) == 8)
      flow.field_square = square(256);
    return flow;
  }

  void note_operand(const Expr& expr, size_t position, const Flow& operand) const {
    const bool broadcasts = std::ranges::all_of(operand.parameters, [&](int id) { return elements_in(id) < target_; });
    if (is_bitwise(expr.op) && position == 0) note(operand, {Use::Kind::Bits});
    if ((expr.op == ScalarOp::Add || expr.op == ScalarOp::Sub) && broadcasts) note(operand, {Use::Kind::Addend});
    if (expr.op == ScalarOp::Mul && broadcasts) note(operand, {Use::Kind::Multiplier});
    const bool needs_positive = expr.op == ScalarOp::Sqrt || expr.op == ScalarOp::Rsqrt || expr.op == ScalarOp::Log;
    if (needs_positive || (is_division(expr.op) && position == 1)) note(operand, {Use::Kind::Positive});
  }

  void scale(const Product& product) const {
    const double terms = std::max(1.0, product.count / std::max(1.0, elements_in(product.total)));
    for (const Flow* factor : {&product.a, &product.b}) {
      if (factor->field_square > 1) return note(*factor, {Use::Kind::Weight, terms * factor->field_square});
    }
    const auto only = [&](const Flow& flow) {
      return flow.is_copy && flow.parameters.size() == 1 ? given_[*flow.parameters.begin()] : Tensor();
    };
    const Tensor a = only(product.a);
    const Tensor b = only(product.b);
    if ((a || b) && product.a.parameters != product.b.parameters) note_product(a ? a : b, b ? b : a, terms);
  }

  const Kernel& kernel_;
  const Symbols& symbols_;
  const std::vector<Tensor>& given_;
  std::vector<Flow> flows_;              // by buffer
  std::vector<Flow> variables_;          // by symbol
  bool is_flat_;                         // it has aliases, as lowered kernels do
  std::map<int, const Expr*> bindings_;  // of such a kernel, by symbol
  std::vector<Product> products_;
  double target_ = 0;  // elements in the buffer being stored to
};

}  // namespace

std::vector<Demands> note_uses(const Kernel& kernel, const Symbols& symbols, const std::vector<Tensor>& given) {
  if (std::ranges::none_of(given, [](const Tensor& tensor) { return tensor && !origins_of(tensor).empty(); })) {
    return std::vector<Demands>(given.size());
  }
  return UseFinder(kernel, symbols, given).run();
}

}  // namespace assay::tir
