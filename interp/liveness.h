// When each variable of a function is last needed, so that its memory can be reused or never spent.
#pragma once

#include <unordered_map>

#include "ir/graph.h"

namespace assay {

class Liveness {
 public:
  explicit Liveness(const Function& function);

  const std::vector<int>& dying_after(const Node& node) const;
  // Whether one op in the variable's own region is its only reader, and can compute it on the way.
  bool has_one_reader(int variable) const { return readers_[variable] == 1; }
  // Whether the variable is only another name for a parameter, a part of one, or a constant.
  bool names_parameter(int variable) const { return names_parameter_[variable]; }

 private:
  // Returns the variables from outside that the region reads.
  std::vector<int> analyse(const Region& region);

  std::unordered_map<const Node*, std::vector<int>> dying_;
  std::vector<int> readers_;
  std::vector<bool> names_parameter_;
};

}  // namespace assay
