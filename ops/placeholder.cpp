#include "ops/placeholder.h"

#include <algorithm>

namespace assay {
namespace {

struct Placeholder final : Deferred {
  explicit Placeholder(Demands carried) : origins(std::move(carried)) {}
  void compute(const Tensor& /*out*/) const override { throw UnknownValue(); }

  Demands origins;
};

const Placeholder* as_placeholder(const Tensor& tensor) {
  return dynamic_cast<const Placeholder*>(tensor.storage().deferred());
}

}  // namespace

void Use::merge(const Use& other) {
  if (other.kind > kind) *this = other;
  if (other.kind == kind)
    amount = kind == Kind::Index ? std::min(amount, other.amount) : std::max(amount, other.amount);
}

Tensor placeholder(TensorType type, Demands origins) {
  auto storage = std::make_shared<Storage>(type, std::make_shared<Placeholder>(std::move(origins)));
  return {std::move(type), std::move(storage)};
}

bool is_placeholder(const Tensor& tensor) { return as_placeholder(tensor) != nullptr; }

const Demands& origins_of(const Tensor& tensor) {
  static const Demands none;
  const Placeholder* found = as_placeholder(tensor);
  return found ? found->origins : none;
}

void note_use(const Tensor& tensor, const Use& use) {
  for (const auto& demand : origins_of(tensor)) {
    if ((use.kind >= Use::Kind::Bits) != is_float(demand->type.dtype)) demand->use.merge(use);
  }
}

void note_gain(const Tensor& scale, double gain) {
  for (const auto& demand : origins_of(scale)) demand->gain = std::max(demand->gain, gain);
}

void note_product(const Tensor& a, const Tensor& b, double terms) {
  const auto claim = [](const Tensor& tensor) {
    const Demands& origins = origins_of(tensor);
    return std::tuple(std::ranges::any_of(origins, &Demand::is_constant), !origins.empty(), tensor.storage().count());
  };
  note_use(claim(a) > claim(b) ? a : b, {Use::Kind::Weight, terms});
}

}  // namespace assay
