#include "golden/check/precision.h"

#include <algorithm>
#include <cmath>

#include "golden/check/damage.h"
#include "golden/check/expressions.h"
#include "ir/error.h"

namespace assay::checking {
namespace {

// How far the plain tier walks a kernel whose results look sound, and one whose results do not.
constexpr int64_t kMostStoresIfSound = 500'000;
constexpr int64_t kMostStoresIfDamaged = 50'000'000;

std::vector<Tensor> tensors_in(const Value& value) {
  std::vector<Tensor> tensors;
  for_each_tensor(value, [&](const Tensor& tensor) { tensors.push_back(tensor); });
  return tensors;
}

std::string result_name(const Application& application, size_t number) {
  const std::vector<int>& results = application.node->results;
  const std::string name =
      results.empty() ? "" : application.function->variables[results[std::min(number, results.size() - 1)]].name;
  return name.empty() ? "result" : name;
}

bool is_op(const Application& application, std::initializer_list<std::string_view> names) {
  const std::string_view callee = application.node->callee;
  return !application.kernel && std::ranges::count(names, callee.substr(callee.rfind('.') + 1)) > 0;
}

// Views and generated weights round nothing here, and may be far too large to read.
bool is_computed(const Tensor& result, const std::vector<Tensor>& operands) {
  return !result.storage().generator() &&
         std::ranges::none_of(operands, [&](const Tensor& operand) { return &operand.storage() == &result.storage(); });
}

OperandState state_of(const std::vector<Value>& operands) {
  OperandState state;
  for (const Value& operand : operands) {
    if (const auto* real = operand.get<double>()) state.add(*real);
    for_each_tensor(operand, [&](const Tensor& tensor) {
      if (!is_float(tensor.dtype())) return;
      for (const Scalar element : elements_of(tensor)) state.add(element.real);
    });
  }
  return state;
}

Finding finding_at(const Application& application, const std::string& name, const Tensor& result, int64_t element,
                   Problem problem, const std::string& before, const std::string& after) {
  return {
      problem,
      name,
      fmt::format("`{}` ({}) {}", name, application.node->callee, account_of(problem, result.dtype(), before, after)),
      location_of(application.node->span),
      {"first at " + tir::element_name(name, result.shape(), element)}};
}

std::optional<Finding> bad_cast(const Application& application, const Tensor& operand, const Tensor& result) {
  const std::vector<Scalar> given = elements_of(operand);
  const auto changed =
      std::ranges::find_if(given, [&](Scalar value) { return cast_changes(value, operand.dtype(), result.dtype()); });
  if (changed == given.end()) return std::nullopt;
  const int64_t element = changed - given.begin();
  return finding_at(application, result_name(application, 0), result, element, Problem::Cast,
                    spelled(operand.dtype(), *changed), spelled(result.dtype(), elements_of(result)[element]));
}

bool is_not_finite(const Finding& finding) {
  return finding.problem == Problem::Overflow || finding.problem == Problem::Infinity ||
         finding.problem == Problem::Nan;
}

// One result in both precisions.
struct Comparison {
  const Application& application;
  std::string name;
  const Tensor& result;
  std::vector<double> rounded;
  std::vector<double> exact;

  std::optional<Finding> finding(int64_t element, OperandState operands) const {
    const auto problem = problem_of(result.dtype(), rounded[element], exact[element], operands);
    if (!problem) return std::nullopt;
    return finding_at(application, name, result, element, *problem, spelled(exact[element]), spelled(rounded[element]));
  }

  // After an earlier finding, what comes of an operand's infinity or NaN is only its consequence.
  std::optional<Finding> not_finite(bool follows_finding) const {
    if (std::ranges::all_of(rounded, [](double value) { return std::isfinite(value); })) return std::nullopt;
    const OperandState operands = state_of(application.operands);
    if (follows_finding && (operands.has_infinity || operands.has_nan)) return std::nullopt;
    for (int64_t i = 0; i < std::ssize(rounded); ++i) {
      if (auto found = std::isfinite(rounded[i]) ? std::nullopt : finding(i, operands)) return found;
    }
    return std::nullopt;
  }

