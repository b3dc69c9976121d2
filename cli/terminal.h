// What a person at a terminal sees besides results, and what happens when they press Ctrl-C.
#pragma once

#include <chrono>
#include <string>

namespace assay::cli {

bool is_terminal(int descriptor);
void note(const std::string& text);
// Makes a signal that ends the process remove unfinished folders first. Call it before any thread starts.
void clean_up_on_signals();

// One line on standard error, redrawn in place. It appears only on a terminal, and only once a run has taken a while.
class ProgressLine {
 public:
  ProgressLine();
  ProgressLine(const ProgressLine&) = delete;
  ProgressLine& operator=(const ProgressLine&) = delete;
  ~ProgressLine();

  void show(const std::string& step, double fraction);

 private:
  using Clock = std::chrono::steady_clock;

  bool is_enabled_;
  bool is_drawn_ = false;
  Clock::time_point start_ = Clock::now();
  Clock::time_point next_draw_;
};

}  // namespace assay::cli
