// Converts an array from one C++ type to another. It is static, so that each instruction set has its own copy.
#pragma once

#include <cstdint>
#include <cstring>
#include <type_traits>

namespace assay {

// Through memcpy, since a file may be mapped at any alignment.
template <class From, class To>
static void convert(const void* __restrict from, void* __restrict to, int64_t count) {
  if constexpr (std::is_same_v<From, To>) {
    std::memcpy(to, from, count * sizeof(To));
  } else {
#pragma omp simd
    for (int64_t i = 0; i < count; ++i) {
      From in{};
      std::memcpy(&in, static_cast<const char*>(from) + i * sizeof in, sizeof in);
      const auto out = static_cast<To>(+in);
      std::memcpy(static_cast<char*>(to) + i * sizeof out, &out, sizeof out);
    }
  }
}

}  // namespace assay
