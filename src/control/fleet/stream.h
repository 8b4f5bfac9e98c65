#pragma once

#include <string>

#include "base/process.h"
#include "protocol/frame.h"

namespace railcheck::fleet {

// The kubectl, ssh or srun process that carries one target's conversation, or a local agent.
struct Stream {
  Process process;
  protocol::FrameReader reader;
  std::string unsent;
  std::string error_tail;
  // Goes out through `unsent` a piece at a time, since each write moves what is left of that.
  std::string upload;
  size_t uploaded = 0;

  // Waits up to `wait_ms` for the stream or for `wake_fd`, then moves what can be moved in both directions.
  // False once the other end has closed.
  bool pump(int wait_ms, int wake_fd = -1);

  // After it has closed: its last words on stderr, or else its exit code.
  std::string why_closed();
};

}  // namespace railcheck::fleet
