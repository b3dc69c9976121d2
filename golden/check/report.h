// What a check has found. It outlives the modules that it speaks of.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "ir/source.h"

namespace assay::checking {

enum class Problem : uint8_t { Overflow, Infinity, Nan, Underflow, Cast, Race, Difference, Fault };

struct Finding {
  Problem problem = Problem::Overflow;
  std::string name;  // of the variable, kernel or dump
  std::string message;
  std::optional<Location> location;
  std::vector<std::string> notes;
};

// The relative error of something in declared precision, against float64.
struct Loss {
  std::string name;
  std::string op;  // empty for an output
  std::optional<Location> location;
  double error = 0;
};

struct Report {
  std::vector<Finding> findings;  // in the order of the run
  std::vector<Loss> ops;          // largest first
  std::vector<Loss> outputs;
  std::vector<std::string> equivalent;  // the dumps that agree with the model
  std::vector<std::string> inputs;      // the kinds that were tried
  std::vector<std::string> notes;       // what was chosen for the user, and what was left unchecked

  // Says each thing once.
  void note(const std::string& text);
};

inline std::optional<Location> location_of(const Span& span) {
  return span ? std::optional(locate(span)) : std::nullopt;
}

// All but the notes.
std::string report_text(const Report& report);
std::string report_json(const Report& report);

}  // namespace assay::checking
