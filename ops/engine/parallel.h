// The one place that starts threads. They share out results, never the terms of a sum.
#pragma once

#include <cstdint>
#include <functional>

namespace assay {

int thread_count();
void set_thread_count(int count);

// Calls `run(first, last)` on ranges that together cover [0, tasks). `cycles` estimates the whole job, which stays on
// this thread if it is small. If tasks throw, the error of the lowest one is rethrown.
void parallel_for(int64_t tasks, double cycles, const std::function<void(int64_t first, int64_t last)>& run);

}  // namespace assay
