// Functions as values, and what a runtime builtin may ask of the interpreter that runs it.
#pragma once

#include <functional>

#include "ops/call.h"

namespace assay {

struct Closure final : Object {
  std::string description() const override { return "the function " + name; }

  std::string name;
  Value::Tuple captured;               // its last arguments
  std::map<std::string, Value> sizes;  // the symbols that had values where it was made
};

class Host {
 public:
  // Takes a kernel's arguments, with a placeholder at each of `results`, and returns those.
  using Launcher = std::function<std::vector<Tensor>(std::vector<Value> arguments, const std::vector<size_t>& results,
                                                     const Context&)>;
  using Repeat = std::function<Value(std::vector<Value> operands, Precision precision)>;

  virtual ~Host() = default;
  virtual const Module& module() const = 0;
  // Throws unless the kernel can be run. The launcher is good for the whole run.
  virtual Launcher launcher(const Kernel& kernel) = 0;
  // An op that changes state cannot be run again, but it may tell how its result follows from tensors alone.
  virtual void result_follows_from(std::vector<Value> operands, Repeat repeat) = 0;
};

}  // namespace assay
