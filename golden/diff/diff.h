// Finds the op at which another implementation goes wrong. The model is run again with the other side's tensors in the
// place of its own, so that each op or span is judged on the operands that the other side really had.
#pragma once

#include "golden/diff/diagnosis.h"
#include "golden/manifest.h"

namespace assay::diff {

struct Options {
  fs::path golden;
  fs::path other;
  fs::path mapping;
  std::string profile;  // "ane", or empty
  // Any of these turns replay off: the two runs are then compared as they are.
  bool exact = false;
  std::optional<double> rtol;
  std::optional<double> atol;
};

struct WrongElement {
  Shape index;
  double theirs = 0;
  double expected = 0;
  double allowed = 0;
  std::vector<std::pair<std::string, double>> operands;  // of an elementwise op
};

struct Comparison {
  enum class Status : uint8_t {
    Agrees,
    Inherits,  // right for its operands, which come from a fault
    Faulty,
  };

  TensorKey key;
  TensorType type;
  Status status = Status::Agrees;
  // The rest is for a faulty tensor.
  std::string op;
  std::optional<Location> location;
  std::vector<std::string> span;  // the variables from the nearest dumped tensors to this one
  Diagnosis diagnosis;
  int64_t wrong = 0;
  double spread = 0;
  std::vector<WrongElement> worst;
};

struct Report {
  std::vector<Comparison> comparisons;  // in program order
  std::vector<std::string> unmatched;   // the other side's tensors that belong to no variable
  std::vector<std::string> missing;     // outputs that the other side lacks

  const Comparison* culprit() const;
};

Report compare(const Options& options);

std::string to_text(const Report& report);
std::string to_json(const Report& report);
std::string to_junit(const Report& report);

}  // namespace assay::diff
