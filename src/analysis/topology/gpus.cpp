#include "analysis/topology/gpus.h"

#include <fmt/core.h>

#include <algorithm>

#include "analysis/topology/devices.h"

namespace railcheck::analysis {
namespace {

Gpu gpu_at(const Host& host, const std::string& address, uint32_t vendor, std::string model) {
  Gpu gpu;
  gpu.address = address;
  gpu.vendor = vendor;
  gpu.pci = host.pci_device(address);
  gpu.model = model.empty() && gpu.pci != nullptr ? model_name(*gpu.pci) : std::move(model);
  if (gpu.pci != nullptr && gpu.pci->numa_node.known()) gpu.numa_node = *gpu.pci->numa_node;
  return gpu;
}

// Outside a container, opening none at all is a matter of permissions, or of a tree without device nodes.
template <typename Entry>
std::vector<const Entry*> given_among(const Host& host, const std::vector<Entry>& entries) {
  const auto opens = [](const Entry& entry) { return !entry.can_open.is(false); };
  const bool take_all = !is_confined(host) && !any_of(entries, opens);
  return pointers_where(entries, [&](const Entry& entry) { return take_all || opens(entry); });
}

std::vector<Gpu> gpus_by_nvml(const Host& host) {
  std::vector<Gpu> gpus;
  for (const NvmlGpu& entry : host.nvml->gpus) {
    Gpu& gpu = gpus.emplace_back(gpu_at(host, entry.pci.or_empty(), kVendorNvidia, entry.name.or_empty()));
    gpu.index = entry.index;
    gpu.nvml = &entry;
  }
  return gpus;
}

std::vector<Gpu> gpus_by_nvidia_driver(const Host& host) {
  return transformed(given_among(host, host.nvidia_gpus.or_empty()), [&](const NvidiaDriverGpu* entry) {
    return gpu_at(host, entry->pci, kVendorNvidia, entry->model.or_empty());
  });
}

std::vector<Gpu> gpus_by_kfd(const Host& host) {
  std::vector<Gpu> gpus;
  for (const KfdGpu* node : given_among(host, host.kfd_gpus.or_empty())) {
    Gpu* gpu = find_where(gpus, [&](const Gpu& seen) { return seen.address == node->pci; });
    if (gpu == nullptr) {
      PciDevice part;
      part.vendor = kVendorAmd;
      part.device = node->device_id;
      gpu = &gpus.emplace_back(gpu_at(host, node->pci, kVendorAmd, model_name(part)));
    }
    gpu->partitions.push_back(node);
    if (!gpu->numa_node && node->numa_node.known()) gpu->numa_node = *node->numa_node;
  }
  return gpus;
}

std::vector<Gpu> gpus_by_pci(const Host& host) {
  std::vector<Gpu> gpus;
  for (const PciDevice* device : pci_gpus(host)) {
    if (!device->driver.is("vfio-pci")) gpus.push_back(gpu_at(host, device->address, *device->vendor, ""));
  }
  return gpus;
}

std::vector<Gpu> given_gpus(const Host& host) {
  if (!host.nvml.or_empty().gpus.empty()) return gpus_by_nvml(host);
  std::vector<Gpu> gpus;
  if (!host.nvml.known() || !is_confined(host)) gpus = gpus_by_nvidia_driver(host);
  if (gpus.empty()) gpus = gpus_by_kfd(host);
  if (gpus.empty() && !is_confined(host)) gpus = gpus_by_pci(host);
  sort_by(gpus, &Gpu::address);
  for (size_t i = 0; i < gpus.size(); ++i) gpus[i].index = static_cast<int>(i);
  return gpus;
}

struct NvlinkBundle {
  int links = 0;
  double gbs = 0;
};

template <typename Predicate>
NvlinkBundle active_nvlinks(const Gpu& gpu, const Predicate& counts) {
  NvlinkBundle bundle;
  if (gpu.nvml == nullptr) return bundle;
  for (const Nvlink& link : gpu.nvml->nvlinks.or_empty()) {
    if (!link.active || !counts(link)) continue;
    ++bundle.links;
    bundle.gbs += link.speed_gbs.value_or(0);
  }
  return bundle;
}

// As in NCCL, a far end that cannot be seen is taken for a switch.
bool ends_at_switch(const Nvlink& link) {
  return link.peer == NvlinkPeer::nvswitch || (link.peer == NvlinkPeer::unknown && link.peer_pci.empty());
}

// NVML's own list of peers, where there is one, outranks a guess from the switch links.
bool reach_through_switch(const Gpu& a, const Gpu& b) {
  if (a.nvml == nullptr || b.nvml == nullptr) return false;
  if (!a.nvml->nvlink_peers.empty() || !b.nvml->nvlink_peers.empty()) {
    return has(a.nvml->nvlink_peers, b.address) && has(b.nvml->nvlink_peers, a.address);
  }
  return a.nvml->fabric.or_empty().clique == b.nvml->fabric.or_empty().clique;
}

NvlinkBundle nvlinks_between(const Gpu& a, const Gpu& b) {
  const NvlinkBundle direct =
      active_nvlinks(a, [&](const Nvlink& link) { return !b.address.empty() && link.peer_pci == b.address; });
  if (direct.links > 0 || !reach_through_switch(a, b)) return direct;
  const NvlinkBundle first = active_nvlinks(a, ends_at_switch);
  const NvlinkBundle second = active_nvlinks(b, ends_at_switch);
  return {std::min(first.links, second.links), std::min(first.gbs, second.gbs)};
}

bool has_node(const Gpu& gpu, int node) {
  return any_of(gpu.partitions, [&](const KfdGpu* partition) { return partition->node == node; });
}

const KfdLink* kfd_link(const Gpu& from, const Gpu& to) {
  if (from.partitions.empty()) return nullptr;
  return find_where(from.partitions[0]->links, [&](const KfdLink& link) {
    return link.type != kKfdLinkPcie && has_node(to, link.to_node);
  });
}

bool share_hive(const Gpu& a, const Gpu& b) {
  return !a.partitions.empty() && !b.partitions.empty() && !a.partitions[0]->hive_id.empty() &&
         a.partitions[0]->hive_id == b.partitions[0]->hive_id;
}

// Without NVML, NVSwitches on the PCI bus still show that the baseboard joins its GPUs.
bool joined_by_baseboard(const Host& host, const Gpu& gpu) {
  return gpu.nvml == nullptr && gpu.vendor == kVendorNvidia && any_of(host.pci.or_empty(), is_nvswitch);
}

bool are_linked(const Gpu& a, const Gpu& b) {
  return share_hive(a, b) || kfd_link(a, b) != nullptr || nvlinks_between(a, b).links > 0;
}

void form_groups(const Host& host, std::vector<Gpu>& gpus) {
  int groups = 0;
  for (Gpu& first : gpus) {
    const bool baseboard = joined_by_baseboard(host, first);
    first.group_known =
        baseboard || !first.partitions.empty() || (first.nvml != nullptr && !first.nvml->nvlinks.hidden());
    if (!first.group.empty()) continue;
    first.group = std::to_string(groups++);
    for (std::vector<const Gpu*> frontier = {&first}; !frontier.empty();) {
      const Gpu* member = frontier.back();
      frontier.pop_back();
      for (Gpu& other : gpus) {
        if (!other.group.empty() || !(baseboard || are_linked(*member, other))) continue;
        other.group = first.group;
        frontier.push_back(&other);
      }
    }
  }
}

std::optional<double> fabric_bandwidth(const Gpu& gpu, const std::vector<Gpu>& gpus) {
  double gbs = active_nvlinks(gpu, [](const Nvlink& link) { return link.peer != NvlinkPeer::cpu; }).gbs;
  for (const Gpu& other : gpus) {
    const KfdLink* link = &other == &gpu ? nullptr : kfd_link(gpu, other);
    if (link != nullptr) gbs += static_cast<double>(link->max_bandwidth_mbs) / 1000;
  }
  return gbs > 0 ? std::optional(gbs) : std::nullopt;
}

std::string nvlink_domain(const Gpu& gpu) {
  if (gpu.nvml == nullptr) return "";
  const GpuFabric& fabric = gpu.nvml->fabric.or_empty();
  if (fabric.state != FabricState::completed || fabric.cluster_uuid.empty()) return "";
  return fmt::format("{}.{}", fabric.cluster_uuid, fabric.clique);
}

std::optional<double> pcie_gbs_between(const Host& host, const Gpu& a, const Gpu& b) {
  const std::optional<double> first = gpu_pcie_gbps(host, a);
  const std::optional<double> second = gpu_pcie_gbps(host, b);
  if (!first || !second) return std::nullopt;
  return std::min(*first, *second) / 8;
}

}  // namespace

bool is_confined(const Host& host) {
  return host.target.kind == TargetKind::pod ||
         (host.target.kind != TargetKind::root && host.system.container.is(true));
}

std::vector<Gpu> describe_gpus(const Host& host) {
  std::vector<Gpu> gpus = given_gpus(host);
  form_groups(host, gpus);
  for (Gpu& gpu : gpus) {
    gpu.name = fmt::format("GPU {}", gpu.index);
    gpu.fabric_gbs = fabric_bandwidth(gpu, gpus);
    gpu.domain = nvlink_domain(gpu);
  }
  return gpus;
}

bool has_amd_gpus(const Topology& topology) {
  return !topology.gpus.empty() && topology.gpus.front().vendor == kVendorAmd;
}

GpuLink link_between(const Topology& topology, const Gpu& a, const Gpu& b) {
  const auto if_known = [](double gbs) { return gbs > 0 ? std::optional(gbs) : std::nullopt; };
  if (const NvlinkBundle bundle = nvlinks_between(a, b); bundle.links > 0) {
    return {fmt::format("NV{}", bundle.links), if_known(bundle.gbs)};
  }
  if (const KfdLink* link = kfd_link(a, b)) {
    return {link->type == kKfdLinkXgmi ? "XGMI" : fmt::format("type {}", link->type),
            if_known(static_cast<double>(link->max_bandwidth_mbs) / 1000)};
  }
  if (share_hive(a, b)) return {"XGMI", std::nullopt};
  if (joined_by_baseboard(*topology.host, a)) return {"NV", std::nullopt};
  if (const std::optional<PciPath> path = topology.path(a, b)) {
    return {std::string(name_of(*path)), pcie_gbs_between(*topology.host, a, b)};
  }
  if (a.numa_node && b.numa_node && !a.partitions.empty()) return {"PCIE", std::nullopt};
  return {};
}

std::optional<double> gpu_pcie_gbps(const Host& host, const Gpu& gpu) {
  const Fact<bool> c2c = gpu.nvml != nullptr ? gpu.nvml->c2c : Fact<bool>();
  if (c2c.is(true) || (c2c.hidden() && host.system.arch.is("aarch64"))) return std::nullopt;
  // An idle GPU lowers its speed but not its width. In a guest only NVML sees the real link.
  if (gpu.pci != nullptr && !host.system.guest.is(true)) {
    const PcieHop hop = pcie_hops(host, *gpu.pci).front();
    if (hop.best_width.value_or(16) < 4) return std::nullopt;
    if (hop.best_speed_gts && hop.width) return pcie_payload_gbps(*hop.best_speed_gts, *hop.width);
  }
  if (gpu.nvml == nullptr || gpu.nvml->pcie_max_generation.value_or(0) <= 0 ||
      gpu.nvml->pcie_width.value_or(0) < 4) {
    return std::nullopt;
  }
  return pcie_payload_gbps(pcie_speed_gts(*gpu.nvml->pcie_max_generation), *gpu.nvml->pcie_width);
}

}  // namespace railcheck::analysis
