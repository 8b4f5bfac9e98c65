#pragma once

// Data Direct: on GB300 a ConnectX-8 has a second PCI function on the GPU's own PCIe switch. Through it the
// NIC reaches GPU memory at 800 Gb/s. Its first function hangs off the CPU, whose links carry only 451.

#include "analysis/topology/topology.h"

namespace railcheck::analysis {

bool is_dma_function(const PciDevice& device);
bool is_gb300(const Gpu& gpu);
// Whether the NIC is faster than the way through the CPU, on a machine that is built for Data Direct.
bool needs_data_direct(const Topology& topology, const Nic& nic);
// libmlx5's answer. Where it was not asked, a NIC that needs Data Direct is taken to have it.
bool has_data_direct(const Topology& topology, const Nic& nic);
// The payload of one of Grace's PCIe links.
double grace_pcie_gbps();

}  // namespace railcheck::analysis
