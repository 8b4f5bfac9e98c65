#pragma once

#include <vector>

#include "control/fleet/agent.h"
#include "control/fleet/candidate.h"
#include "model/host.h"
#include "model/policy.h"

namespace railcheck::control {

// Both steps of collection, over one stream for each target. A target that fails becomes a Host that says
// why.
std::vector<Host> inspect(fleet::Fleet& fleet, const std::vector<fleet::Candidate>& candidates,
                          const Policy& policy, double timeout_seconds);

}  // namespace railcheck::control
