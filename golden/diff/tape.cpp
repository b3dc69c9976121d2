#include "golden/diff/tape.h"

#include <algorithm>
#include <set>

#include "golden/synthesis.h"
#include "ops/defs/families.h"
#include "ops/numeric/rounding.h"

namespace assay::diff {
namespace {

constexpr int64_t kStepsBetweenSweeps = 8;

struct TableError {
  std::string_view op;
  double absolute;
  double relative;
};

// The Neural Engine's worst errors, as others have measured them on M1 and M3.
constexpr std::array<TableError, 8> kTableErrors = {{{"sigmoid", 0.0034, 0},
                                                     {"silu", 0.017, 0.0034},
                                                     {"tanh", 0.0017, 0},
                                                     {"gelu", 0.006, 0},
                                                     {"sin", 0.12, 0},
                                                     {"cos", 0.12, 0},
                                                     {"softmax", 0, 0.007},
                                                     {"exp", 0, 0.01}}};

const TableError* table_error(const Step& step) {
  const auto* found = std::ranges::find(kTableErrors, step.application.node->callee, &TableError::op);
  return found == kTableErrors.end() ? nullptr : found;
}

std::vector<Tensor> tensors_in(const Value& value) {
  std::vector<Tensor> all;
  for_each_tensor(value, [&](const Tensor& tensor) { all.push_back(tensor); });
  return all;
}

// Each element moves by up to relative * |x| + absolute. A zero only moves up, since it may be under a root.
Tensor disturbed(const Tensor& tensor, double relative, double absolute, int64_t seed, const std::string& stream) {
  const Term x = Term(tensor, Precision::F64).as(DType::F64);
  const Term noise = Term(synthesize({seed, stream, Recipe::Distribution::Uniform, 0, 1}, {DType::F32, tensor.shape()}),
                          Precision::F64)
                         .as(DType::F64);
  return dense(select(equal(x, 0), abs(noise) * absolute, x * (1 + noise * relative) + noise * absolute).tensor())
      .declared_as(tensor.dtype());
}

class Replay {
 public:
  explicit Replay(const Variant& variant)
      : variant_(variant), is_exact_(variant.arithmetic == Variant::Arithmetic::Exact) {}

  Tensor run(const Origin& root, const Tensor& ours) {
    const std::vector<const Step*> span = span_of(root);
    std::map<const Step*, const Step*> last_reader;
    for (const Step* step : span) {
      for (const Origin& operand : step->operands) last_reader[operand.step.get()] = step;
    }
    for (const Step* step : span) {
      results_[step] = repeat(*step, step == span.back());
      for (const Origin& operand : step->operands) {
        if (last_reader[operand.step.get()] == step) results_.erase(operand.step.get());
      }
    }
    return value_of(root, ours);
  }

 private:
  Tensor rounding_noise(const Tensor& tensor) {
    if (variant_.noise == 0 || !is_float(tensor.dtype())) return tensor;
    const FloatFormat format = format_of(tensor.dtype());
    const double half_step = std::ldexp(is_exact_ ? 0.5 : 1, -format.fraction_bits);
    const Tensor moved = disturbed(tensor, half_step, is_exact_ ? std::ldexp(half_step, format.min_exponent) : 0,
                                   variant_.noise, std::to_string(draws_++));
    return is_exact_ ? moved
                     : dense(Term(moved.declared_as(DType::F64), Precision::Declared).as(tensor.dtype()).tensor());
  }

  Tensor value_of(const Origin& origin, const Tensor& recorded) {
    if (origin.step) return results_.at(origin.step.get())[origin.element];
    if (origin.dumped)
      return rounding_noise(is_exact_ && is_float(recorded.dtype()) ? origin.dumped.declared_as(recorded.dtype())
                                                                    : recorded);
    // Narrow sums of exact operands would round alike every time, so there the small parameters are stirred too.
    return !is_exact_ && recorded.count() <= kLargestStirred && recorded.count() > 1 ? rounding_noise(recorded)
                                                                                     : recorded;
  }

