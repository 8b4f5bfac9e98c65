#pragma once

// Gets an agent running at the far end of a stream, with nothing there but sh and a few common utilities.

#include <string>
#include <vector>

#include "base/result.h"
#include "control/fleet/stream.h"

namespace railcheck::fleet {

struct Binary {
  std::string arch;  // as `uname -m` spells it
  std::string path;
  std::string sha256;
  size_t size = 0;
};

Result<std::string> own_binary_path();

// The binaries that can be sent: this one first, then each railcheck-ARCH that lies beside it.
Result<std::vector<Binary>> find_binaries();

struct BootstrapOptions {
  Strings folders;  // tried after the usual ones: a pod's emptyDir mounts
  bool no_cache = false;
  double timeout_seconds = 0;
};

// For `sh -c`. One line without single quotes or `!`, so that any login shell passes it on intact.
std::string bootstrap_script(const std::vector<Binary>& binaries, const BootstrapOptions& options);

// Plays the controller's part of that script, if it is running, until an agent greets.
Result<> await_greeting(Stream& stream, const std::vector<Binary>& binaries, double timeout_seconds);

}  // namespace railcheck::fleet
