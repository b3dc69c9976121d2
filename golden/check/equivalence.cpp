#include "golden/check/equivalence.h"

#include <algorithm>
#include <cmath>

#include "golden/check/damage.h"
#include "golden/check/hazards.h"
#include "ir/error.h"
#include "parsers/load.h"

namespace assay::checking {
namespace {

// Of the typical size of an output's elements. A reordered sum in float64 stays far below it, and one rounding in
// float32 does not.
constexpr double kTolerance = 1e-9;
// Lowering an op to a kernel rounds the constants of its formula, such as 1 / n. That moves a result about as far as
// the other roundings of declared precision do, so such dumps may differ by this many times their typical error.
constexpr double kLoweringSlack = 8;

std::vector<std::string> names_of(const std::vector<Output>& outputs) {
  std::vector<std::string> names;
  for (const Output& output : outputs) names.push_back(label_of(output));
  return names;
}

// The median, so that the huge values of a mask hide nothing.
double typical_size(const std::vector<Scalar>& reals) {
  std::vector<double> sizes;
  for (const Scalar value : reals) {
    if (std::isfinite(value.real) && value.real != 0) sizes.push_back(std::fabs(value.real));
  }
  if (sizes.empty()) return 0;
  const auto middle = sizes.begin() + (std::ssize(sizes) - 1) / 2;
  std::ranges::nth_element(sizes, middle);
  return *middle;
}

bool agree(double a, double b, double typical, double tolerance) {
  if (!std::isfinite(a) || !std::isfinite(b)) return a == b || (std::isnan(a) && std::isnan(b));
  return std::fabs(a - b) <= tolerance * std::max(typical, std::fabs(a));
}

std::optional<std::string> difference(const std::string& name, const Tensor& ours, const Tensor& theirs,
                                      double tolerance) {
  const bool is_real = is_float(ours.dtype());
  if (ours.shape() != theirs.shape() || is_real != is_float(theirs.dtype()))
    return fmt::format("`{}` is {}, not {}", name, to_string(theirs.type()), to_string(ours.type()));
  const std::vector<Scalar> a = elements_of(ours);
  const std::vector<Scalar> b = elements_of(theirs);
  const double typical = is_real ? typical_size(a) : 0;
  int64_t count = 0;
  int64_t first = 0;
  for (int64_t i = 0; i < std::ssize(a); ++i) {
    if (!(is_real ? agree(a[i].real, b[i].real, typical, tolerance) : a[i].integer == b[i].integer) && count++ == 0)
      first = i;
  }
  if (count == 0) return std::nullopt;
  return fmt::format("{} is {}, not {}; {} of {} elements differ", tir::element_name(name, ours.shape(), first),
                     spelled(theirs.dtype(), b[first]), spelled(ours.dtype(), a[first]), count, a.size());
}

// The graph ops that may have constants of their own.
std::set<std::string> formulas_in(const Module& module) {
  std::set<std::string> names;
  for (const Function& function : module.functions) {
    for_each_node(function.body, [&](const Node& node) {
      if (node.op && (node.op->traits & (Op::kCarries | Op::kStateful)) == 0) names.insert(node.callee);
    });
  }
  return names;
}

bool lowers_ops(const Module& before, const Module& after) {
  return after.kernels.size() > before.kernels.size() &&
         !std::ranges::includes(formulas_in(after), formulas_in(before));
}

// The outputs of one dump in both precisions.
struct Answer {
  std::vector<Output> exact;
  std::vector<Output> declared;

  double error(size_t output) const {
    if (output >= declared.size() || declared[output].tensor.shape() != exact[output].tensor.shape()) return INFINITY;
    return relative_error(numbers_of(declared[output].tensor), numbers_of(exact[output].tensor));
  }
};

// `races` may be null. Threads run one after another here, so a race that a pass brings in changes no output.
std::vector<Output> outputs_of(RunOptions options, const Module& module, Precision precision, RaceChecker* races) {
  options.precision = precision;
  Session session(std::move(options), module);
  if (races) session.runtime().kernels.inspect_launches([&](const tir::Launch& launch) { races->inspect(launch); });
  StepObserver nobody;
  return session.run(nobody);
}

std::optional<std::string> difference(const Answer& ours, const Answer& theirs, const NameMap& map, int shards,
                                      bool is_lowering) {
  if (ours.exact.size() != theirs.exact.size())
    return fmt::format("it has {} outputs, not {}", theirs.exact.size(), ours.exact.size());
  const std::vector<std::string> our_names = names_of(ours.exact);
  const std::vector<std::string> names = names_of(theirs.exact);
  // Passes renumber variables, so a name that is shared by chance means nothing.
  const auto places = pair_names(our_names, names, map, std::ranges::is_permutation(our_names, names));
  for (size_t i = 0; i < names.size(); ++i) {
    const size_t place = places[i].value_or(i);
    const Tensor& tensor = theirs.exact[i].tensor;
    const double error = theirs.error(i);
    const double slack = is_lowering ? kLoweringSlack * std::min(error, ours.error(place)) : 0;
    const double tolerance = slack < kLostFraction ? std::max(slack, kTolerance) : kTolerance;
    if (auto found =
            difference(names[i], shard_of(ours.exact[place].tensor, tensor.shape(), 0, shards), tensor, tolerance))
      return found;
    // Float64 is blind to a pass that only narrows a type.
    if (error > kLostFraction && ours.error(place) < kLostFraction / 4) {
      return fmt::format(
          "`{}` agrees in float64, but in declared precision its relative error grows from {:.2g} to {:.2g}", names[i],
          ours.error(place), error);
    }
  }
  return std::nullopt;
}

}  // namespace

void compare_dumps(Session& model, const std::vector<fs::path>& others, const RunOptions& options, const NameMap& map,
                   SharedInputs& inputs, Report& report) {
  StepObserver nobody;
  const Answer expected{model.run(nobody), outputs_of(model.options(), model.module(), Precision::Declared, nullptr)};
  for (const auto& entry : map) {
    if (!inputs.has(entry.first) && std::ranges::count(expected.exact, entry.first, &Output::name) == 0)
      throw bad_input("--map names `{}`, which is no input or output of the model", entry.first);
  }
  report.equivalent.clear();
  for (const fs::path& path : others) {
    const Module module = load_module(path, options.links);
    RunOptions own = options;
    own.model = path;
    own.shapes.clear();
    own.per_rank.clear();
    own.hooks = inputs.replaying();
    if (!has_collectives(module) && has_collectives(model.module())) own.ranks = 1;
    if (!module.find_function(own.function) && !module.find_kernel(own.function)) own.function.clear();
    drop_foreign_dims(own, module);

    Finding finding{Problem::Difference, path.string()};
    std::optional<std::string> change;
    try {
      RaceChecker races(report);
      Answer answer{.declared = outputs_of(own, module, Precision::Declared, &races)};
      answer.exact = outputs_of(own, module, Precision::F64, nullptr);
      change = difference(expected, answer, map, own.ranks / model.options().ranks,
                          lowers_ops(model.module(), module) || lowers_ops(module, model.module()));
    } catch (Error& error) {
      if (error.kind() != Error::Kind::Fault) throw error.note("while running " + path.string());
      finding.problem = Problem::Fault;
      change = error.what();
    }
    if (change) {
      finding.message = fmt::format("{} {} the answer: {}", path.string(),
                                    others.size() > 1 ? "is the first to change" : "changes", *change);
      report.findings.push_back(std::move(finding));
    }
    if (!report.findings.empty()) return;
    report.equivalent.push_back(path.string());
  }
}

}  // namespace assay::checking
