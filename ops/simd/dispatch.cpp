#include <cstdlib>
#include <string>
#include <vector>

#include "ir/error.h"
#include "ops/simd/kernels.h"

namespace assay {

namespace baseline {
extern const SimdKernels kKernels;
}
#ifdef __x86_64__
namespace avx2 {
extern const SimdKernels kKernels;
}
namespace avx512 {
extern const SimdKernels kKernels;
}
#endif

namespace {

const SimdKernels& pick() {
  std::vector<const SimdKernels*> usable = {&baseline::kKernels};
#ifdef __x86_64__
  // Every CPU with AVX2 and FMA has F16C, which older compilers cannot ask about.
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) usable.push_back(&avx2::kKernels);
  if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512bw") &&
      __builtin_cpu_supports("avx512vl")) {
    usable.push_back(&avx512::kKernels);
  }
#endif
  const char* wanted = std::getenv("ASSAY_SIMD");
  if (wanted == nullptr || *wanted == 0) return *usable.back();
  std::vector<std::string> names;
  for (const SimdKernels* kernels : usable) {
    if (names.emplace_back(kernels->name) == wanted) return *kernels;
  }
  throw bad_input("ASSAY_SIMD is \"{}\", but this CPU runs {}", wanted, listed(names));
}

}  // namespace

const SimdKernels& simd() {
  static const SimdKernels& kernels = pick();
  return kernels;
}

}  // namespace assay
