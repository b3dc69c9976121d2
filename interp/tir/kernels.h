// Calls kernels: binds their sizes, checks their arguments, and picks the tier.
#pragma once

#include <functional>
#include <map>

#include "interp/tir/array/plan.h"
#include "ops/call.h"

namespace assay::tir {

enum class Tiers : uint8_t {
  Both,
  PlainOnly,
  FirstBlock,  // a kernel with a grid runs on the plain tier, and only its first block
};

// An argument of a kernel. A result has a type, and a value only if it starts with contents.
struct KernelArgument {
  Value value;
  std::optional<TensorType> result;
};

Type type_of(const Buffer& buffer);

class Kernels {
 public:
  explicit Kernels(Tiers tiers) : tiers_(tiers) {}

  // By argument: the results, and null for the others.
  std::vector<Tensor> call(const Kernel& kernel, const std::vector<KernelArgument>& arguments, const Context& context);

  // `inspect` is called before each launch in declared precision.
  void inspect_launches(std::function<void(const Launch&)> inspect) { inspect_ = std::move(inspect); }

  // Why the array tier stepped aside, for each kernel where it did.
  const std::map<std::string, std::string>& on_plain_tier() const { return on_plain_tier_; }

 private:
  struct Known {
    std::vector<BufferRole> roles;
    std::optional<Kernel> wide;
    std::map<std::vector<int64_t>, std::optional<ArrayPlan>> plans;  // by sizes and types
  };

  std::vector<Tensor> run(Known& known, const Launch& launch);

  Tiers tiers_;
  std::function<void(const Launch&)> inspect_;
  std::map<const Kernel*, Known> known_;
  std::map<std::string, std::string> on_plain_tier_;
};

}  // namespace assay::tir
