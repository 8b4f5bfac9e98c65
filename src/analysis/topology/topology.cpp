#include "analysis/topology/topology.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "analysis/topology/data_direct.h"
#include "analysis/topology/essentials.h"
#include "analysis/topology/gpus.h"
#include "analysis/topology/nics.h"
#include "analysis/topology/roles.h"
#include "base/parallel.h"

namespace railcheck::analysis {
namespace {

void lower_to(std::optional<double>& limit, std::optional<double> value) {
  if (value) limit = std::min(*value, limit.value_or(*value));
}

bool hides_switches(const Topology& topology) {
  const Host& host = *topology.host;
  if (!host.system.guest.is(true) || host.workload.topology_file.known() || topology.gpus.empty())
    return false;
  return all_of(topology.gpus,
                [](const Gpu& gpu) { return gpu.pci != nullptr && outermost_switch(*gpu.pci).empty(); });
}

// Lower is nearer. Among paths of one name, the one that meets lower in the tree crosses fewer switches.
std::pair<int, int> distance(const Topology& topology, const Gpu& gpu, const Nic& nic) {
  const std::optional<PciPath> path = topology.path(gpu, nic);
  const bool in_tree = path == PciPath::PXB && gpu.pci != nullptr && nic.pci != nullptr;
  return {path ? static_cast<int>(*path) : static_cast<int>(PciPath::SYS) + 1,
          in_tree ? -static_cast<int>(shared_bridges(*gpu.pci, *nic.pci) / 2) : 0};
}

void pair_with_rails(const Topology& topology, Gpu& gpu) {
  std::optional<std::pair<int, int>> best;
  for (size_t i = 0; i < topology.nics.size(); ++i) {
    const Nic& nic = topology.nics[i];
    if (nic.role != NicRole::rail) continue;
    const std::pair<int, int> own = distance(topology, gpu, nic);
    if (!best || own < *best) {
      best = own;
      gpu.nics.clear();
      gpu.path = topology.path(gpu, nic);
    }
    if (own == best) gpu.nics.push_back(i);
  }
}

// The rails that share a physical port, or a card's PCIe link.
struct Sharers {
  explicit Sharers(const Topology& topology) {
    for (const Nic* rail : topology.rails()) {
      ++of_port[rail->identity];
      if (rail->active && rail->pci != nullptr)
        port_gbps_of_card[card_of(*rail->pci)][rail->identity] = rail->bandwidth.gbps.value_or(0);
    }
  }

