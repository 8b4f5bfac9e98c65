#include "analysis/topology/nics.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "analysis/topology/bond.h"
#include "analysis/topology/devices.h"
#include "analysis/topology/gids.h"
#include "base/text.h"
#include "hardware/nic_drivers.h"

namespace railcheck::analysis {
namespace {

constexpr int kRoceHeaderBytes = 96;
// What mlx5 reports on Ethernet when the link is down or its mode is newer than the driver.
constexpr double kPlaceholderGbps = 40;

Transport transport_of(const Nic& nic) {
  const NicDriver& driver = nic_driver(*nic.device, nic.pci);
  if (driver.efa) return Transport::efa;
  if (driver.iwarp || contains(nic.device->node_type.or_empty(), "RNIC")) return Transport::iwarp;
  if (nic.port->link_layer.is(LinkLayer::infiniband)) return Transport::infiniband;
  return nic.port->link_layer.is(LinkLayer::ethernet) ? Transport::roce : Transport::unknown;
}

const Interface* own_interface(const Host& host, const RdmaDevice& device, const RdmaPort& port) {
  if (port.netdev.known()) return host.interface(*port.netdev);
  const auto index = static_cast<size_t>(port.number - 1);
  return index < device.netdevs.size() ? host.interface(device.netdevs[index]) : nullptr;
}

// What each port asks about the others, gathered once, since a host may have a thousand virtual functions.
struct OtherPorts {
  explicit OtherPorts(const Host& host) {
    for (const Interface& interface : host.network.interfaces.or_empty()) {
      if (interface.pci.known() && interface.kind.empty()) by_pci.try_emplace(*interface.pci, &interface);
    }
    for (const RdmaDevice& device : host.rdma.or_empty()) {
      const PciDevice* pci = device.pci.known() ? host.pci_device(*device.pci) : nullptr;
      if (pci != nullptr && !is_virtual_function(*pci)) physical_functions.push_back(pci);
      const Interface* own = device.ports.empty() ? nullptr : own_interface(host, device, device.ports[0]);
      if (own != nullptr && !own->master.empty()) with_master.push_back(own);
    }
  }

