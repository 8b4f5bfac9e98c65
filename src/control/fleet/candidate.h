#pragma once

#include <functional>
#include <optional>
#include <string>

#include "model/target.h"

namespace railcheck::fleet {

// A target as discovery found it.
struct Candidate {
  Target target;
  std::optional<std::string> unreachable;  // known beforehand, as for a pod that is not running
  Strings writable_folders;                // a pod's emptyDir mounts
};

// Told of each command that is run, for --verbose.
using Trace = std::function<void(const Strings& argv)>;

}  // namespace railcheck::fleet
