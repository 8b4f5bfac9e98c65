#pragma once

// A target's GPUs, and the links between them.

#include <optional>
#include <string>
#include <vector>

#include "analysis/topology/topology.h"

namespace railcheck::analysis {

// A pod or container, which sees the whole machine in sysfs but holds only a part of it.
bool is_confined(const Host& host);

// The GPUs that the target was given, by index, without their rails.
std::vector<Gpu> describe_gpus(const Host& host);

bool has_amd_gpus(const Topology& topology);

struct GpuLink {
  std::string name;           // "NV18", "XGMI", a PCIe path, or "type 16" for a KFD link of a newer kind
  std::optional<double> gbs;  // one direction
};

// The name is empty where nothing shows it.
GpuLink link_between(const Topology& topology, const Gpu& a, const Gpu& b);

// The payload of a GPU's own PCIe link under load. Empty if unseen, or if its traffic takes another way, as
// on Grace and POWER9.
std::optional<double> gpu_pcie_gbps(const Host& host, const Gpu& gpu);

}  // namespace railcheck::analysis
