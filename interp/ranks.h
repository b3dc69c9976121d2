// Runs a function on several ranks, which meet at each collective.
#pragma once

#include "interp/machine.h"

namespace assay {

// What a rank brings to a meeting.
struct Arrival {
  std::string place;  // the collective and its line, or that the rank has returned
  Tensor tensor;      // null if it has returned
};

// Which ranks run in this process, and how they hear from the others. This base class has them all here.
class Cluster {
 public:
  explicit Cluster(int ranks) : ranks_(ranks) {}
  virtual ~Cluster() = default;

  int ranks() const { return ranks_; }
  virtual std::vector<int> local_ranks() const;
  // Takes the arrivals of the local ranks, and gives those of all ranks, in order.
  virtual std::vector<Arrival> meet(std::vector<Arrival> local, const Context& /*context*/) { return local; }

 private:
  int ranks_;
};

// `arguments` and the results are by local rank. The ranks take turns, each with all the threads.
std::vector<Value> run_on_ranks(Runtime& runtime, Cluster& cluster, Context context, Observer& observer, const Function& function,
                                std::vector<std::vector<Value>> arguments, const Dims& dims);

}  // namespace assay
