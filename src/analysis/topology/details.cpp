// The second step of collection: which counters to read and which routes to look up.

#include <algorithm>
#include <map>

#include "analysis/topology/topology.h"

namespace railcheck::analysis {
namespace {

// Another address of its subnet: on a /31 that is the switch.
std::optional<IpAddress> neighbour_of(const Subnet& subnet) {
  const int host_bits = (subnet.address.is_v4() ? 32 : 128) - subnet.length;
  if (host_bits == 0) return std::nullopt;
  IpAddress neighbour = subnet.network().address;
  if (host_bits == 1) {
    neighbour.bytes.back() = subnet.address.bytes.back() ^ 1U;
    return neighbour;
  }
  neighbour.bytes.back() |= 1U;
  if (neighbour == subnet.address) neighbour.bytes.back() ^= 3U;
  return neighbour;
}

// The addresses on each rail. A target asks about the ones that follow its own, so a host with a wrong
// address spoils the look-ups of one peer and not of all.
class AddressBook {
 public:
  explicit AddressBook(const std::vector<Topology>& fleet) {
    for (size_t target = 0; target < fleet.size(); ++target) {
      for (const Nic* nic : fleet[target].rails()) {
        if (!is_routed(*nic) || !nic->subnet) continue;
        const Entry entry{target, *nic->subnet, nic->subnet->network()};
        by_rail_[nic->rail].push_back(entry);
        by_subnet_[{nic->rail, entry.network}].push_back(entry);
      }
    }
  }

  std::optional<IpAddress> in_subnet(const std::string& rail, const Subnet& own, size_t target) const {
    return following(by_subnet_.at({rail, own.network()}), target,
                     [](const Entry& /*peer*/) { return true; });
  }

  std::optional<IpAddress> beyond_subnet(const std::string& rail, const Subnet& own, size_t target) const {
    const Subnet network = own.network();
    return following(by_rail_.at(rail), target, [&](const Entry& peer) {
      return peer.network != network && is_plausible(rail, peer, own, is_alone(rail, network));
    });
  }

  std::optional<IpAddress> on_rail(const std::string& rail, const Subnet& own, bool alone,
                                   size_t target) const {
    return following(by_rail_.at(rail), target,
                     [&](const Entry& peer) { return is_plausible(rail, peer, own, alone); });
  }

  bool is_alone(const std::string& rail, const Subnet& own) const {
    return by_subnet_.at({rail, own.network()}).size() == 1;
  }

 private:
  struct Entry {
    size_t target = 0;
    Subnet subnet;
    Subnet network;
  };

  // Skips a peer that is alone in its subnet while this target is not: that peer's address is probably wrong.
  bool is_plausible(const std::string& rail, const Entry& peer, const Subnet& own, bool alone) const {
    return peer.subnet.address.is_v4() == own.address.is_v4() && (alone || !is_alone(rail, peer.network));
  }

  // Tries peers at doubling distances, to get past those on the same leaf switch in a few steps.
  template <typename Predicate>
  static std::optional<IpAddress> following(const std::vector<Entry>& entries, size_t target,
                                            const Predicate& suits) {
    const auto next = std::upper_bound(entries.begin(), entries.end(), target,
                                       [](size_t own, const Entry& entry) { return own < entry.target; });
    const auto first = static_cast<size_t>(next - entries.begin());
    for (size_t distance = 1; distance <= entries.size(); distance *= 2) {
      const Entry& peer = entries[(first + distance - 1) % entries.size()];
      if (peer.target != target && suits(peer)) return peer.subnet.address;
    }
    return std::nullopt;
  }

  NameMap<std::vector<Entry>> by_rail_;
  std::map<std::pair<std::string, Subnet>, std::vector<Entry>> by_subnet_;
};

// The kernel answers for a host's own address with the loopback, which says nothing of the rail.
bool is_local(const Host& host, const IpAddress& address) {
  return any_of(host.network.interfaces.or_empty(), [&](const Interface& interface) {
    return has(transformed(interface.subnets(), &Subnet::address), address);
  });
}

std::optional<IpAddress> remote_neighbour(const Host& host, const Subnet& subnet) {
  std::optional<IpAddress> neighbour = neighbour_of(subnet);
  while (neighbour && is_local(host, *neighbour)) {
    if (++neighbour->bytes.back() == 0 || !subnet.contains(*neighbour)) return std::nullopt;
  }
  return neighbour;
}

std::vector<RouteQuery> route_queries(const Topology& topology, size_t target, const AddressBook& book) {
  const auto rails = filtered(topology.rails(), [](const Nic* nic) { return is_routed(*nic); });
  std::vector<RouteQuery> queries;
  for (size_t i = 0; i < rails.size(); ++i) {
    const Nic& nic = *rails[i];
    const Subnet own = nic.subnet.value_or(Subnet{});
    const auto ask = [&](const std::optional<IpAddress>& peer, const std::string& interface) {
      if (!peer || is_local(*topology.host, *peer)) return;
      add_unique(queries, RouteQuery{own.address.text(), peer->text(), interface});
    };
    std::optional<IpAddress> near = book.in_subnet(nic.rail, own, target);
    if (!near || is_local(*topology.host, *near)) near = remote_neighbour(*topology.host, own);
    for (const std::optional<IpAddress>& peer : {near, book.beyond_subnet(nic.rail, own, target)}) {
      ask(peer, nic.interface->name);
      ask(peer, "");
    }
    const Nic& next = *rails[(i + 1) % rails.size()];
    if (next.rail == nic.rail) continue;
    std::optional<IpAddress> across = book.on_rail(next.rail, own, book.is_alone(nic.rail, own), target);
    if (!across && next.subnet && next.subnet->address.is_v4() == own.address.is_v4()) {
      across = remote_neighbour(*topology.host, *next.subnet);
    }
    ask(across, nic.interface->name);
  }
  return queries;
}

}  // namespace

bool is_routed(const Nic& nic) {
  return nic.subnet && nic.interface != nullptr &&
         (nic.transport == Transport::roce || nic.transport == Transport::iwarp);
}

DetailQuery counter_query(const std::vector<const Nic*>& nics) {
  DetailQuery query;
  for (const Nic* nic : nics) {
    add_unique(query.ports, nic->ref());
    for (const Interface* interface : nic->physical_interfaces) add_unique(query.interfaces, interface->name);
  }
  return query;
}

std::vector<DetailQuery> detail_queries(const std::vector<Topology>& fleet) {
  const AddressBook book(fleet);
  std::vector<DetailQuery> queries(fleet.size());
  for (size_t i = 0; i < fleet.size(); ++i) {
    queries[i] = counter_query(fleet[i].rails());
    queries[i].routes = route_queries(fleet[i], i, book);
  }
  return queries;
}

std::vector<RailRoute> rail_routes(const Host& host, const Nic& nic) {
  std::vector<RailRoute> routes;
  if (!nic.subnet) return routes;
  const std::string source = nic.subnet->address.text();
  for (const RouteLookup& bound : host.details.routes) {
    if (bound.query.source != source || bound.query.interface.empty()) continue;
    const RouteQuery twin{source, bound.query.destination, ""};
    const RouteLookup* unbound =
        find_where(host.details.routes, [&](const RouteLookup& other) { return other.query == twin; });
    routes.push_back({&bound, unbound});
  }
  return routes;
}

}  // namespace railcheck::analysis
