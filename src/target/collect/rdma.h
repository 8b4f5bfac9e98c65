#pragma once

#include "model/counters.h"
#include "model/system_info.h"
#include "target/collect/path.h"
#include "target/collect/pci.h"

namespace railcheck::collect {

// `workload_root` is where the workload's /dev is.
Fact<std::vector<RdmaDevice>> read_rdma_devices(const TargetPath& root, const TargetPath& workload_root,
                                                const Drivers& drivers, PciBus& bus);
std::vector<PortCounters> read_port_counters(const TargetPath& root, const std::vector<PortRef>& ports);

}  // namespace railcheck::collect
