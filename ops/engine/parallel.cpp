#include "ops/engine/parallel.h"

#include <omp.h>

#include <algorithm>
#include <atomic>
#include <exception>
#include <vector>

#include "ops/engine/team.h"

namespace assay {
namespace {

constexpr double kCyclesWorthSharing = 12'000;
constexpr double kCyclesPerRange = 150'000;  // short enough to even out, long enough to forget the set-up

thread_local bool is_in_range = false;

struct alignas(64) Counter {
  std::atomic<int64_t> count = 0;
};

}  // namespace

int thread_count() { return omp_get_max_threads(); }

void set_thread_count(int count) { omp_set_num_threads(count); }

void with_team(const std::function<void()>& work) {
  if (omp_get_level() > 0) return work();
  std::exception_ptr failure;
#pragma omp parallel
#pragma omp master
  try {
    work();
  } catch (...) {
    failure = std::current_exception();
  }
  if (failure) std::rethrow_exception(failure);
}

void parallel_for(int64_t tasks, double cycles, const std::function<void(int64_t, int64_t)>& run) {
  if (tasks <= 0) return;
  const int64_t threads = thread_count();
  if (tasks == 1 || threads == 1 || cycles < kCyclesWorthSharing || is_in_range) return run(0, tasks);

  const auto rounds =
      static_cast<int64_t>(std::clamp(cycles / kCyclesPerRange / static_cast<double>(threads), 1., 32.));
  const int64_t ranges = std::min(tasks, threads * rounds);
  std::exception_ptr failure;
  int64_t failed_range = ranges;
  const auto run_range = [&](int64_t range) {
    try {
      run(tasks * range / ranges, tasks * (range + 1) / ranges);
    } catch (...) {
#pragma omp critical
      if (range < failed_range) {
        failed_range = range;
        failure = std::current_exception();
      }
    }
  };
  // A thread starts on the same share of every loop, which its cache may still hold, and then helps with the others.
  std::vector<Counter> taken(threads);
  const auto take_ranges = [&] {
    is_in_range = true;
    for (int64_t turn = 0; turn < threads; ++turn) {
      const int64_t share = (omp_get_thread_num() + turn) % threads;
      for (int64_t range = 0;
           (range = ranges * share / threads + taken[share].count++) < ranges * (share + 1) / threads;)
        run_range(range);
    }
    is_in_range = false;
  };
  with_team([&] {
    for (int64_t helper = 1; helper < std::min(threads, ranges); ++helper) {
#pragma omp task default(shared)
      take_ranges();
    }
    take_ranges();
#pragma omp taskwait
  });
  if (failure) std::rethrow_exception(failure);
}

}  // namespace assay
