#pragma once

#include "control/commands/command.h"
#include "control/watch/http_server.h"

namespace railcheck::commands {

struct Watch : Command {
  double interval_seconds = 30;
  std::optional<int> count;
  std::optional<double> probe_seconds;
  std::optional<watch::ListenAddress> listen;
  Result<ExitCode> run();
};

}  // namespace railcheck::commands
