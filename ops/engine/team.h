// Keeps the threads together for a whole run.
#pragma once

#include <functional>

namespace assay {

// Runs `work` on this thread, while the others stand by for its calls of `parallel_for`. No call then has to wait for a
// thread that took no part in it, which on a busy machine may be a long time coming.
void with_team(const std::function<void()>& work);

}  // namespace assay
