#include "interp/tir/array/plan.h"

#include <algorithm>

#include "interp/tir/array/passes.h"
#include "ops/engine/product.h"
#include "ops/engine/sweep.h"

namespace assay::tir {
namespace {

// Below this many results for each batch, lanes are better spent across the batches.
constexpr int64_t kResultsWorthAContraction = 8;

// Turns one stage into a step. Its box has the digits that move the store, then the others in their order.
class StepBuilder {
 public:
  StepBuilder(Program& program, Stage stage, std::vector<ArrayPlan::Step>& steps)
      : program_(program),
        space_(program.space),
        stage_(std::move(stage)),
        steps_(steps),
        target_(program.address(stage_.array, stage_.indices)) {
    const auto ordered =
        std::ranges::stable_partition(stage_.digits, [&](int digit) { return target_.terms.contains(digit); });
    ordered_dims_ = ordered.size();
    std::stable_sort(stage_.digits.begin(), ordered.begin(),
                     [&](int a, int b) { return std::abs(target_.coefficient(a)) > std::abs(target_.coefficient(b)); });
    for (const int digit : stage_.digits) extents_.push_back(space_.extent(digit));
    element_count(extents_);
  }

  void build() {
    if (!build_contraction()) build_sweep();
  }

 private:
  // The part of `form` that is linear in the digits.
  Layout layout_of(const Affine& form) const {
    Layout layout{form.constant, {}};
    for (const int digit : stage_.digits) layout.strides.push_back(form.coefficient(digit));
    return layout;
  }

  // ---- Any stage, as a formula

  void build_sweep() {
    Formula formula(extents_);
    Assignment assignment{.value = compile(formula, *stage_.value),
                          .slot = stage_.array,
                          .layout = layout_of(target_),
                          .ordered_dims = ordered_dims_};
    if (stage_.condition) assignment.condition = compile(formula, *stage_.condition);
    for (const Affine& bound : stage_.bounds) {
      if (space_.is_linear(bound)) {
        assignment.bounds.push_back(layout_of(bound));
        continue;
      }
      const int holds = formula.apply(ScalarOp::LessEqual, DType::Bool, {number(formula, 0), compile(formula, bound)});
      assignment.condition = assignment.condition < 0
                                 ? holds
                                 : formula.apply(ScalarOp::BitAnd, DType::Bool, {assignment.condition, holds});
    }
    steps_.push_back(
        {stage_.array, [sweep = Sweep(std::move(formula), std::move(assignment))](Slots slots) { sweep.run(slots); }});
  }

  static int number(Formula& formula, int64_t value) { return formula.constant(DType::I64, Scalar::of_integer(value)); }

  // sum + step * factor, where a sum of -1 is none.
  static int add_multiple(Formula& formula, int sum, int step, int64_t factor) {
    if (factor != 1) step = formula.apply(ScalarOp::Mul, DType::I64, {step, number(formula, factor)});
    return sum < 0 ? step : formula.apply(ScalarOp::Add, DType::I64, {sum, step});
  }

  int add_divisions(Formula& formula, int sum, const Affine& form) const {
    for (const auto& [id, coefficient] : form.terms) {
      if (space_.is_digit(id)) continue;
      const Space::Atom& atom = space_[id];
      const ScalarOp op = atom.kind == Space::Atom::Kind::Quotient ? ScalarOp::FloorDiv : ScalarOp::FloorMod;
      sum = add_multiple(formula, sum,
                         formula.apply(op, DType::I64, {compile(formula, atom.dividend), number(formula, atom.number)}),
                         coefficient);
    }
    return sum;
  }

  int compile(Formula& formula, const Affine& form) const {
    return add_divisions(formula, formula.index(DType::I64, layout_of(form)), form);
  }

  int compile(Formula& formula, const Node& node) {
    if (const auto value = node.constant()) return formula.constant(node.dtype, *value);
    if (node.kind == Node::Kind::Index) {
      if (space_.is_linear(node.form)) return formula.index(node.dtype, layout_of(node.form));
      return formula.apply(ScalarOp::Cast, node.dtype, {compile(formula, node.form)});
    }
    if (node.kind == Node::Kind::Load) return compile_load(formula, node);
    std::vector<int> args;
    for (const NodePtr& arg : node.args) args.push_back(compile(formula, *arg));
    return formula.apply(node.op, node.dtype, std::move(args));
  }

