#pragma once

#include <cstdint>
#include <vector>

#include "model/counter_values.h"
#include "model/network.h"
#include "model/rdma.h"

namespace railcheck {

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

// The kernel's own count for an interface. It takes in TCP, and RDMA only where a CPU does the NIC's work.
struct InterfaceBytes {
  std::string interface;
  uint64_t sent = 0;
  uint64_t received = 0;
  RAILCHECK_FIELDS(interface | kPlain, sent, received)
};

// The second step of collection, once roles are known: nothing else is polled.
struct DetailQuery {
  std::vector<PortRef> ports;
  Strings interfaces;
  std::vector<RouteQuery> routes;
  Strings bytes_of;  // interfaces
  RAILCHECK_FIELDS(ports, interfaces, routes, bytes_of)
};

struct Details {
  double monotonic_seconds = 0;  // on the target, for rates between two samples
  std::vector<PortCounters> ports;
  std::vector<InterfaceCounters> interfaces;
  std::vector<RouteLookup> routes;
  std::vector<InterfaceBytes> bytes;  // of those interfaces that could be read
  RAILCHECK_FIELDS(monotonic_seconds | kVolatile, ports, interfaces, routes | kVolatile, bytes | kVolatile)
};

}  // namespace railcheck
