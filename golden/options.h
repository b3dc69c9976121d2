// Everything that decides what a run computes and records.
#pragma once

#include <map>
#include <optional>

#include "interp/machine.h"
#include "io/file.h"

namespace assay {

struct RunOptions {
  fs::path model;
  std::vector<fs::path> links;
  std::string function;
  fs::path plan;
  fs::path inputs;
  fs::path weights;
  std::vector<std::string> dims;    // NAME=NUMBER
  std::vector<std::string> shapes;  // NAME=SIZES[:DTYPE]
  std::optional<int64_t> seed;
  int ranks = 1;
  std::vector<std::string> per_rank;  // the synthetic tensors that differ by rank, if not those that the check finds
  Precision precision = Precision::Declared;
  tir::Tiers tiers = tir::Tiers::Both;
  std::vector<std::string> dumps;  // globs
  bool dump_taps = false;
};

struct GivenShape {
  Shape shape;
  std::optional<DType> dtype;
};

Dims parse_dims(const std::vector<std::string>& dims);
std::map<std::string, GivenShape> parse_shapes(const std::vector<std::string>& shapes);

}  // namespace assay
