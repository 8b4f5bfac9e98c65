#pragma once

// Links, addresses, routes, rules and DCB of this network namespace. None of it needs privilege.

#include "model/network.h"
#include "target/collect/netlink.h"

namespace railcheck::collect {

// With their addresses; what sysfs and ethtool know is left unseen.
Fact<std::vector<Interface>> dump_interfaces();
Fact<std::vector<Route>> dump_routes(const std::vector<Interface>& interfaces);
Fact<std::vector<RouteRule>> dump_rules();
std::vector<RouteLookup> look_up_routes(const std::vector<RouteQuery>& queries);

Fact<Dcb> ask_dcb(const std::string& interface);
Fact<Dcb> parse_dcb(std::string_view reply);
// The kernel forgets a port's DSCP map when the interface changes namespace, while the NIC keeps using it.
Fact<Dcb> after_namespace_move(Fact<Dcb> dcb);

}  // namespace railcheck::collect
