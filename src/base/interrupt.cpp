#include "base/interrupt.h"

#include <algorithm>
#include <atomic>
#include <csignal>

#include "base/clock.h"

namespace railcheck {
namespace {

// A signal handler can reach nothing but static storage.
std::atomic<bool>& interrupt_flag() {
  static constinit std::atomic<bool> flag = false;
  return flag;
}

// The signals that were ignored when railcheck started, by bit. A command that it becomes inherits that.
std::atomic<unsigned>& ignored_at_start() {
  static constinit std::atomic<unsigned> signals = 0;
  return signals;
}

unsigned bit_of(int number) { return 1U << static_cast<unsigned>(number); }

void set_disposition(int number, void (*handler)(int), int flags = 0) {
  struct sigaction action{};
  action.sa_handler = handler;
  action.sa_flags = flags;
  sigaction(number, &action, nullptr);
}

}  // namespace

void catch_interrupts() {
  for (const int number : {SIGINT, SIGTERM, SIGPIPE, SIGXFSZ}) {
    struct sigaction before{};
    sigaction(number, nullptr, &before);
    if (before.sa_handler == SIG_IGN) ignored_at_start() |= bit_of(number);
  }
  for (const int number : {SIGINT, SIGTERM}) {
    set_disposition(number, [](int /*number*/) { interrupt_flag() = true; }, static_cast<int>(SA_RESETHAND));
  }
  for (const int number : {SIGPIPE, SIGXFSZ}) set_disposition(number, SIG_IGN);
}

bool interrupted() { return interrupt_flag(); }

void restore_signals() {
  for (const int number : {SIGINT, SIGTERM, SIGPIPE, SIGXFSZ}) {
    set_disposition(number, (ignored_at_start() & bit_of(number)) != 0 ? SIG_IGN : SIG_DFL);
  }
}

bool pause_for(double seconds) {
  const Deadline end = Deadline::after(seconds);
  while (!interrupted() && !end.passed()) sleep_seconds(std::min(0.05, end.seconds_left()));
  return !interrupted();
}

}  // namespace railcheck
