#include "cli/terminal.h"

#include <unistd.h>

#include <csignal>
#include <thread>

#include "golden/staging.h"
#include "ir/error.h"

namespace assay::cli {

using namespace std::chrono_literals;

bool is_terminal(int descriptor) { return isatty(descriptor) == 1; }

void note(const std::string& text) { fmt::print(stderr, "note: {}\n", printable(text)); }

void clean_up_on_signals() {
  sigset_t signals;
  sigemptyset(&signals);
  for (const int signal : {SIGINT, SIGTERM, SIGHUP}) {
    struct sigaction current{};
    sigaction(signal, nullptr, &current);
    if (current.sa_handler != SIG_IGN) sigaddset(&signals, signal);  // nohup still works
  }
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  std::thread([signals] {
    int signal = 0;
    sigwait(&signals, &signal);
    StagedFolder::discard_all();
    pthread_sigmask(SIG_UNBLOCK, &signals, nullptr);
    std::raise(signal);
  }).detach();
}

ProgressLine::ProgressLine() : is_enabled_(is_terminal(STDERR_FILENO)), next_draw_(start_ + 1s) {}

ProgressLine::~ProgressLine() {
  if (is_drawn_) std::fputs("\r\033[K", stderr);
}

void ProgressLine::show(const std::string& step, double fraction) {
  if (!is_enabled_ || Clock::now() < next_draw_) return;
  constexpr int kWidth = 30;
  next_draw_ = Clock::now() + 100ms;
  is_drawn_ = true;
  fmt::print(stderr, "\r[{:<{}}] {:3.0f}%  {} s  {:.30}\033[K",
             std::string(static_cast<size_t>(fraction * kWidth), '#'), kWidth, fraction * 100,
             (Clock::now() - start_) / 1s, printable(step));
}

}  // namespace assay::cli
