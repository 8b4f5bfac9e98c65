#include "analysis/topology/gpudirect.h"

#include "base/text.h"

namespace railcheck::analysis {

std::string peer_memory(const Host& host, const Gpu& gpu) {
  const bool amd = gpu.vendor == kVendorAmd;
  for (const char* module : {"nvidia_peermem", "nv_peer_mem"}) {
    if (!amd && host.module(module) != nullptr) return module;
  }
  for (const std::string& client : host.drivers.peer_memory_clients.or_empty()) {
    if (client.starts_with(amd ? "amdkfd" : "nv")) return client;
  }
  return "";
}

Dmabuf dmabuf_support(const Host& host, const Gpu& gpu, const std::vector<const Nic*>& nics) {
  const bool amd = gpu.vendor == kVendorAmd;
  if (!amd && host.drivers.nvidia_open.is(false))
    return {false, false, "DMA-BUF needs NVIDIA's open kernel module"};
  bool probed = false;
  for (const Nic* nic : nics) {
    const VerbsDevice* device = host.verbs_device(nic->device->name);
    if (device == nullptr || !device->dmabuf.known()) continue;
    if (!*device->dmabuf) return {false, false, "the RDMA driver does not take DMA-BUF"};
    probed = true;
  }
  if (!probed && !host.system.kernel.known()) return {};
  if (!probed && natural_less(*host.system.kernel, "5.12")) {
    return {false, true, "a kernel before 5.12 takes DMA-BUF only if that was backported"};
  }
  return amd || host.drivers.nvidia_open.known() ? Dmabuf{true, !probed} : Dmabuf{};
}

}  // namespace railcheck::analysis
