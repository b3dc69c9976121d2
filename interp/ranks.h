// Runs a function on several ranks, which meet at each collective.
#pragma once

#include "interp/machine.h"

namespace assay {

// Which ranks run in this process, and how they hear from the others. This base class has them all here.
class Cluster {
 public:
  explicit Cluster(int ranks) : ranks_(ranks) {}
  virtual ~Cluster() = default;

  int ranks() const { return ranks_; }
  virtual std::vector<int> local_ranks() const;
  bool has_other_processes() const { return std::ssize(local_ranks()) < ranks_; }
  bool is_first_process() const { return local_ranks().front() == 0; }

  enum class Audience : uint8_t { Everyone, FirstProcess };
  // Every process calls this with its own bytes. The audience gets those of all, in rank order.
  virtual std::vector<std::string> share(std::string bytes, Audience /*audience*/) { return {std::move(bytes)}; }

 private:
  int ranks_;
};

// `arguments` and the results are by local rank. The ranks take turns, each with all the threads.
std::vector<Value> run_on_ranks(Runtime& runtime, Cluster& cluster, Context context, Observer& observer,
                                const Function& function, std::vector<std::vector<Value>> arguments, const Dims& dims);

}  // namespace assay
