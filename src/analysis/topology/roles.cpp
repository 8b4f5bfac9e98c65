#include "analysis/topology/roles.h"

#include <fmt/core.h>

#include <set>

#include "analysis/topology/bond.h"
#include "analysis/topology/device_list.h"
#include "analysis/topology/devices.h"
#include "analysis/topology/gids.h"
#include "analysis/topology/gpus.h"
#include "analysis/topology/nics.h"
#include "analysis/topology/rail_choice.h"
#include "analysis/topology/settings.h"
#include "base/name_ranges.h"
#include "base/text.h"
#include "hardware/nic_drivers.h"

namespace railcheck::analysis {
namespace {

Strings names_of(const Nic& nic) {
  Strings names = {nic.name, nic.device->name, nic.device->pci.value_or("")};
  if (nic.interface != nullptr) names.push_back(nic.interface->name);
  for (const Interface* port : nic.physical_interfaces) names.push_back(port->name);
  std::erase(names, "");
  return names;
}

bool rule_matches(const NicRule& rule, const Nic& nic) {
  if (const std::optional<Subnet> subnet = Subnet::parse(rule.match)) {
    if (nic.subnet) return subnet->contains(nic.subnet->address);
    const std::optional<IpAddress> address =
        nic.gid == nullptr ? std::nullopt : IpAddress::parse(nic.gid->address);
    return address && subnet->contains(*address);
  }
  return any_of(names_of(nic),
                [&](const std::string& name) { return name_matches(rule.match, name, NameKind::device); });
}

std::vector<DeviceList> workload_lists(const Topology& topology) {
  const Host& host = *topology.host;
  const Variables& environment = host.workload.variables.or_empty();
  const std::vector<DeviceList> lists = {
      parse_nccl_devices(nccl_settings(environment, topology).value("NCCL_IB_HCA")),
      parse_nvshmem_devices(environment_settings(environment).value("NVSHMEM_HCA_LIST")),
      parse_ucx_devices(ucx_settings(environment, host).value("UCX_NET_DEVICES"))};
  return filtered(lists, [](const DeviceList& list) { return !list.entries.empty(); });
}

DeviceListMatch match_device_lists(const Nic& nic, const std::vector<DeviceList>& lists) {
  DeviceListMatch listed = lists.empty() ? DeviceListMatch::none : DeviceListMatch::excluded;
  for (const DeviceList& list : lists) {
    if (!list.selects(nic.device->name, nic.port->number)) continue;
    const auto names_it = [&](const DeviceEntry& entry) { return entry.name == nic.device->name; };
    if (!list.exclude && any_of(list.entries, names_it)) return DeviceListMatch::named;
    listed = DeviceListMatch::selected;
  }
  return listed;
}

// The interfaces of the main table's preferred default route, with the ports under them.
std::vector<const Interface*> default_interfaces(const Host& host) {
  std::vector<const Interface*> interfaces;
  for (const Route* route : default_routes(host)) {
    const Interface* interface = host.interface(route->interface);
    if (interface == nullptr) continue;
    interfaces.push_back(interface);
    append(interfaces, ports_under(host, *interface));
  }
  return interfaces;
}

bool has_address(const Nic& nic) {
  if (nic.transport != Transport::roce || nic.subnet) return true;
  return nic.gid != nullptr ? !is_link_local(*nic.gid) : !nic.port->gids.known();
}

Strings machine_gpus(const Topology& topology) {
  Strings addresses = transformed(pci_gpus(*topology.host), &PciDevice::address);
  for (const Gpu& gpu : topology.gpus) add_unique(addresses, gpu.address);
  return addresses;
}

void describe_card(const Host& host, RailCandidate& candidate) {
  const Nic& nic = *candidate.nic;
  const RdmaDevice& device = *nic.device;
  candidate.model = nic.software ? "software" : model_name(host, device);
  candidate.card = nic.pci != nullptr ? card_of(*nic.pci) : device.name;
  candidate.board = device.board_id.value_or("");
  candidate.functions = nic.pci != nullptr ? functions_on_card(host, *nic.pci) : 0;
  // A software device is the same thing on whatever interface it sits.
  candidate.bonded = !nic.software && (nic.bond != nullptr || contains(device.name, "bond"));
}

std::vector<RailCandidate> candidates_among(const std::vector<Nic*>& nics, const Topology& topology,
                                            const Strings& gpus) {
  const Host& host = *topology.host;
  const std::vector<DeviceList> lists = workload_lists(topology);
  const std::vector<const Interface*> outward = default_interfaces(host);
  std::vector<RailCandidate> candidates;
  for (Nic* nic : nics) {
    RailCandidate& candidate = candidates.emplace_back();
    candidate.nic = nic;
    describe_card(host, candidate);
    candidate.linked = !nic->port->state.is(PortState::down) && !nic->port->state.is(PortState::nop);
    candidate.rate = nic->bandwidth.link_gbps.value_or(0) / std::max(nic->bandwidth.members, 1);
    candidate.attached =
        nic->transport != Transport::roce || nic->interface != nullptr || !host.network.interfaces.known();
    candidate.addressed = has_address(*nic);
    candidate.default_route = has(outward, nic->interface);
    candidate.listed = match_device_lists(*nic, lists);
    for (const std::string& gpu : gpus) {
      if (path_between(host, gpu, nic->device->pci.or_empty()).value_or(PciPath::SYS) > PciPath::PXB)
        continue;
      candidate.near_gpus.push_back(gpu);
      candidate.near_own_gpu |= any_of(topology.gpus, [&](const Gpu& own) { return own.address == gpu; });
    }
  }
  return candidates;
}

void assign_role(Nic& nic, NicRole role, std::string reason) {
  nic.role = role;
  nic.role_reason = std::move(reason);
}

bool is_in_use(const RailCandidate& port) {
  return port.listed == DeviceListMatch::named || port.nic->subnet ||
         (port.nic->transport == Transport::roce && port.addressed);
}

// One physical port is one rail: its PF, unless the target works through a VF.
void fold_virtual_functions(std::vector<RailCandidate>& candidates) {
  std::set<const Nic*> folded;
  NameMap<const RailCandidate*> parents;
  for (const RailCandidate& child : candidates) {
    if (child.nic->pci == nullptr || !child.nic->pci->physfn.known()) continue;
    const std::string& address = *child.nic->pci->physfn;
    const RailCandidate* parent = remembered(parents, address, [&] {
      return find_where(candidates,
                        [&](const RailCandidate& other) { return other.nic->device->pci.is(address); });
    });
    if (parent == nullptr || (is_in_use(child) && is_in_use(*parent))) continue;
    Nic& idle = is_in_use(child) ? *parent->nic : *child.nic;
    folded.insert(&idle);
    if (is_in_use(child)) {
      assign_role(idle, NicRole::spare, "its port is used through the VF " + child.nic->name);
    } else if (child.attached) {
      assign_role(idle, NicRole::spare, "an idle VF of " + parent->nic->name);
    } else {
      assign_role(idle, NicRole::foreign,
                  fmt::format("a VF of {} in another network namespace", parent->nic->name));
    }
  }
  std::erase_if(candidates, [&](const RailCandidate& candidate) { return folded.contains(candidate.nic); });
}

// In switchdev mode the uplink's device has a further port for each VF's representor.
bool is_representor(const Nic& nic) {
  return nic.transport == Transport::roce && nic.device->ports.size() > 2 && nic.port->number > 1 &&
         nic_driver(nic.device->driver.or_empty()).representor_ports;
}

// Returns the ports that still have no role.
std::vector<Nic*> assign_obvious_roles(Topology& topology, const Policy& policy) {
  std::vector<Nic*> open;
  for (Nic& nic : topology.nics) {
    const NicRule* rule = rule_for(nic, policy);
    const bool by_name = rule != nullptr && has(names_of(nic), rule->match);
    if (std::string reason = management_reason(*topology.host, *nic.device); !reason.empty() && !by_name) {
      assign_role(nic, NicRole::management, std::move(reason));
    } else if (rule != nullptr && rule->role != NicRole::rail) {
      assign_role(nic, rule->role, "the policy's rule for " + rule->match);
    } else if (is_representor(nic)) {
      assign_role(nic, NicRole::spare, "a VF's representor");
    } else {
      open.push_back(&nic);
    }
  }
  if (!any_of(open, [](const Nic* nic) { return nic->usable; })) return open;
  for (Nic* nic : open) {
    if (!nic->usable) assign_role(*nic, NicRole::foreign, "listed, but this target cannot open it");
  }
  return filtered(open, &Nic::usable);
}

// Machines are alike if they have the same RDMA ports at the same addresses.
std::string layout_of(const Topology& topology) {
  std::set<std::string> ports;
  for (const Nic& nic : topology.nics)
    ports.insert(physical_port(nic) + model_name(*topology.host, *nic.device));
  return join(Strings(ports.begin(), ports.end()), " ");
}

// A machine that has lost all its rail cards still has its front-end port, which then looks like the rail.
void keep_front_end_ports(std::vector<Topology>& fleet, const Policy& policy) {
  const auto place_of = [](const Topology& topology, const Nic& nic) {
    return fmt::format("{} {} {} {}", topology.host->system.product.or_empty(),
                       topology.gpus.empty() ? "" : topology.gpus[0].model, physical_port(nic),
                       model_name(*topology.host, *nic.device));
  };
  std::set<std::string> front_ends;
  for (const Topology& topology : fleet) {
    for (const Nic& nic : topology.nics) {
      if (nic.role == NicRole::front_end && nic.pci != nullptr) front_ends.insert(place_of(topology, nic));
    }
  }
  for (Topology& topology : fleet) {
    const auto is_true_rail = [&](const Nic* rail) {
      return !front_ends.contains(place_of(topology, *rail)) || rule_for(*rail, policy) != nullptr ||
             match_device_lists(*rail, workload_lists(topology)) == DeviceListMatch::named;
    };
    // A pod has the ports that it asked for.
    if (topology.gpus.empty() || is_confined(*topology.host) || any_of(topology.rails(), is_true_rail))
      continue;
    for (Nic& nic : topology.nics) {
      if (nic.role == NicRole::rail)
        assign_role(nic, NicRole::front_end, "a front-end port on similar machines");
    }
  }
}

}  // namespace

std::vector<const Route*> default_routes(const Host& host) {
  const auto cost = [](const Route& route) { return std::pair(route.destination == "::/0", route.metric); };
  std::vector<const Route*> best;
  for (const Route& route : host.network.routes.or_empty()) {
    if (route.table != kMainRouteTable || !route.destination.ends_with("/0")) continue;
    if (!best.empty() && cost(route) < cost(*best[0])) best.clear();
    if (best.empty() || cost(route) == cost(*best[0])) best.push_back(&route);
  }
  return best;
}

const NicRule* rule_for(const Nic& nic, const Policy& policy) {
  return find_where(policy.nics, [&](const NicRule& rule) { return rule_matches(rule, nic); });
}

void assign_roles(Topology& topology, const Policy& policy) {
  const std::vector<Nic*> open = assign_obvious_roles(topology, policy);
  const Strings gpus = machine_gpus(topology);
  std::vector<RailCandidate> candidates = candidates_among(open, topology, gpus);
  fold_virtual_functions(candidates);
  choose_rails(candidates, {.machine_gpus = gpus.size(),
                            .own_gpus = topology.gpus.size(),
                            .confined = is_confined(*topology.host),
                            .expected_rails = static_cast<size_t>(policy.rails.value_or(0))});
  for (Nic* nic : open) {
    const NicRule* rule = rule_for(*nic, policy);
    if (rule != nullptr && nic->role != NicRole::foreign) {
      assign_role(*nic, NicRole::rail, "the policy's rule for " + rule->match);
    }
  }
}

void learn_roles_from_peers(std::vector<Topology>& fleet, const Policy& policy) {
  keep_front_end_ports(fleet, policy);
  struct Tally {
    std::set<std::string> machines;
    NameMap<std::set<std::string>> with_rail_at;
  };
  NameMap<Tally> tallies;
  std::vector<const Tally*> tally_of;
  for (const Topology& topology : fleet) {
    Tally& tally = tallies[layout_of(topology)];
    tally_of.push_back(&tally);
    tally.machines.insert(topology.host->machine_id());
    for (const Nic* rail : topology.rails()) {
      if (rail->active) tally.with_rail_at[physical_port(*rail)].insert(topology.host->machine_id());
    }
  }
  for (size_t i = 0; i < fleet.size(); ++i) {
    for (Nic& nic : fleet[i].nics) {
      if (nic.role != NicRole::spare || nic.active || nic.pci == nullptr || nic.virtual_function) continue;
      const std::set<std::string>* peers = lookup(tally_of[i]->with_rail_at, physical_port(nic));
      if (peers == nullptr || 2 * peers->size() <= tally_of[i]->machines.size()) continue;
      if (rule_for(nic, policy) != nullptr ||
          match_device_lists(nic, workload_lists(fleet[i])) == DeviceListMatch::excluded)
        continue;
      assign_role(nic, NicRole::rail,
                  fmt::format("a rail on {} like this one", count_of(peers->size(), "machine")));
    }
  }
}

}  // namespace railcheck::analysis