  std::vector<Tensor> repeat(const Step& step, bool is_last) {
    const Application& application = step.application;
    auto origin = step.operands.begin();
    std::vector<Value> operands;
    for (const Value& operand : application.operands) {
      operands.push_back(map_tensors(operand, [&](const Tensor& recorded) { return value_of(*origin++, recorded); }));
    }
    const bool only_moves =
        application.node->op && (application.node->op->traits & (Op::kCarries | Op::kStateful)) != 0;
    Precision precision = Precision::F64;
    if (!is_exact_) {
      const bool narrows = !only_moves && !application.kernel;
      precision = narrows && step.result_dtype == DType::F16   ? Precision::F16
                  : narrows && step.result_dtype == DType::F32 ? Precision::F32
                                                               : Precision::Declared;
    }
    std::vector<Tensor> results = tensors_in(application.repeat(std::move(operands), precision));
    const TableError* table =
        variant_.has_table_activations && variant_.noise != 0 && is_exact_ ? table_error(step) : nullptr;
    for (Tensor& result : results) {
      result.storage().force();
      if (&step == variant_.probed && is_float(result.dtype()))
        result = dense((Term(result, Precision::F64) * (1 + kProbe)).tensor());
      if (table) result = disturbed(result, table->relative, table->absolute, variant_.noise, "table");
      if (is_exact_ && !is_last && !result.storage().generator() && result.storage().dtype() == DType::F64 &&
          !(only_moves && is_view_like(step))) {
        result = rounding_noise(result);
      }
    }
    return results;
  }

  // Of the ops that only move values, a cast is the one that rounds them.
  static bool is_view_like(const Step& step) {
    const std::vector<Tensor> operands = tensors_in(step.application.operands);
    return std::ranges::count(operands, step.result_dtype, &Tensor::dtype) > 0;
  }

  static constexpr int64_t kLargestStirred = 1 << 16;

  Variant variant_;
  bool is_exact_;
  int64_t draws_ = 0;
  std::map<const Step*, std::vector<Tensor>> results_;
};

}  // namespace

std::string Step::name() const {
  const Node& node = *application.node;
  const bool is_named = !node.results.empty() && !application.function->variables[node.results[0]].name.empty();
  return is_named ? application.function->variables[node.results[0]].name : node.callee;
}

Tape::Key Tape::key_of(const Tensor& tensor) {
  return {&tensor.storage(), tensor.offset(), tensor.shape(), tensor.strides(), tensor.dtype()};
}

Origin Tape::origin_of(const Tensor& tensor) const {
  const auto found = origins_.find(key_of(tensor));
  return found == origins_.end() ? Origin() : found->second.second;
}

void Tape::mark(const Tensor& tensor, Origin origin) { origins_[key_of(tensor)] = {tensor, std::move(origin)}; }

// A cache cannot be run again, but a view of it is its older rows followed by those that were appended.
Application Tape::as_repeatable(const Application& application) {
  const auto* cache = application.operands.empty() ? nullptr : application.operands[0].get<std::shared_ptr<Object>>();
  if (!cache) return application;
  std::vector<Tensor>& rows = appended_[*cache];
  const auto* view = application.result.get<Tensor>();
  const std::vector<Tensor> written = tensors_in(application.operands);
  if (!view) application.node->callee.ends_with("_append") ? rows.push_back(written.at(0)) : rows.clear();
  int64_t older = view ? view->size(0) : 0;
  for (const Tensor& each : rows) older -= each.size(0);
  if (!view || older < 0) return application;

  Application joining = application;
  joining.operands = {view->sliced(0, 0, older)};
  joining.operands.insert(joining.operands.end(), rows.begin(), rows.end());
  joining.repeat = [](std::vector<Value> parts, Precision precision) {
    return concatenate(tensors_in(std::move(parts)), 0, false, precision);
  };
  return joining;
}

void Tape::record(const Application& application) {
  const std::vector<Tensor> results = tensors_in(application.result);
  auto step = std::make_shared<Step>(Step{++steps_, application.repeat ? application : as_repeatable(application)});
  if (!step->application.repeat || results.empty()) return;
  step->application.result = {};
  step->result_dtype = results[0].dtype();
  bool follows_fault = false;
  for (const Tensor& operand : tensors_in(step->application.operands))
    follows_fault |= step->operands.emplace_back(origin_of(operand)).follows_fault;
  if (steps_ % kStepsBetweenSweeps == 0) {  // forgets the tensors that nothing else holds
    std::erase_if(origins_, [](const auto& entry) { return !entry.second.first.is_shared(); });
  }
  for (size_t i = 0; i < results.size(); ++i) mark(results[i], {step, i, {}, follows_fault});
}

std::vector<const Step*> span_of(const Origin& origin) {
  std::vector<const Step*> span;
  std::set<const Step*> seen = {nullptr};
  if (seen.insert(origin.step.get()).second) span.push_back(origin.step.get());
  for (size_t i = 0; i < span.size(); ++i) {
    for (const Origin& operand : span[i]->operands) {
      if (seen.insert(operand.step.get()).second) span.push_back(operand.step.get());
    }
  }
  std::ranges::sort(span, {}, &Step::number);
  return span;
}

Tensor replay(const Origin& origin, const Tensor& ours, const Variant& variant) {
  return Replay(variant).run(origin, ours);
}

bool has_table_activation(const Step& step) { return table_error(step) != nullptr; }

}  // namespace assay::diff
