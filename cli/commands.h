// The commands, apart from the parsing of their options. Each returns the exit status.
#pragma once

#include "golden/diff/diff.h"
#include "golden/options.h"

namespace assay::cli {

enum ExitStatus : uint8_t { kDone = 0, kDisagreement = 1, kBadInput = 2, kProgramFault = 3 };

struct Request {
  RunOptions run;
  fs::path output;
  std::string format = "npy";
  std::vector<fs::path> against;   // check: other dumps of the same model
  fs::path mapping;                // check, diff: a JSON object from the model's names to the other side's
  std::vector<std::string> names;  // cut: the variables that the part ends with
  std::vector<std::string> from;   // cut: the variables that it starts from
  diff::Options diff;
  bool hashes_only = false;
  bool json = false;
  bool junit = false;
  bool verbose = false;
};

int run(const Request& request);
int info(const Request& request);
int text(const Request& request);
int ops(const Request& request);
int stubs(const Request& request);
int synth(const Request& request);
int compare(const Request& request);
int verify(const Request& request);
int check(const Request& request);
int cut(const Request& request);

}  // namespace assay::cli