  // These ops are meant to have tails that vanish, along any axis.
  std::optional<int64_t> lost() const {
    const bool has_tails = is_op(application, {"softmax", "exp", "exp2", "sigmoid", "silu", "gelu", "softplus"});
    return first_lost(rounded, exact, has_tails ? result.count() : row_length(result.shape()));
  }
};

}  // namespace

void PrecisionChecker::inspect(const tir::Launch& launch) {
  launch_ = {launch.symbols, launch.given, launch.is_result};
}

void PrecisionChecker::applied(const Application& application) {
  if (!application.repeat) return;
  const std::vector<Tensor> operands = tensors_in(application.operands);
  const std::vector<Tensor> results = tensors_in(application.result);
  std::optional<Finding> finding;
  if (is_op(application, {"cast", "astype"})) finding = bad_cast(application, operands[0], results[0]);

  bool is_damaged = false;
  std::vector<Tensor> wide;
  for (size_t i = 0; i < results.size(); ++i) {
    if (!is_float(results[i].dtype()) || !is_computed(results[i], operands)) continue;
    if (wide.empty()) wide = tensors_in(application.repeat(application.operands, Precision::F64));
    if (wide[i].shape() != results[i].shape()) continue;
    const Comparison both{application, result_name(application, i), results[i], numbers_of(results[i]),
                          numbers_of(wide[i])};
    const std::optional<int64_t> lost = both.lost();
    if (!finding) finding = both.not_finite(std::ranges::any_of(report_.findings, is_not_finite));
    if (!finding && lost && std::isfinite(both.rounded[*lost])) finding = both.finding(*lost, {});
    is_damaged |= finding || lost;

    const double error = relative_error(both.rounded, both.exact);
    if (error == 0) continue;
    const auto [place, is_new] = places_.try_emplace(application.node, losses_.size());
    if (is_new) losses_.push_back({both.name, application.node->callee, location_of(application.node->span)});
    losses_[place->second].error = std::max(losses_[place->second].error, error);
  }

  const void* culprit = application.kernel ? static_cast<const void*>(application.kernel) : application.node;
  if (application.kernel && !reported_.contains(culprit)) {
    if (auto inside = look_inside(application, is_damaged)) {
      finding = std::move(inside);
    } else if (finding && finding->problem == Problem::Infinity && !searched_in_vain_.contains(application.kernel)) {
      finding.reset();  // no operation made it, so it is one of the kernel's constants
    }
  }
  launch_.reset();
  if (finding && reported_.insert(culprit).second) report_.findings.push_back(std::move(*finding));
}

std::optional<Finding> PrecisionChecker::look_inside(const Application& application, bool is_damaged) {
  if (!launch_ || searched_in_vain_.contains(application.kernel)) return std::nullopt;
  const tir::Launch launch{*application.kernel, launch_->symbols, launch_->given, launch_->is_result};
  if (!launches_.is_new(launch) && !is_damaged) return std::nullopt;
  auto [finding, is_complete] =
      find_bad_expression(launch, is_damaged, is_damaged ? kMostStoresIfDamaged : kMostStoresIfSound);
  if (!is_complete && is_damaged) {
    searched_in_vain_.insert(application.kernel);
    report_.note(fmt::format(
        "the results of {} are far from float64's, but only its first {} stores were searched for the cause",
        launch.kernel.name, kMostStoresIfDamaged));
  } else if (!is_complete) {
    report_.note(
        fmt::format("kernels were judged by their results, and by their expressions only for the first {} stores",
                    kMostStoresIfSound));
  }
  if (const auto call = location_of(application.node->span); call && finding)
    finding->notes.push_back(fmt::format("{} is called at {}:{}", launch.kernel.name, call->file, call->line));
  return finding;
}

}  // namespace assay::checking
