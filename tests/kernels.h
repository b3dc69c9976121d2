// For tests of single prim_funcs.
#pragma once

#include <algorithm>
#include <numeric>

#include "tests/support.h"

namespace assay::test {

using Numbers = std::vector<double>;

// A prim_func `main`. The lines of `body` are indented by one more level.
inline std::string prim_func(const std::string& parameters, const std::string& body) {
  std::string text = "@T.prim_func\ndef main(" + parameters + "):\n    ";
  for (const char c : body.substr(body.starts_with('\n') ? 1 : 0)) text += c == '\n' ? "\n    " : std::string(1, c);
  return text + "\n";
}

// first, first + 1, ...
inline Numbers counting(size_t count, double first = 0) {
  Numbers values(count);
  std::iota(values.begin(), values.end(), first);
  return values;
}

inline Tensors input(const Numbers& x, DType dtype = DType::F32) { return {{"x", make(dtype, {std::ssize(x)}, x)}}; }

// The first output, which must be the same on both tiers.
inline Numbers output(const std::string& program, const Tensors& inputs = {}, RunOptions options = {}) {
  const Tensor result = run(program, inputs, options).outputs[0];
  options.tiers = tir::Tiers::PlainOnly;
  CHECK(fingerprint(run(program, inputs, options).outputs[0]) == fingerprint(result));
  return numbers(result);
}

}  // namespace assay::test
