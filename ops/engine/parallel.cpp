#include "ops/engine/parallel.h"

#include <omp.h>

#include <algorithm>
#include <exception>

namespace assay {
namespace {

constexpr double kCyclesWorthSharing = 12'000;
constexpr double kCyclesPerRange = 150'000;  // short enough to even out, long enough to forget the set-up

}  // namespace

int thread_count() { return omp_get_max_threads(); }

void set_thread_count(int count) { omp_set_num_threads(count); }

void parallel_for(int64_t tasks, double cycles, const std::function<void(int64_t, int64_t)>& run) {
  if (tasks <= 0) return;
  const int64_t threads = thread_count();
  if (tasks == 1 || threads == 1 || cycles < kCyclesWorthSharing || omp_in_parallel() != 0) return run(0, tasks);

  const auto rounds =
      static_cast<int64_t>(std::clamp(cycles / kCyclesPerRange / static_cast<double>(threads), 1., 32.));
  const int64_t ranges = std::min(tasks, threads * rounds);
  std::exception_ptr failure;
  int64_t failed_range = ranges;
#pragma omp parallel for schedule(dynamic)
  for (int64_t range = 0; range < ranges; ++range) {
    try {
      run(tasks * range / ranges, tasks * (range + 1) / ranges);
    } catch (...) {
#pragma omp critical
      if (range < failed_range) {
        failed_range = range;
        failure = std::current_exception();
      }
    }
  }
  if (failure) std::rethrow_exception(failure);
}

}  // namespace assay
