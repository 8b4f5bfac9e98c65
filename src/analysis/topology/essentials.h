#pragma once

// What must be seen before a run without faults is a pass. Each function gives the reason why it was not.

#include <optional>
#include <vector>

#include "analysis/topology/topology.h"

namespace railcheck::analysis {

// The list of RDMA devices, or the ports of one of them.
std::optional<Gap> unseen_devices(const Topology& topology);
// The same, or a rail's state, or the link layer of a port that may be a rail.
std::optional<Gap> unseen_rails(const Topology& topology);
// Whether the target has GPUs at all. A run can pass without knowing.
std::optional<Gap> unseen_gpus(const Topology& topology);

// For Report::unverified: one line for the targets whose rails were not seen, and one for those whose
// workload's variables or settings files were not.
Strings unseen_essentials(const std::vector<Topology>& fleet);

}  // namespace railcheck::analysis