  NameMap<double> of_port;
  NameMap<NameMap<double>> port_gbps_of_card;
};

// What a rail delivers while its sharers are busy too.
std::optional<double> rail_capacity(const Sharers& sharers, const Nic& nic) {
  if (!nic.active || !nic.usable) return nic.port->state.known() ? std::optional(0.0) : std::nullopt;
  if (!nic.bandwidth.gbps) return std::nullopt;
  double card_gbps = 0;
  if (nic.pci != nullptr) {
    for (const auto& [identity, gbps] : sharers.port_gbps_of_card.at(card_of(*nic.pci))) card_gbps += gbps;
  }
  const double limit = nic.bandwidth.pcie_gbps.value_or(card_gbps);
  return *nic.bandwidth.gbps / sharers.of_port.at(nic.identity) * (card_gbps > limit ? limit / card_gbps : 1);
}

// Each GPU spreads its load evenly over its best rails, and a rail serves its GPUs in proportion.
void share_bandwidth(Topology& topology) {
  const Sharers sharers(topology);
  std::map<size_t, double> load;
  for (const Gpu& gpu : topology.gpus) {
    for (const size_t nic : gpu.nics) load[nic] += 1.0 / static_cast<double>(gpu.nics.size());
  }
  for (Gpu& gpu : topology.gpus) {
    double total = 0;
    bool known = !gpu.nics.empty();
    for (const size_t index : gpu.nics) {
      const Nic& nic = topology.nics[index];
      std::optional<double> share = rail_capacity(sharers, nic);
      known = known && share;
      share = share.value_or(0) / static_cast<double>(gpu.nics.size()) / load[index];
      lower_to(share, topology.pcie_gbps(nic, &gpu));
      total += share.value_or(0);
    }
    if (!known) continue;
    // Rounds, so that shares such as thirds add up to the whole.
    gpu.rdma_gbps = std::round(total * 1e6) / 1e6;
    lower_to(gpu.rdma_gbps, gpu_pcie_gbps(*topology.host, gpu));
  }
}

Topology describe(const Host& host, const Policy& policy) {
  Topology topology;
  topology.host = &host;
  if (host.unreachable) return topology;
  topology.gpus = describe_gpus(host);
  topology.nics = describe_nics(host);
  topology.hidden_switches = hides_switches(topology);
  assign_roles(topology, policy);
  return topology;
}

}  // namespace

std::vector<const Nic*> Topology::rails() const {
  return pointers_where(nics, [](const Nic& nic) { return nic.role == NicRole::rail; });
}

std::optional<PciPath> Topology::path(const Gpu& gpu, const Nic& nic) const {
  // As NCCL does, this places a NIC with Data Direct where that function is.
  if (nic.dma_function != nullptr) {
    const std::string& function = nic.dma_function->address;
    const std::optional<PciPath> direct = path_between(*host, gpu.address, function);
    if (direct) return direct;
  }
  if (nic.software) return std::nullopt;
  if (gpu.pci != nullptr && nic.pci != nullptr) return path_between(*host, *gpu.pci, *nic.pci);
  return path_between(*host, gpu.address, nic.device->pci.or_empty());
}

std::optional<PciPath> Topology::path(const Gpu& a, const Gpu& b) const {
  return path_between(*host, a.address, b.address);
}

std::optional<double> Topology::pcie_gbps(const Nic& nic, const Gpu* gpu, bool data_direct) const {
  std::optional<double> slowest = gpu != nullptr ? gpu_pcie_gbps(*host, *gpu) : std::nullopt;
  if (gpu != nullptr && data_direct && has_data_direct(*this, nic)) return slowest;
  // A guest is not shown this link.
  if (needs_data_direct(*this, nic)) lower_to(slowest, grace_pcie_gbps());
  if (nic.pci == nullptr || host->system.guest.is(true)) return slowest;
  const bool to_gpu = gpu != nullptr && gpu->pci != nullptr;
  for (const PcieHop& hop :
       to_gpu ? pcie_hops_between(*host, *nic.pci, *gpu->pci) : pcie_hops(*host, *nic.pci)) {
    const bool on_nic_side =
        hop.device == &physical_function(*host, *nic.pci) || has(nic.pci->bridges, hop.device->address);
    if (on_nic_side) {
      lower_to(slowest, hop.gbps());
    } else if (gpu != nullptr && hop.device != gpu->pci && hop.best_speed_gts && hop.width) {
      // The links that serve only a GPU slow down with it when it idles.
      lower_to(slowest, pcie_payload_gbps(*hop.best_speed_gts, *hop.width));
    }
  }
  return slowest;
}

std::vector<Topology> survey(const std::vector<Host>& hosts, const Policy& policy) {
  std::vector<Topology> fleet =
      transformed_in_parallel(hosts, [&](const Host& host) { return describe(host, policy); });
  learn_roles_from_peers(fleet, policy);
  match_rails(fleet, policy);
  parallel_for(fleet.size(), computing_threads(), [&](size_t i) {
    for (Gpu& gpu : fleet[i].gpus) pair_with_rails(fleet[i], gpu);
    share_bandwidth(fleet[i]);
  });
  return fleet;
}

Strings management_devices(const Host& host, const Policy& policy) {
  Strings names;
  for (const Nic& nic : describe(host, policy).nics) {
    if (nic.role == NicRole::management) add_unique(names, nic.device->name);
  }
  return names;
}

TargetOutline outline(const Topology& topology) {
  const Host& host = *topology.host;
  const auto switch_above = [](const PciDevice* device) {
    return device != nullptr ? outermost_switch(*device) : "";
  };
  TargetOutline target{host.target.name, host.target.kind, host.target.node, !host.unreachable, {}, {}};
  target.gpus_seen = !unseen_gpus(topology);
  target.rails_seen = !unseen_devices(topology);
  for (const Gpu& gpu : topology.gpus) {
    const Strings nics = transformed(gpu.nics, [&](size_t nic) { return topology.nics[nic].name; });
    target.gpus.push_back(
        {gpu.name, gpu.address, switch_above(gpu.pci), gpu.numa_node, gpu.rdma_gbps, gpu.group, nics});
  }
  for (const Nic* nic : topology.rails()) {
    target.rails.push_back({nic->name,
                            nic->device->pci.value_or(""),
                            switch_above(nic->pci),
                            nic->numa_node,
                            nic->bandwidth.link_gbps,
                            fabric_name(*nic),
                            {}});
  }
  return target;
}

}  // namespace railcheck::analysis
