// Passes the inputs of one dump's run on to other dumps.
#pragma once

#include "golden/check/entry.h"

namespace assay::checking {

using NameMap = std::map<std::string, std::string>;  // from the model's names to the other dump's

NameMap read_name_map(const fs::path& path);

// For each of `theirs`, its place in `ours`: by the map, then by name if `by_name`, then by position among the rest.
std::vector<std::optional<size_t>> pair_names(const std::vector<std::string>& ours,
                                              const std::vector<std::string>& theirs, const NameMap& map, bool by_name);

// The rank's slice of `whole` on each axis where `sizes` asks for one part in `ranks`.
Tensor shard_of(Tensor whole, const Shape& sizes, int rank, int ranks);

class SharedInputs {
 public:
  SharedInputs(NameMap map, Report& report) : map_(std::move(map)), report_(report) {}

  // For the model's run, and for those of other dumps after it. They refer to this object.
  ArgumentHooks recording();
  ArgumentHooks replaying();
  bool has(const std::string& name) const;

 private:
  struct Recorded {
    std::vector<std::string> names;
    std::map<int, std::vector<Value>> by_rank;
  };

  std::map<std::string, Value> bind(const EntryCall& call);

  NameMap map_;
  Report& report_;
  std::map<std::string, Recorded> steps_;
};

}  // namespace assay::checking
