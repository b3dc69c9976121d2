// What the tests share: scratch folders, and running a program given as text.
#pragma once

#include <doctest/doctest.h>

#include <random>

#include "golden/session.h"
#include "ir/error.h"

namespace assay::test {

using Tensors = std::map<std::string, Tensor>;

class Scratch {
 public:
  Scratch();
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch();

  fs::path operator/(const std::string& name) const { return path_ / name; }
  fs::path write(const std::string& name, std::string_view content) const;
  fs::path save(const std::string& name, const Tensor& tensor) const;
  // Runs build/assay in this folder, through the shell. `output` has both streams.
  struct Exit {
    int status;
    std::string output;
  };
  Exit assay(const std::string& arguments, const std::string& prefix = "") const;

 private:
  fs::path path_;
};

// The same numbers from every standard library, unlike the distributions of <random>.
class Random {
 public:
  explicit Random(uint64_t seed) : engine_(seed) {}
  int64_t between(int64_t low, int64_t high) { return low + static_cast<int64_t>(engine_() % (high - low + 1)); }
  bool one_in(int64_t count) { return between(1, count) == 1; }
  double real() { return static_cast<double>(between(-2'000'000, 2'000'000)) / 1e6; }
  template <class Item>
  Item pick(const std::vector<Item>& items) {
    return items[between(0, std::ssize(items) - 1)];
  }
  template <class Item>
  void shuffle(std::vector<Item>& items) {
    for (int64_t i = std::ssize(items); i > 1; --i) std::swap(items[i - 1], items[between(0, i - 1)]);
  }
  Tensor tensor(const TensorType& type);

 private:
  std::mt19937_64 engine_;
};

Tensor make(DType dtype, const Shape& shape, const std::vector<double>& values);
std::vector<double> numbers(const Tensor& tensor);
// Equal for the same type, shape and bits.
std::string fingerprint(const Tensor& tensor);

struct Result {
  std::vector<Tensor> outputs;
  bool used_plain_tier = false;
};
// The model is called "model" in messages. `links` are more sources.
Result run(const std::string& program, const Tensors& inputs = {}, RunOptions options = {},
           const std::vector<std::string>& links = {});
// The rendered error, with "bad input: " or "fault: " in front; empty if the program runs.
std::string failure(const std::string& program, const Tensors& inputs = {}, const RunOptions& options = {},
                    const std::vector<std::string>& links = {});

// A MIL program whose function has these parameters, statements and results.
std::string mil(const std::string& parameters, const std::string& body, const std::string& results, int opset = 18);
std::string replaced(std::string text, const std::string& old_part, const std::string& new_part);
fs::path repository();
inline std::string example(const std::string& name) { return read_text(repository() / "examples" / name); }

}  // namespace assay::test

#define CHECK_HAS(text, part)                                                             \
  do {                                                                                    \
    const std::string& whole_text = (text);                                               \
    CHECK_MESSAGE(whole_text.find(part) != std::string::npos, part, " in: ", whole_text); \
  } while (false)
