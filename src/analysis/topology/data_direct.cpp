#include "analysis/topology/data_direct.h"

#include "base/text.h"

namespace railcheck::analysis {

bool is_dma_function(const PciDevice& device) {
  return device.vendor.is(kVendorMellanox) && device.device.is(kDataDirectDevice);
}

bool is_gb300(const Gpu& gpu) {
  constexpr uint32_t kGb300Id = 0x31c2;
  return gpu.vendor == kVendorNvidia &&
         (contains(gpu.model, "GB300") || (gpu.pci != nullptr && gpu.pci->device.is(kGb300Id)));
}

bool needs_data_direct(const Topology& topology, const Nic& nic) {
  return nic.bandwidth.link_gbps > grace_pcie_gbps() && find_where(topology.gpus, is_gb300) != nullptr;
}

bool has_data_direct(const Topology& topology, const Nic& nic) {
  return nic.data_direct.value_or(needs_data_direct(topology, nic));
}

double grace_pcie_gbps() { return pcie_payload_gbps(pcie_speed_gts(5), 16); }

}  // namespace railcheck::analysis
