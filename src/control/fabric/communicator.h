#pragma once

#include <vector>

#include "analysis/grading/collectives.h"
#include "control/fabric/probe.h"

namespace railcheck::fabric {

// Starts a process for each rank, runs the collectives at growing sizes, and ends the processes. The ranks
// must lie on no more targets than the fleet has room for.
analysis::GroupRun run_communicator(const TestContext& context, std::vector<analysis::GroupRank> ranks);

}  // namespace railcheck::fabric