  int compile_load(Formula& formula, const Node& load) {
    const Shape shape = program_.arrays[load.array].type.shape;
    std::vector<Affine> fixed(shape.size());
    int offset = -1;
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if (load.args[axis]->kind == Node::Kind::Index) {
        fixed[axis] = load.args[axis]->form;
      } else {
        offset = add_multiple(formula, offset, formula.checked(compile(formula, *load.args[axis]), shape[axis]),
                              row_major_strides(shape)[axis]);
      }
    }
    const Affine address = program_.address(load.array, fixed);
    return formula.load(load.dtype, load.array, layout_of(address), add_divisions(formula, offset, address));
  }

  // ---- sum = sum + a * b, for the contraction driver

  struct Operand {
    int array = 0;
    Layout layout;
  };

  std::optional<Operand> as_operand(const NodePtr& node) {
    const NodePtr load = without_widening(node);
    const auto indices = load->affine_indices();
    if (!indices) return std::nullopt;
    const Affine address = program_.address(load->array, *indices);
    return space_.is_linear(address) ? std::optional(Operand{load->array, layout_of(address)}) : std::nullopt;
  }

  std::vector<int> digits_in(const Node& node) const {
    std::vector<int> digits = stage_.digits;
    std::erase_if(digits, [&](int digit) {
      bool found = false;
      for_each_index(node, [&](const Affine& index) {
        space_.for_each_form(index, [&](const Affine& form) { found |= form.terms.contains(digit); });
      });
      return !found;
    });
    return digits;
  }

  // How many results have the same value of `node`.
  int64_t reuse_of(const Node& node) const {
    const std::vector<int> own = digits_in(node);
    int64_t reuse = 1;
    for (size_t dim = 0; dim + ordered_dims_ < extents_.size(); ++dim)
      reuse *= std::ranges::count(own, stage_.digits[dim]) > 0 ? 1 : extents_[dim];
    return reuse;
  }

  // A factor that is more than a load is computed beforehand, into an array of its own.
  Operand hoisted(const NodePtr& factor) {
    if (const auto direct = as_operand(factor)) return *direct;
    Stage stage{.digits = digits_in(*factor), .array = static_cast<int>(program_.arrays.size()), .value = factor};
    Array array{.type = {factor->dtype, {}}, .stored = factor->dtype};
    for (const int digit : stage.digits) {
      stage.indices.push_back(Affine::of(digit));
      array.type.shape.push_back(space_.extent(digit));
    }
    program_.arrays.push_back(array);
    StepBuilder(program_, stage, steps_).build();
    return {stage.array, layout_of(program_.address(stage.array, stage.indices))};
  }

  static std::optional<Step> step_for(DType sum, DType product) {
    if (sum == DType::F32 && product == DType::F16) return Step::HalfProduct;
    if (sum != product) return std::nullopt;
    if (is_int(sum) && !is_packed(sum)) return Step::Integer;
    if (sum == DType::F16) return Step::Half;
    if (sum == DType::F32) return Step::Separate;
    return sum == DType::F64 ? std::optional(Step::Separate64) : std::nullopt;
  }

  bool build_contraction() {
    const Node& sum = *stage_.value;
    if (ordered_dims_ == 0 || !stage_.bounds.empty() || stage_.condition || stage_.can_fault() ||
        !sum.is(ScalarOp::Add))
      return false;
    const auto is_total = [&](const NodePtr& node) {
      return node->kind == Node::Kind::Load && node->array == stage_.array;
    };
    if (!is_total(sum.args[0]) && !is_total(sum.args[1])) return false;
    const NodePtr product = without_widening(sum.args[is_total(sum.args[0]) ? 1 : 0]);
    const auto step = step_for(sum.dtype, product->dtype);
    if (!step || !product->is(ScalarOp::Mul) || Stage{.value = product}.reads(stage_.array)) return false;
    if (reuse_of(*product->args[0]) * reuse_of(*product->args[1]) < kResultsWorthAContraction) return false;

    for (const size_t side : {1, 0}) {
      if (build_with_fields(*step, product->args[1 - side], without_widening(product->args[side]))) return true;
    }
    // Hoisting a factor that is used once would only spend memory.
    if (std::ranges::any_of(product->args,
                            [&](const NodePtr& factor) { return !as_operand(factor) && reuse_of(*factor) == 1; }))
      return false;
    const Operand left = hoisted(product->args[0]);
    const Operand right = hoisted(product->args[1]);
    const bool is_exact = *step == Step::Separate && program_.arrays[left.array].stored == DType::F16 &&
                          program_.arrays[right.array].stored == DType::F16;
    const ProductAxes axes(extents_, ordered_dims_, {left.layout}, {right.layout});
    add_contraction(is_exact ? step_for_exact_products() : *step, axes, left,
                    [=](Slots slots) { return axes.right(slots[right.array], right.layout); });
    return true;
  }

