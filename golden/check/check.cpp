#include "golden/check/check.h"

#include <algorithm>
#include <array>

#include "golden/check/damage.h"
#include "golden/check/equivalence.h"
#include "golden/check/precision.h"
#include "ir/error.h"
#include "parsers/load.h"

namespace assay::checking {
namespace {

constexpr int64_t kDefaultSeed = 1;
constexpr double kHarmlessError = 0.01;
constexpr std::array kTextures = {std::pair{Texture::Ordinary, "seeded"}, std::pair{Texture::Ties, "tied"},
                                  std::pair{Texture::Large, "large"}};

void fill_in(RunOptions& options, const Module& module, Report& report) {
  if (!options.seed && options.inputs.empty()) {
    options.seed = kDefaultSeed;
    report.note(fmt::format("chose --seed {}", kDefaultSeed));
  }
  choose_sizes(options, module, report);
}

void for_each_trial(RunOptions options, const Module& module, Report& report,
                    const std::function<void(Session&)>& run) {
  for (const auto& [texture, name] : kTextures) {
    options.texture = texture;
    Session session(options, module);
    if (texture != Texture::Ordinary && !session.supply().is_changed_by(texture)) continue;
    for (const std::string& choice : session.supply().choices()) report.note(choice);
    report.inputs.emplace_back(session.supply().synthesized().empty() ? "the given" : name);
    run(session);
    if (report.findings.empty()) continue;
    if (texture != Texture::Ordinary) report.findings.front().notes.push_back(fmt::format("only with {} inputs", name));
    return;
  }
}

std::vector<Loss> ranked(std::vector<Loss> losses) {
  std::ranges::sort(losses, {}, [](const Loss& loss) { return std::pair(-loss.error, std::string_view(loss.name)); });
  return losses;
}

std::vector<Loss> losses_of(const std::vector<Output>& outputs, const Session& session) {
  RunOptions options = session.options();
  options.precision = Precision::F64;
  StepObserver nobody;
  Session wide(options, session.module());
  const std::vector<Output> exact = wide.run(nobody);
  std::vector<Loss> losses;
  for (size_t i = 0; i < std::min(outputs.size(), exact.size()); ++i) {
    if (outputs[i].tensor.shape() != exact[i].tensor.shape()) continue;
    losses.push_back({.name = label_of(outputs[i]),
                      .error = relative_error(numbers_of(outputs[i].tensor), numbers_of(exact[i].tensor))});
  }
  return losses;
}

// Large inputs are bound to drown some small term, such as a scaled epsilon.
void excuse_underflows(Report& report) {
  std::erase_if(report.findings, [&](const Finding& finding) {
    if (finding.problem != Problem::Underflow) return false;
    report.note(fmt::format("`{}` underflows on tied or large inputs, without harm to the outputs", finding.name));
    return true;
  });
}

void examine(Session& session, Report& report) {
  RaceChecker races(report);
  PrecisionChecker precision(report);
  session.runtime().kernels.inspect_launches([&](const tir::Launch& launch) {
    races.inspect(launch);
    precision.inspect(launch);
  });
  try {
    const std::vector<Output> outputs = session.run(precision);
    const bool is_ordinary = session.options().texture == Texture::Ordinary;
    if (!is_ordinary && report.findings.empty()) return;
    std::vector<Loss> losses = ranked(losses_of(outputs, session));
    if (!is_ordinary && !losses.empty() && losses[0].error < kHarmlessError) excuse_underflows(report);
    // The ranking is for ordinary inputs, unless others show a problem.
    if (!is_ordinary && report.findings.empty()) return;
    report.ops = ranked(precision.losses());
    report.outputs = std::move(losses);
  } catch (const Error& error) {
    // What was found before a fault may be its cause.
    if (error.kind() != Error::Kind::Fault || report.findings.empty()) throw;
    report.findings.push_back({Problem::Fault, session.options().model.string(), error.what()});
  }
}

}  // namespace

Report check_model(RunOptions options) {
  Report report;
  const Module module = load_module(options.model, options.links);
  fill_in(options, module, report);
  options.precision = Precision::Declared;
  for_each_trial(options, module, report, [&](Session& session) { examine(session, report); });
  return report;
}

Report check_against(RunOptions options, const std::vector<fs::path>& others, const fs::path& mapping) {
  Report report;
  const Module module = load_module(options.model, options.links);
  fill_in(options, module, report);
  const NameMap map = read_name_map(mapping);
  SharedInputs inputs(map, report);
  RunOptions own = options;
  own.precision = Precision::F64;
  own.hooks = inputs.recording();
  if (!has_collectives(module)) own.ranks = 1;
  for_each_trial(own, module, report, [&](Session& session) {
    options.texture = session.options().texture;
    compare_dumps(session, others, options, map, inputs, report);
  });
  return report;
}

}  // namespace assay::checking
