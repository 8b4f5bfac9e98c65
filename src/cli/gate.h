#pragma once

#include <functional>
#include <optional>

#include "cli/options.h"

namespace railcheck::cli {

// `check -- COMMAND`: judges the environment that the command will get, and then becomes the command.
class Gate {
 public:
  void declare(Flags& flags);
  bool wanted() const { return !command_.empty() || hold_seconds_; }

  // `judge` checks by `options`, which this adjusts first. It runs in a child process, so that no crash, hang
  // or changed limit reaches the command. This returns only if the command does not start, with the verdict's
  // code or else a shell's: 126, 127, or 128 plus a signal.
  Result<ExitCode> run(Options& options, bool installs, const std::function<Result<ExitCode>()>& judge) const;

 private:
  Result<> prepare(Options& options) const;

  Strings command_;
  std::optional<double> hold_seconds_;
};

}  // namespace railcheck::cli