  bool build_with_fields(Step step, const NodePtr& other, const NodePtr& factor) {
    const auto decode = match_field_decode(program_, factor);
    if (!decode || !space_.is_linear(decode->shift)) return false;
    const auto words = as_operand(decode->word);
    const auto scales = as_operand(decode->scale);
    if (!words || !scales || (!as_operand(other) && reuse_of(*other) == 1)) return false;
    const Operand left = hoisted(other);
    const Layout shifts = layout_of(decode->shift);
    const ProductAxes axes(extents_, ordered_dims_, {left.layout, shifts}, {words->layout, scales->layout, shifts});
    add_contraction(step, axes, left,
                    [=, words = *words, scales = *scales, mask = decode->mask, bias = decode->bias,
                     dtype = factor->dtype](Slots slots) {
                      return BitFields{.words = axes.right(slots[words.array], words.layout),
                                       .scales = axes.right(slots[scales.array], scales.layout),
                                       .shifts = axes.right(nullptr, shifts),
                                       .mask = mask,
                                       .bias = bias,
                                       .round_to_half = dtype == DType::F16};
                    });
    return true;
  }

  template <class Right>
  void add_contraction(Step step, const ProductAxes& axes, const Operand& left, const Right& right) {
    steps_.push_back({stage_.array, [=, out = Operand{stage_.array, layout_of(target_)}](Slots slots) {
                        const Matrices sums = axes.out(slots[out.array], out.layout);
                        contract({step, axes.left(slots[left.array], left.layout), right(slots), sums, sums});
                      }});
  }

  Program& program_;
  Space& space_;
  Stage stage_;
  std::vector<ArrayPlan::Step>& steps_;
  Affine target_;
  Shape extents_;
  size_t ordered_dims_ = 0;
};

}  // namespace

ArrayPlan::ArrayPlan(const Launch& launch) {
  Program program = lower(launch);
  std::vector<Stage> simplified = program.stages;
  for (Stage& stage : simplified) simplify(program, stage);
  prove(program, simplified);
  program.stages = std::move(simplified);
  drop_dead_work(program);
  forward_copies(program);
  for (const Stage& stage : program.stages) {
    if (!is_injective(program.space, stage.indices)) throw Unproven("a store may hit one element from two places");
    StepBuilder(program, stage, steps_).build();
  }
  arrays_ = std::move(program.arrays);
}

std::vector<Tensor> ArrayPlan::run(const Launch& launch) const {
  std::vector<Tensor> tensors = launch.given;
  tensors.resize(arrays_.size());
  const Storage nothing(DType::F32, 0, Bytes());  // for an array whose every load is known to go unused
  std::vector<const Storage*> slots(arrays_.size(), &nothing);
  for (size_t id = 0; id < arrays_.size(); ++id) {
    if (arrays_[id].is_result) tensors[id] = launch.start_result(id);
    if (tensors[id]) slots[id] = &tensors[id].storage();
  }
  for (const Step& step : steps_) {
    if (!tensors[step.array]) tensors[step.array] = Tensor::allocate(arrays_[step.array].type);
    slots[step.array] = &tensors[step.array].storage();
    step.run(slots);
  }
  tensors.resize(launch.given.size());
  for (size_t id = 0; id < tensors.size(); ++id) {
    if (!launch.is_result[id]) tensors[id] = {};
  }
  return tensors;
}

}  // namespace assay::tir
