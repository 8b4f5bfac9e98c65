#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "base/process.h"
#include "control/fleet/agent.h"
#include "control/fleet/candidate.h"
#include "control/fleet/selection.h"

namespace railcheck::fleet {

// Reaches real targets, one stream each, never more than Selection::parallel at once. `local_agent` is
// one that runs on this machine already, for the first stream to it.
std::unique_ptr<Fleet> make_live_fleet(Selection selection, WorkloadChoice workload,
                                       const std::vector<Candidate>& candidates, Trace trace,
                                       std::optional<Process> local_agent);

}  // namespace railcheck::fleet
