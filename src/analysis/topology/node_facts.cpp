#include "analysis/topology/topology.h"

#include "analysis/topology/cabling.h"
#include "analysis/topology/nics.h"

namespace railcheck::analysis {
namespace {

template <typename T>
bool copy_if_hidden(Fact<T>& own, const Fact<T>& on_node) {
  if (!own.hidden() || on_node.hidden()) return false;
  own = on_node;
  return true;
}

// Also replaces an absent fact: a macvlan or a VF has no DCB or ECN, but the port under it does.
template <typename T>
bool copy_if_not_known(Fact<T>& own, const Fact<T>& on_node) {
  if (own.known() || !on_node.known()) return false;
  own = on_node;
  return true;
}

bool copy_pci_facts(Host& pod, const Host& node) {
  if (!pod.pci.known()) return false;
  bool copied = false;
  for (PciDevice& device : *pod.pci) {
    const PciDevice* on_node = node.pci_device(device.address);
    if (on_node == nullptr) continue;
    copied |= copy_if_hidden(device.acs_control, on_node->acs_control);
    copied |= copy_if_hidden(device.iommu_type, on_node->iommu_type);
    copied |= copy_if_hidden(device.aer, on_node->aer);
  }
  return copied;
}

bool copy_port_counters(Host& pod, const Nic& own, const Host& node, const Nic& on_node) {
  const auto counters_in = [](auto& host, const Nic& nic) {
    return find_where(host.details.ports, [&](const PortCounters& port) { return port.port == nic.ref(); });
  };
  PortCounters* to = counters_in(pod, own);
  const PortCounters* from = counters_in(node, on_node);
  if (to == nullptr || from == nullptr) return false;
  const bool standard = copy_if_hidden(to->standard, from->standard);
  return copy_if_hidden(to->hardware, from->hardware) || standard;
}

// The pod's interface takes the place of the physical ports under it.
bool copy_interface_facts(Host& pod, Interface& interface, const Host& node, const Nic& on_node) {
  if (on_node.physical_interfaces.empty()) return false;
  const bool dcb = copy_if_not_known(interface.dcb, on_node.physical_interfaces.front()->dcb);
  const bool ecn = copy_if_not_known(interface.ecn, on_node.physical_interfaces.front()->ecn);

  CounterValues sums;
  for (const InterfaceCounters& counters : node.details.interfaces) {
    if (!has(on_node.physical_interfaces, node.interface(counters.interface))) continue;
    for (const auto& [name, value] : counters.values.or_empty()) sums[name] += value;
  }
  if (sums.empty()) return dcb || ecn;
  InterfaceCounters* own = find_where(
      pod.details.interfaces, [&](const InterfaceCounters& c) { return c.interface == interface.name; });
  if (own == nullptr) own = &pod.details.interfaces.emplace_back(InterfaceCounters{interface.name});
  for (const auto& [name, value] : own->values.or_empty()) sums[name] = value;
  own->values = std::move(sums);
  return true;
}

bool copy_wires(Host& pod, const Nic& own, const Host& node, const Nic& on_node) {
  const std::vector<const PortWire*> theirs = wires_of(node, on_node);
  if (theirs.empty()) return false;
  std::vector<PortWire>& wires = pod.cabling.wires;
  std::erase_if(wires,
                [&](const PortWire& wire) { return wire.port == own.ref() && wire.interface.empty(); });
  bool copied = false;
  for (const PortWire* their : theirs) {
    PortWire* same = find_where(wires, [&](const PortWire& wire) {
      return wire.port == own.ref() && wire.interface == their->interface;
    });
    if (same == nullptr) {
      wires.emplace_back(*their).port = own.ref();
      copied = true;
    } else {
      copied |= copy_if_hidden(same->module, their->module);
      copied |= copy_if_not_known(same->neighbour, their->neighbour);
    }
  }
  return copied;
}

// The node's view of the same device; or, of a VF that has left its namespace, the PF.
const Nic* same_port_on_node(const Nic& own, const std::vector<Nic>& on_node) {
  const Nic* same = find_where(on_node, [&](const Nic& nic) {
    return nic.identity == own.identity && nic.device->pci.value_or("") == own.device->pci.value_or("");
  });
  return same != nullptr ? same : find_where(on_node, [&](const Nic& nic) {
    return nic.identity == own.identity && !nic.virtual_function;
  });
}

void add_node_facts_to_pod(Host& pod, const Host& node, const std::vector<Nic>& node_nics) {
  bool copied = copy_pci_facts(pod, node);
  copied |= copy_if_hidden(pod.kernel_log, node.kernel_log);
  copy_if_hidden(pod.system.serial, node.system.serial);
  if (any_of(node.cabling.cards, [](const Card& card) { return card.numbers.known(); }))
    pod.cabling.cards = node.cabling.cards;
  for (const Nic& own : describe_nics(pod)) {
    const Nic* on_node = same_port_on_node(own, node_nics);
    if (on_node == nullptr) continue;
    copied |= copy_wires(pod, own, node, *on_node);
    if (own.virtual_function == on_node->virtual_function) {
      RdmaDevice& device = (*pod.rdma)[static_cast<size_t>(own.device - pod.rdma->data())];
      RdmaPort& port = device.ports[static_cast<size_t>(own.port - own.device->ports.data())];
      copied |= copy_if_hidden(port.traffic_class, on_node->port->traffic_class);
      copied |= copy_port_counters(pod, own, node, *on_node);
    }
    if (own.interface == nullptr || pod.target.host_network) continue;
    Interface& interface =
        (*pod.network.interfaces)[static_cast<size_t>(own.interface - pod.network.interfaces->data())];
    copied |= copy_interface_facts(pod, interface, node, *on_node);
  }
  if (copied) pod.node_facts_from = node.target.name;
}

// Higher for a target that sees more of the node; 0 if it sees no more than a pod does.
int node_visibility(const Host& host) {
  const bool own_network = host.target.kind == TargetKind::pod && !host.target.host_network;
  if (host.unreachable || own_network || !host.node_facts_from.empty()) return 0;
  const auto reads_acs = [](const PciDevice& device) { return device.acs_control.known(); };
  return (host.target.kind == TargetKind::pod ? 1 : 2) + (any_of(host.pci.or_empty(), reads_acs) ? 2 : 0);
}

}  // namespace

void add_node_facts(std::vector<Host>& hosts) {
  NameMap<std::vector<Host*>> machines;
  for (Host& host : hosts) {
    if (!host.unreachable) machines[host.machine_id()].push_back(&host);
  }
  for (const auto& [id, targets] : machines) {
    const Host* node = *max_by(targets, [](const Host* host) { return node_visibility(*host); });
    if (targets.size() < 2 || node_visibility(*node) == 0) continue;
    const std::vector<Nic> node_nics = describe_nics(*node);
    for (Host* pod : targets) {
      if (pod != node && pod->target.kind == TargetKind::pod) add_node_facts_to_pod(*pod, *node, node_nics);
    }
  }
}

}  // namespace railcheck::analysis
