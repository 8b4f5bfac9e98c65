#pragma once

#include <optional>
#include <vector>

#include "analysis/topology/topology.h"
#include "model/traffic.h"

namespace railcheck::analysis {

// A null end is pinned host memory.
struct CopyReading {
  const Gpu* from = nullptr;
  const Gpu* to = nullptr;
  GpuCopyResult result;
  std::optional<FlowFault> fault;
};

// Adds one target's measurements, and a finding for each cause.
void judge_gpu_copies(const Topology& topology, const std::vector<CopyReading>& readings,
                      const Policy& policy, Report& report);

}  // namespace railcheck::analysis
