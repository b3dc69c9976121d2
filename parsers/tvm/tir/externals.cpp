// Functions of the device or the runtime that kernels call by name.
#include "parsers/tvm/tir/site.h"

namespace assay::tvm {
namespace {

// (four bytes, four bytes[, sum])
ExprPtr dot_product(Site& site) {
  const Lanes a = site.kernel().read_lanes(site[0]);
  const Lanes b = site.kernel().read_lanes(site[1]);
  const auto is_bytes = [](const Lanes& lanes) {
    return lanes.size() == 4 && is_int(lanes[0]->dtype) && bits_of(lanes[0]->dtype) == 8;
  };
  if (!is_bytes(a) || !is_bytes(b)) throw site.unsupported("of dp4a on other than four bytes");
  Ex sum = site.has(2) ? site.scalar(2) : Ex(0);
  for (size_t i = 0; i < 4; ++i) sum = sum + Ex(a[i]).as(sum->dtype) * Ex(b[i]).as(sum->dtype);
  return sum;
}

// (pointer, value). Returns what was there.
ExprPtr atomic_add(Site& site) {
  KernelBuilder& kernel = site.kernel();
  const Span& span = site.py.span;
  if (kernel.is_in_arm()) throw site.unsupported("of an atomic in the arm of a selection");
  const ExprPtr target = kernel.element(site.pointer(0), span);
  const Ex addend = kernel.let(kernel.read_scalar(site[1], target->dtype));
  const ExprPtr before = kernel.element(kernel.scratch("<old value>", target->dtype, 1, "local", span), span);
  kernel.in_turn(span, [&] {
    kernel.store(before, target);
    kernel.store(target, Ex(before) + addend);
  });
  return before;
}

ExprPtr call_by_name(Site& site) {
  site.skip_type();
  const std::string& name = site[0].as_string();
  site.skip();
  if (name == "__dp4a") return dot_product(site);
  if (name == "atomicAdd" || name.ends_with(".atomic_add")) return atomic_add(site);
  for (const std::string_view sort : {"sort", "argsort", "argsort_nms", "topk"}) {
    if (name == fmt::format("tvm.contrib.sort.{}", sort)) return read_sort(site, sort);
  }
  throw site.unsupported("of " + name);
}

}  // namespace

Intrinsics external_intrinsics() {
  return {
      {"dp4a", "A sum plus the dot product of two vectors of four bytes", dot_product},
      {"atomic_add cuda.atomic_add", "Adds to an element, one thread after another, and gives its old value",
       atomic_add},
      {"call_extern call_pure_extern call_intrin", "Of __dp4a and of atomicAdd, as above", call_by_name},
      {"call_packed tvm_call_packed", "Of the stable sorts tvm.contrib.sort.sort, argsort, argsort_nms and topk",
       call_by_name},
  };
}

}  // namespace assay::tvm
