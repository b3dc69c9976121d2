#include "golden/session.h"

#include <algorithm>

#include "golden/arguments.h"
#include "golden/host.h"
#include "interp/entry.h"
#include "ir/error.h"
#include "ops/assumptions.h"
#include "ops/engine/team.h"
#include "parsers/load.h"

namespace assay {

Session::Session(const RunOptions& options, std::unique_ptr<Cluster> cluster)
    : Session(options, load_module(options.model, options.links), std::move(cluster)) {}

Session::Session(RunOptions options, Module module, std::unique_ptr<Cluster> cluster)
    : options_(std::move(options)),
      module_(std::move(module)),
      cluster_(cluster ? std::move(cluster) : std::make_unique<Cluster>(options_.ranks)),
      dims_(parse_dims(options_.dims)),
      assumptions_(parse_assumptions(options_.assumptions, module_.implied)),
      supply_(options_, module_),
      runtime_{module_, Constants(module_, supply_), tir::Kernels(options_.tiers)},
      steps_(options_.plan.empty() ? std::vector<PlanStep>(1) : read_plan(options_.plan)) {
  find_entries();
  require_runnable(module_, entries_);
  for (const auto& dim : dims_) {
    const auto has_it = [&](const Function* entry) {
      return std::ranges::count(entry->symbols, dim.first, &Symbol::name) > 0 ||
             std::ranges::any_of(entry->body.parameters,
                                 [&](int id) { return entry->variables[id].name == dim.first; });
    };
    if (std::ranges::none_of(entries_, has_it))
      throw bad_input("--dim names `{}`, which {} does not have", dim.first, entries_.back()->name);
  }
  StepObserver nobody;
  run_steps(nobody, true);
  supply_.settle();
}

void Session::find_entries() {
  for (PlanStep& step : steps_) {
    step.function = entry_name(module_, step.function.empty() ? options_.function : step.function);
    const Function* function = module_.find_function(step.function);
    if (!function) {
      // A kernel that was only partly read has no sound signature.
      const Function named{.name = step.function};
      require_runnable(module_, {&named});
      const auto is_supplied = [&](const std::string& name) {
        return step.arguments.contains(name) || supply_.files().find(name, 0, std::nullopt);
      };
      function = &kernel_entries_.emplace_back(function_calling(*module_.find_kernel(step.function), is_supplied));
    }
    entries_.push_back(function);
  }
}

std::vector<Output> Session::run(StepObserver& observer) {
  std::vector<Output> outputs;
  with_team([&] { outputs = run_steps(observer, false); });
  return outputs;
}

std::vector<Output> Session::run_steps(StepObserver& observer, bool is_check) {
  const std::vector<int> ranks = cluster_->local_ranks();
  std::vector<std::vector<Value>> results(ranks.size());  // by local rank, then by step
  std::vector<States> states(ranks.size());
  std::vector<Output> outputs;
  for (size_t number = 0; number < steps_.size(); ++number) {
    const PlanStep& step = steps_[number];
    const Function& function = *entries_[number];
    observer.begin_step(step, number, steps_.size());
    try {
      Context context{.precision = options_.precision,
                      .is_check = is_check,
                      .ranks = cluster_->ranks(),
                      .assumptions = &assumptions_,
                      .seed = options_.seed.value_or(0),
                      .occasion = number};
      std::vector<std::vector<Value>> arguments;
      for (size_t i = 0; i < ranks.size(); ++i) {
        context.rank = ranks[i];
        arguments.push_back(gather_arguments(function, {step, results[i], dims_, supply_, states[i]}, context));
        create_states(function, arguments.back(), runtime_, context);
        begin_forward(step, arguments.back());
      }
      const std::vector<Value> returned =
          run_on_ranks(runtime_, *cluster_, context, observer, function, arguments, dims_);
      std::ranges::for_each(arguments, end_forward);
      for (size_t i = 0; i < ranks.size(); ++i) results[i].push_back(returned[i]);
      if (is_check) continue;
      name_results(function, returned[0], [&](const std::string& name, const Tensor& tensor) {
        tensor.storage().force();
        outputs.push_back({name, step.name, tensor});
      });
    } catch (Error& error) {
      throw step.name.empty() ? error : error.note(fmt::format("in step \"{}\" of the plan", step.name));
    }
  }
  return outputs;
}

}  // namespace assay
