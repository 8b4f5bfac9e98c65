#pragma once

#include <optional>
#include <vector>

#include "analysis/topology/topology.h"
#include "model/finding_id.h"
#include "model/traffic.h"

namespace railcheck::analysis {

inline constexpr FindingId kTestGpuCopy{"test.gpu-copy", "GPUs copy as fast as their links promise",
                                        "A PCIe link or an NVLink can look right and still be slow, and "
                                        "every transfer of that GPU waits for it."};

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
