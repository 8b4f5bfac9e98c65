#pragma once

#include <csignal>
#include <string>
#include <vector>

#include "protocol/message.h"

namespace railcheck::protocol {

// A gate shows that it holds by taking this process name and blocking this signal. Neither needs a file, a
// port or a privilege. Processes ignore the signal by default, so one that arrives just after the gate has
// become its command does no harm.
inline constexpr std::string_view kHoldingName = "railcheck-hold";
inline constexpr int kReleaseSignal = SIGURG;

struct HeldGate {
  int pid = 0;
  std::string error;  // why it could not be released
  RAILCHECK_FIELDS(pid, error)
};

struct ReleaseGates {
  static constexpr std::string_view kMethod = "gate.release";
  using Reply = std::vector<HeldGate>;
  bool list_only = false;
  RAILCHECK_FIELDS(list_only)
};

// The inference servers among all processes that a target can see, such as "vllm (process 7)". A gate that
// holds is none.
struct ListServers {
  static constexpr std::string_view kMethod = "gate.servers";
  using Reply = std::vector<std::string>;
  size_t most = 1;
  RAILCHECK_FIELDS(most)
};

}  // namespace railcheck::protocol
