#include "interp/ranks.h"

#include <numeric>

#include "interp/wire.h"
#include "ir/error.h"

namespace assay {
namespace {

// What a rank brings to a meeting.
struct Arrival {
  std::string place;  // the collective, or that the rank has returned
  Tensor tensor;      // null if it has returned
};

Arrival arrival_of(const Machine& machine) {
  if (!machine.waiting_at()) return {"has returned", {}};
  return {"calls " + machine.collective(), machine.contribution()};
}

// A check needs only types, so each process makes it alone, as if the others were like itself.
std::vector<Arrival> meet(Cluster& cluster, std::vector<Arrival> local, bool is_check) {
  if (!cluster.has_other_processes()) return local;
  if (is_check) return {static_cast<size_t>(cluster.ranks()), local[0]};
  Wire own;
  own.put(local[0].place);
  own.put(local[0].tensor);
  std::vector<Arrival> all;
  for (std::string& bytes : cluster.share(own.take(), Cluster::Audience::Everyone)) {
    Wire theirs(std::move(bytes));
    all.push_back({theirs.text(), theirs.tensor()});
  }
  return all;
}

void require_agreement(const std::vector<Arrival>& arrivals, const Span& span) {
  const auto doing = [&](size_t rank) {
    const Arrival& arrival = arrivals[rank];
    return arrival.tensor ? fmt::format("{} on {}", arrival.place, to_string(arrival.tensor.type())) : arrival.place;
  };
  for (size_t rank = 1; rank < arrivals.size(); ++rank) {
    if (doing(rank) != doing(0)) {
      throw fault("the ranks disagree on a collective: rank 0 {}, but rank {} {}", doing(0), rank, doing(rank))
          .at(span);
    }
  }
}

}  // namespace

std::vector<int> Cluster::local_ranks() const {
  std::vector<int> all(ranks_);
  std::iota(all.begin(), all.end(), 0);
  return all;
}

std::vector<Value> run_on_ranks(Runtime& runtime, Cluster& cluster, Context context, Observer& observer,
                                const Function& function, std::vector<std::vector<Value>> arguments, const Dims& dims) {
  std::deque<Machine> machines;
  context.ranks = cluster.ranks();
  for (const int rank : cluster.local_ranks()) {
    context.rank = rank;
    machines.emplace_back(runtime, context, observer);
    machines.back().start(function, std::move(arguments[machines.size() - 1]), dims);
  }
  while (true) {
    std::vector<Arrival> arrivals;
    Span span;
    for (Machine& machine : machines) {
      machine.run();
      arrivals.push_back(arrival_of(machine));
      if (!span && machine.waiting_at()) span = machine.waiting_at()->span;
    }
    arrivals = meet(cluster, std::move(arrivals), context.is_check);
    observer.ranks_met();
    require_agreement(arrivals, span);
    if (!arrivals[0].tensor) break;
    std::vector<Tensor> tensors;
    for (const Arrival& arrival : arrivals) tensors.push_back(arrival.tensor);
    for (Machine& machine : machines) machine.resume(tensors);
  }
  std::vector<Value> results;
  for (const Machine& machine : machines) results.push_back(machine.result());
  return results;
}

}  // namespace assay