  NameMap<const Interface*> by_pci;
  std::vector<const PciDevice*> physical_functions;  // those that have an RDMA device
  std::vector<const Interface*> with_master;         // of RDMA devices
};

// Hardware LAG replaces a card's RDMA devices by one. Where they stay apart, each has only its own port.
bool may_span_ports(const Host& host, const OtherPorts& others, const Nic& nic) {
  if (nic.software || contains(nic.device->name, "bond")) return true;
  if (nic.device->ports.size() > 1) return false;
  if (nic.pci == nullptr) return true;
  if (functions_on_card(host, *nic.pci) == 1) return false;
  const std::string card = card_of(*nic.pci);
  const PciDevice& function = physical_function(host, *nic.pci);
  return !any_of(others.physical_functions,
                 [&](const PciDevice* other) { return other != &function && is_on_card(*other, card); });
}

bool spans_bond(const Host& host, const OtherPorts& others, const Nic& nic, const Interface& bond,
                const Interface* own) {
  if (nic.software) return own == nullptr || own->master != bond.name;
  const auto on_other_member = [&](const Interface* theirs) {
    return own != nullptr && theirs != own && theirs->master == bond.name;
  };
  return may_span_ports(host, others, nic) && !any_of(others.with_master, on_other_member);
}

void tie_interfaces(const Host& host, const OtherPorts& others, Nic& nic) {
  const Interface* own = own_interface(host, *nic.device, *nic.port);
  if (nic.gid != nullptr && nic.transport == Transport::roce) nic.interface = gid_interface(host, *nic.gid);
  if (nic.interface == nullptr) nic.interface = own;
  const Interface* base = nic.interface;
  if (nic.pci != nullptr && nic.pci->physfn.known()) {
    if (const auto* parent = lookup(others.by_pci, *nic.pci->physfn)) base = own = *parent;
  }
  if (base == nullptr) return;
  const Interface* bond = bond_of(host, *base);
  if (bond != nullptr && spans_bond(host, others, nic, *bond, own)) {
    nic.bond = bond;
    if (nic.interface != nullptr && nic.interface->master == bond->name) nic.interface = bond;
  }
  const Interface* top = own != nullptr ? own : base;
  nic.physical_interfaces = ports_under(host, nic.bond != nullptr ? *nic.bond : *top);
}

std::optional<Subnet> subnet_of(const Host& host, const Nic& nic) {
  if (nic.transport == Transport::roce && nic.gid != nullptr && !is_link_local(*nic.gid)) {
    if (const std::optional<Subnet> subnet = gid_subnet(host, *nic.gid)) return subnet;
  }
  if (nic.interface == nullptr) return std::nullopt;
  std::optional<Subnet> best;
  for (const Subnet& subnet : nic.interface->subnets()) {
    if (subnet.address.is_v4()) return subnet;
    if (!best && !subnet.address.is_link_local()) best = subnet;
  }
  return best;
}

const VerbsPort* verbs_port(const Host& host, const Nic& nic) {
  const VerbsDevice* device = host.verbs_device(nic.device->name);
  if (device == nullptr) return nullptr;
  return find_where(device->ports, [&](const VerbsPort& port) { return port.number == nic.port->number; });
}

std::optional<int> mtu_of(const Host& host, const Nic& nic) {
  const VerbsPort* port = verbs_port(host, nic);
  if (port != nullptr && port->active_mtu.known()) return *port->active_mtu;
  if (nic.transport != Transport::roce || nic.interface == nullptr || !nic.interface->mtu.known()) {
    return std::nullopt;
  }
  return roce_mtu(*nic.interface->mtu);
}

// Before Linux 6.7 an XDR link is printed as SDR.
bool kernel_hides_xdr(const Host& host, const Nic& nic) {
  return nic.transport == Transport::infiniband && contains(nic.port->rate_text.or_empty(), "SDR") &&
         model_name(host, *nic.device) == "ConnectX-8" && natural_less(host.system.kernel.or_empty(), "6.7");
}

// A kernel that lacks the modes of 200G a lane prints the placeholder for a link that is up.
bool kernel_hides_link_mode(const Host& host, const Nic& nic) {
  return nic.transport == Transport::roce && nic.port->rate_gbps.is(kPlaceholderGbps) &&
         has(Strings{"ConnectX-8", "ConnectX-9", "ConnectX-10"}, model_name(host, *nic.device));
}

NicBandwidth link_of(std::optional<double> gbps, std::string source) {
  NicBandwidth bandwidth;
  bandwidth.link_gbps = gbps;
  bandwidth.source = std::move(source);
  return bandwidth;
}

// A VLAN, macvlan or ipvlan reports the speed of what it rests on, also from another namespace.
std::optional<NicBandwidth> link_by_interface(const Host& host, const OtherPorts& others, const Nic& nic,
                                              std::optional<double> rate) {
  if (nic.bond != nullptr) {
    if (const std::optional<double> gbps = bond_state(host, *nic.bond).gbps) {
      return link_of(gbps, "speed of " + nic.bond->name);
    }
  }
  const std::optional<double> speed = nic.interface == nullptr ? std::nullopt : speed_gbps(*nic.interface);
  if (!speed || nic.transport == Transport::infiniband) return std::nullopt;
  const bool passes_bond_through = !nic.interface->kind.empty() && nic.physical_interfaces.empty() &&
                                   !nic.virtual_function && may_span_ports(host, others, nic);
  if (rate && rate != kPlaceholderGbps && !passes_bond_through) return std::nullopt;
  return link_of(speed, "speed of " + nic.interface->name);
}

bool may_hide_bond(const Host& host, const OtherPorts& others, const Nic& nic) {
  if (nic.transport != Transport::roce || !may_span_ports(host, others, nic)) return false;
  const auto is_physical_port = [&](const Interface* port) {
    return !nic.virtual_function || !port->pci.is(nic.pci->address);
  };
  return nic.bond != nullptr || contains(nic.device->name, "bond") ||
         !any_of(nic.physical_interfaces, is_physical_port);
}

NicBandwidth link_bandwidth(const Host& host, const OtherPorts& others, const Nic& nic,
                            std::optional<double> rate) {
  if (nic.port->state.is(PortState::down)) return link_of(std::nullopt, "the link is down");
  const VerbsPort* verbs = verbs_port(host, nic);
  if (verbs != nullptr && !nic.software && verbs->effective_gbps.value_or(0) > 0) {
    return link_of(*verbs->effective_gbps, "ibv_query_port_speed");
  }
  if (std::optional<NicBandwidth> link = link_by_interface(host, others, nic, rate)) return *link;
  if (nic.software) return link_of(std::nullopt, "a software device has no rate of its own");
  if (!rate) return link_of(std::nullopt, "the port's rate was not seen");
  if (kernel_hides_xdr(host, nic)) return link_of(std::nullopt, "this kernel prints an XDR link as SDR");
  if (kernel_hides_link_mode(host, nic))
    return link_of(std::nullopt, "the driver does not know its link mode");
  NicBandwidth link = link_of(rate, "port rate");
  // Older EFA drivers report 100 Gb/s for the faster generations too.
  const bool newer_efa =
      nic.transport == Transport::efa && nic.pci != nullptr && nic.pci->device.value_or(0) > 0xefa1;
  link.lower_bound = may_hide_bond(host, others, nic) || (newer_efa && rate == 100);
  return link;
}

NicBandwidth bandwidth_of(const Host& host, const OtherPorts& others, const Nic& nic) {
  std::optional<double> rate;
  if (!nic.software && nic.port->rate_gbps.value_or(0) > 0) rate = *nic.port->rate_gbps;
  NicBandwidth bandwidth = link_bandwidth(host, others, nic, rate);
  if (nic.bond != nullptr && nic.bond->bond) {
    bandwidth.members = static_cast<int>(bond_state(host, *nic.bond).live.size());
  } else if (bandwidth.link_gbps && rate && rate != kPlaceholderGbps) {
    bandwidth.members = static_cast<int>(std::clamp(std::round(*bandwidth.link_gbps / *rate), 1.0, 64.0));
  }
  // A hypervisor may invent a link's speed and width.
  if (nic.pci != nullptr && !host.system.guest.is(true))
    bandwidth.pcie_gbps = pcie_hops(host, *nic.pci)[0].gbps();
  if (bandwidth.link_gbps) {
    bandwidth.gbps = std::min(*bandwidth.link_gbps, bandwidth.pcie_gbps.value_or(*bandwidth.link_gbps));
  }
  return bandwidth;
}

Nic describe_nic(const Host& host, const OtherPorts& others, const RdmaDevice& device, const RdmaPort& port) {
  Nic nic;
  nic.name = device.ports.size() > 1 ? fmt::format("{}:{}", device.name, port.number) : device.name;
  nic.device = &device;
  nic.port = &port;
  nic.software = nic_driver(device, nullptr).software;
  if (device.pci.known() && !nic.software) nic.pci = host.pci_device(*device.pci);
  nic.transport = transport_of(nic);
  nic.virtual_function = nic.pci != nullptr && is_virtual_function(*nic.pci);
  nic.active = port.state.is(PortState::active) || port.state.is(PortState::active_defer);
  nic.usable = !device.can_open.is(false);
  if (const std::vector<const Gid*> gids = usable_gids(host, port); !gids.empty()) nic.gid = gids.front();
  tie_interfaces(host, others, nic);
  nic.subnet = subnet_of(host, nic);
  nic.rdma_mtu = mtu_of(host, nic);
  if (nic.pci != nullptr && nic.pci->numa_node.known()) nic.numa_node = *nic.pci->numa_node;
  nic.bandwidth = bandwidth_of(host, others, nic);
  if (const VerbsDevice* verbs = host.verbs_device(device.name);
      verbs != nullptr && !verbs->data_direct.hidden()) {
    nic.data_direct = verbs->data_direct.known();
    if (verbs->data_direct.known()) nic.dma_function = host.pci_device(*verbs->data_direct);
  }
  const std::string place = nic.software ? "" : physical_port(nic);
  nic.identity = host.machine_id() + "/" + (place.empty() ? nic.name : place);
  return nic;
}

}  // namespace

std::vector<Nic> describe_nics(const Host& host) {
  const OtherPorts others(host);
  std::vector<Nic> nics;
  nics.reserve(host.rdma.or_empty().size());
  for (const RdmaDevice& device : host.rdma.or_empty()) {
    for (const RdmaPort& port : device.ports) nics.push_back(describe_nic(host, others, device, port));
  }
  // Ports without a PCI address come last.
  sort_by(nics, [](const Nic& nic) {
    return std::pair(nic.device->pci.or_empty().empty(), nic.device->pci.or_empty());
  });
  return nics;
}

int roce_mtu(int interface_mtu) {
  int mtu = 4096;
  while (mtu > 256 && mtu + kRoceHeaderBytes > interface_mtu) mtu /= 2;
  return mtu;
}

std::string physical_port(const Nic& nic) {
  std::string address = nic.device->pci.value_or("");
  if (nic.pci != nullptr) address = nic.pci->physfn.value_or(address);
  if (nic.software && !nic.physical_interfaces.empty())
    address = nic.physical_interfaces[0]->pci.value_or("");
  return address.empty() ? "" : fmt::format("{}/{}", address, nic.port->number);
}

std::string fabric_name(const Nic& nic) {
  if (nic.transport == Transport::infiniband) return "InfiniBand";
  if (nic.transport == Transport::iwarp) return "iWARP";
  if (nic.transport == Transport::efa) return "EFA";
  if (nic.transport != Transport::roce) return "RDMA";
  if (nic.software) return "Soft-RoCE";
  return nic.gid != nullptr && nic.gid->type.is(GidType::v1) ? "RoCE v1" : "RoCE v2";
}

}  // namespace railcheck::analysis
