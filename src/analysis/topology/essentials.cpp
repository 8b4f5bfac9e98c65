#include "analysis/topology/essentials.h"

#include "analysis/topology/devices.h"
#include "base/name_ranges.h"
#include "base/text.h"

namespace railcheck::analysis {

std::optional<Gap> unseen_devices(const Topology& topology) {
  const Host& host = *topology.host;
  if (host.rdma.hidden()) return host.rdma.gap();
  for (const RdmaDevice& device : host.rdma.or_empty()) {
    if (device.ports.empty()) return unseen("no port is listed for " + device.name);
  }
  return std::nullopt;
}

std::optional<Gap> unseen_rails(const Topology& topology) {
  for (const Nic& nic : topology.nics) {
    if (nic.role == NicRole::management || nic.role == NicRole::foreign) continue;
    if (nic.role == NicRole::rail && !nic.port->state.known()) return nic.port->state.gap();
    if (nic.transport == Transport::unknown && nic.port->link_layer.hidden())
      return nic.port->link_layer.gap();
  }
  return unseen_devices(topology);
}

std::optional<Gap> unseen_gpus(const Topology& topology) {
  const Host& host = *topology.host;
  if (!topology.gpus.empty() || (host.pci.known() && pci_gpus(host).empty())) return std::nullopt;
  if (host.nvidia_gpus.hidden() && !host.nvml.known()) return host.nvidia_gpus.gap();
  return host.kfd_gpus.hidden() ? std::optional(host.kfd_gpus.gap()) : std::nullopt;
}

Strings unseen_essentials(const std::vector<Topology>& fleet) {
  NameMap<Strings> targets_by_reason;
  for (const Topology& topology : fleet) {
    const Host& host = *topology.host;
    // No setting can change the verdict on a machine that is seen to have no RDMA device.
    if (host.unreachable || (!host.rdma.hidden() && host.rdma.or_empty().empty())) continue;
    if (unseen_rails(topology))
      targets_by_reason["the RDMA devices or their ports"].push_back(host.target.name);
    const auto unread = [](const ConfigFile& file) { return file.lines.hidden(); };
    if (host.workload.variables.hidden() || any_of(host.workload.config_files, unread))
      targets_by_reason["the workload's settings"].push_back(host.target.name);
  }
  Strings reasons;
  for (const auto& [what, targets] : targets_by_reason)
    reasons.push_back(what + " could not be seen on " + list_of(fold_names(targets), 4));
  return reasons;
}

}  // namespace railcheck::analysis
