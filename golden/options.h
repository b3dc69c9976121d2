// Everything that decides what a run computes and records.
#pragma once

#include <functional>
#include <map>
#include <optional>

#include "golden/synthesis.h"
#include "interp/machine.h"
#include "io/file.h"

namespace assay {

// One call of an entry function.
struct EntryCall {
  const Function& function;
  const std::string& step;  // empty without a plan
  const Context& context;
};

// How one run passes its inputs on to another. Either may be null.
struct ArgumentHooks {
  // Values that take the place of files and synthesis, by name. Element i of a tuple is `name.i`.
  std::function<std::map<std::string, Value>(const EntryCall&)> preset;
  std::function<void(const EntryCall&, const std::vector<Value>& arguments)> gathered;
};

struct RunOptions {
  fs::path model;
  std::vector<fs::path> links;
  std::string function;
  fs::path plan;
  fs::path inputs;
  fs::path weights;
  std::vector<std::string> dims;         // NAME=NUMBER
  std::vector<std::string> shapes;       // NAME=SIZES[:DTYPE]
  std::vector<std::string> assumptions;  // TOPIC=ANSWER
  std::optional<int64_t> seed;
  int ranks = 1;
  std::vector<std::string> per_rank;  // the synthetic tensors that differ by rank, if not those that the check finds
  Precision precision = Precision::Declared;
  tir::Tiers tiers = tir::Tiers::Both;
  std::vector<std::string> dumps;  // globs
  bool dump_taps = false;
  // Those of an earlier run, by stream and type, which take the place of the ones that would be chosen today.
  std::map<std::pair<std::string, std::string>, Recipe> recipes;
  Texture texture = Texture::Ordinary;
  ArgumentHooks hooks;
};

struct GivenShape {
  Shape shape;
  std::optional<DType> dtype;
};

Dims parse_dims(const std::vector<std::string>& dims);
std::map<std::string, GivenShape> parse_shapes(const std::vector<std::string>& shapes);

}  // namespace assay
