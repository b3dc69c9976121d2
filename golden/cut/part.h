// The statements of a function that a cut takes, and what they need from the rest.
#pragma once

#include <set>

#include "ir/graph.h"

namespace assay::cutting {

struct Bounds {
  std::vector<std::string> at;    // variables that the part ends with, or kernels
  std::vector<std::string> from;  // variables that it starts from; if none, the operands of `at`
};

// A value that the part reads and does not compute.
struct Input {
  int variable = 0;
  std::optional<int> element;  // if only this element of a tuple is read
  std::string name;
  size_t first_reader = 0;
};

struct Part {
  Function function;          // a copy of the one that holds it
  std::vector<size_t> nodes;  // places in its body, ascending
  std::vector<Input> inputs;
  std::vector<int> outputs;
  std::vector<Span> callees;       // the names of the kernels and functions that it reaches
  std::set<int> constants;         // of the module, those of callees included
  std::set<int> callee_constants;  // those that callees use
  std::set<int> symbols;
  Span collective;  // the first that it reaches, if any

  const Node& node(size_t place) const { return function.body.nodes[place]; }
  // A result that the dump does not name is called "result".
  std::string name_of(int variable) const;
};

// Looks in `entries`, and then in the functions that they call.
Part find_part(const Module& module, const std::vector<const Function*>& entries, const Bounds& bounds);

}  // namespace assay::cutting
