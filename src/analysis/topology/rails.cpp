
#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <set>

#include "analysis/topology/nics.h"
#include "analysis/topology/roles.h"
#include "base/parallel.h"

namespace railcheck::analysis {
namespace {

// The commonest of some values; the earliest wins a tie.
template <typename T>
class MostCommon {
 public:
  void vote(const T& value) {
    const size_t votes = ++votes_[value];
    if (votes > most_) {
      most_ = votes;
      winner_ = value;
    }
  }
  const T& winner() const { return winner_; }

 private:
  std::map<T, size_t> votes_;
  size_t most_ = 0;
  T winner_{};
};

struct RailPort {
  Nic* nic = nullptr;
  std::string machine;
  std::string position;  // a physical port of the fleet's usual machine, or an ordinal
  std::string subnet;    // empty if it does not tell rails apart
  std::string name;      // from the policy
  std::string slot;      // the position that stands for its rail
};

using TargetRails = std::vector<RailPort>;

// The machine's ports that are built like the rails. PCI shows them even where RDMA shows a pod only its own.
Strings like_ports(const Topology& topology) {
  std::set<std::string> ports;
  std::vector<std::pair<uint32_t, int>> builds;  // PCI device ids and port numbers
  for (const Nic* rail : topology.rails()) {
    ports.insert(physical_port(*rail));
    if (rail->pci == nullptr) continue;
    const PciDevice& function = physical_function(*topology.host, *rail->pci);
    if (function.device.known()) add_unique(builds, std::pair(*function.device, rail->port->number));
  }
  for (const auto& [device, number] : builds) {
    for (const PciDevice& other : *topology.host->pci) {
      if (other.device.is(device) && !other.physfn.known())
        ports.insert(fmt::format("{}/{}", other.address, number));
    }
  }
  return {ports.begin(), ports.end()};
}

Strings rail_ports(const Topology& topology) {
  return distinct(topology.rails(), [](const Nic* rail) { return physical_port(*rail); });
}

struct Layout {
  Strings like;
  Strings rails;
};

// A tie goes to the layout with more ports, so that a machine with a missing card is not taken as usual.
Layout usual_layout(const std::vector<Layout>& layouts) {
  std::map<Strings, std::pair<size_t, Layout>> kinds;
  for (const Layout& layout : layouts) {
    if (layout.like.empty() || layout.like[0].empty()) continue;
    auto& [count, fullest] = kinds[layout.like];
    ++count;
    if (layout.rails.size() > fullest.rails.size()) fullest = layout;
  }
  const auto* best =
      max_by(kinds, [](const auto& kind) { return std::pair(kind.second.first, kind.first.size()); });
  return best == nullptr ? Layout{} : best->second.second;
}

size_t index_in(const Strings& values, const std::string& value) {
  return static_cast<size_t>(std::find(values.begin(), values.end(), value) - values.begin());
}

// By address where the machines number their buses alike, else by order.
std::string position_of(const Nic& nic, size_t ordinal, const Layout& own, const Layout& usual) {
  std::string port = physical_port(nic);
  if (!port.empty() && !usual.like.empty()) {
    if (std::ranges::includes(usual.like, own.like) || std::ranges::includes(own.like, usual.like))
      return port;
    if (own.like.size() == usual.like.size()) return usual.like[index_in(own.like, port)];
    ordinal = index_in(own.rails, port);
  }
  return ordinal < usual.rails.size() ? usual.rails[ordinal] : fmt::format("~{:04}", ordinal);
}

std::vector<TargetRails> place_rails(std::vector<Topology>& fleet, const Policy& policy) {
  std::vector<Layout> layouts = transformed_in_parallel(
      fleet, [&](const Topology& topology) { return Layout{like_ports(topology), rail_ports(topology)}; });
  const Layout usual = usual_layout(layouts);
  std::vector<TargetRails> targets(fleet.size());
  for (size_t i = 0; i < fleet.size(); ++i) {
    for (Nic& nic : fleet[i].nics) {
      if (nic.role != NicRole::rail) continue;
      const NicRule* rule = rule_for(nic, policy);
      targets[i].push_back({.nic = &nic,
                            .machine = fleet[i].host->machine_id(),
                            .position = position_of(nic, targets[i].size(), layouts[i], usual),
                            .subnet = nic.subnet ? nic.subnet->network().text() : "",
                            .name = rule != nullptr ? rule->rail : "",
                            .slot = ""});
    }
  }
  return targets;
}

// A subnet that two ports of one machine share says nothing of which rail is which.
void forget_shared_subnets(std::vector<TargetRails>& targets) {
  std::map<std::pair<std::string, std::string>, std::set<std::string>> holders;
  for (const TargetRails& ports : targets) {
    for (const RailPort& port : ports) holders[{port.machine, port.subnet}].insert(port.nic->identity);
  }
  for (TargetRails& ports : targets) {
    for (RailPort& port : ports) {
      if (holders[{port.machine, port.subnet}].size() > 1) port.subnet.clear();
    }
  }
}

// Each subnet gets the position at which most machines have it. So the subnets of one rail's leaf switches
// all get the same position.
void assign_slots(std::vector<TargetRails>& targets) {
  NameMap<MostCommon<std::string>> positions;
  for (const TargetRails& ports : targets) {
    for (const RailPort& port : ports) {
      if (!port.subnet.empty()) positions[port.subnet].vote(port.position);
    }
  }
  for (TargetRails& ports : targets) {
    NameMap<std::string_view> holders;
    const auto take = [&](RailPort& port, const std::string& slot) {
      const std::string& identity = port.nic->identity;
      if (port.slot.empty() && holders.try_emplace(slot, identity).first->second == identity)
        port.slot = slot;
    };
    for (RailPort& port : ports) {
      if (!port.subnet.empty()) take(port, positions[port.subnet].winner());
    }
    for (RailPort& port : ports) take(port, port.position);
    for (RailPort& port : ports) {
      if (!port.slot.empty()) continue;
      for (const RailPort& other : ports) take(port, other.position);
      take(port, port.position + "+");
    }
  }
}

void name_rails(const std::vector<TargetRails>& targets) {
  NameMap<MostCommon<std::string>> names;
  for (const TargetRails& ports : targets) {
    for (const RailPort& port : ports) {
      MostCommon<std::string>& votes = names[port.slot];
      if (!port.name.empty()) votes.vote(port.name);
    }
  }
  std::set<std::string> taken;
  for (const auto& [slot, votes] : names) taken.insert(votes.winner());
  size_t number = 0;
  for (auto& [slot, votes] : names) {
    std::string name = fmt::format("rail {}", number++);
    if (!votes.winner().empty()) continue;
    while (taken.contains(name)) name = fmt::format("rail {}", number++);
    votes.vote(name);
  }
  for (const TargetRails& ports : targets) {
    const Strings own_names = distinct(ports, &RailPort::name);
    for (const RailPort& port : ports) {
      const std::string& inherited = names[port.slot].winner();
      const bool claimed = has(own_names, inherited);
      port.nic->rail = port.name;
      if (port.name.empty()) port.nic->rail = claimed ? "rail at " + port.slot : inherited;
    }
  }
}

}  // namespace

void match_rails(std::vector<Topology>& fleet, const Policy& policy) {
  std::vector<TargetRails> targets = place_rails(fleet, policy);
  forget_shared_subnets(targets);
  assign_slots(targets);
  name_rails(targets);
}

}  // namespace railcheck::analysis
