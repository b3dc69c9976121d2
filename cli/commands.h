// The commands, apart from the parsing of their options. Each returns the exit status.
#pragma once

#include "golden/options.h"

namespace assay::cli {

enum ExitStatus : uint8_t { kDone = 0, kDisagreement = 1, kBadInput = 2, kProgramFault = 3 };

struct Request {
  RunOptions run;
  fs::path output;
  std::string format = "npy";
  bool json = false;
  bool verbose = false;
};

int run(const Request& request);
int info(const Request& request);
int stubs(const Request& request);
int synth(const Request& request);

}  // namespace assay::cli
