#pragma once

#include <unistd.h>
#include <cstdio>
#include <mutex>
#include "base/clock.h"
#include "base/quote.h"
#include "base/secrets.h"
#include "control/output/output.h"

namespace railcheck::control {

// Shows progress on stderr. A terminal gets one line that is overwritten, and a log a new line every few
// seconds.
class ProgressLine {
 public:
  ProgressLine() = default;
  ProgressLine(const ProgressLine&) = delete;
  ProgressLine& operator=(const ProgressLine&) = delete;
  ~ProgressLine() {
    if (terminal_) overwrite("");
  }

  void show(std::string_view line) {
    const std::lock_guard lock(mutex_);
    if (terminal_) return overwrite(printable(without_secrets(line).substr(0, kColumns)));
    if (!quiet_until_.passed()) return;
    tell(line);
    quiet_until_ = Deadline::after(kSecondsBetweenLines);
  }

 private:
  static constexpr size_t kColumns = 78;
  static constexpr double kSecondsBetweenLines = 2;

  static void overwrite(const std::string& line) { std::fputs(("\r\x1b[K" + line).c_str(), stderr); }

  std::mutex mutex_;
  bool terminal_ = isatty(STDERR_FILENO) != 0;
  Deadline quiet_until_ = Deadline::after(0);
};

}  // namespace railcheck::control
