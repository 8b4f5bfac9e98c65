#pragma once

#include <cstdint>
#include <vector>

#include "model/network.h"
#include "model/rdma.h"

namespace railcheck {

using CounterValues = NameMap<uint64_t>;  // raw, in each counter's own unit

struct PortCounters {
  PortRef port;
  Fact<CounterValues> standard;  // counters/
  Fact<CounterValues> hardware;  // hw_counters/, or the same through RDMA netlink; without `lifespan`
  RAILCHECK_FIELDS(port, standard, hardware)
};

struct InterfaceCounters {
  std::string interface;
  Fact<CounterValues> values;  // ethtool statistics, less the per-queue ones
  RAILCHECK_FIELDS(interface | kPlain, values)
};

// The second step of collection, once roles are known: nothing else is polled.
struct DetailQuery {
  std::vector<PortRef> ports;
  Strings interfaces;
  std::vector<RouteQuery> routes;
  RAILCHECK_FIELDS(ports, interfaces, routes)
};

struct Details {
  double monotonic_seconds = 0;  // on the target, for rates between two samples
  std::vector<PortCounters> ports;
  std::vector<InterfaceCounters> interfaces;
  std::vector<RouteLookup> routes;
  RAILCHECK_FIELDS(monotonic_seconds | kVolatile, ports, interfaces, routes | kVolatile)
};

}  // namespace railcheck
