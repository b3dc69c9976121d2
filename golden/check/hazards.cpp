#include "golden/check/hazards.h"

#include "interp/tir/races.h"
#include "ir/error.h"

namespace assay::checking {
namespace {

constexpr int64_t kMostStores = 2'000'000;

}  // namespace

bool SeenLaunches::is_new(const tir::Launch& launch) {
  std::vector<int64_t> sizes;
  for (size_t id = 0; id < launch.kernel.symbols.size(); ++id)
    sizes.push_back(launch.symbols[id].value_or(Scalar{}).integer);
  return seen_.emplace(&launch.kernel, std::move(sizes)).second;
}

void RaceChecker::inspect(const tir::Launch& launch) {
  const Kernel& kernel = launch.kernel;
  if (reported_.contains(&kernel) || !launches_.is_new(launch)) return;
  const auto [race, doubt, is_complete] = tir::find_race(launch, kMostStores);
  if (!is_complete)
    report_.note(fmt::format("only the first {} stores of {} were searched for races", kMostStores, kernel.name));
  const auto act = [](const tir::Race::Side& side) {
    return fmt::format("thread ({}) {} it on line {}", side.thread, side.writes ? "writes" : "reads",
                       locate(side.span).line);
  };
  if (doubt) {
    report_.note(
        fmt::format("{} has a race on {} unless ThreadSync is still to run: {}, and with no barrier between, {}",
                    kernel.name, doubt->element, act(doubt->earlier), act(doubt->later)));
  }
  if (!race) return;
  reported_.insert(&kernel);
  report_.findings.push_back({Problem::Race,
                              kernel.name,
                              fmt::format("two threads of {} race on {}", kernel.name, race->element),
                              location_of(race->later.span),
                              {act(race->earlier), act(race->later)}});
  if (race->lacks_barrier) report_.findings.back().notes.emplace_back("no barrier stands between the two");
}

}  // namespace assay::checking
