#pragma once

// What each RDMA port is tied to and can carry, before it has a role.

#include <vector>

#include "analysis/topology/topology.h"

namespace railcheck::analysis {

// In PCI order.
std::vector<Nic> describe_nics(const Host& host);

// The RDMA MTU that RoCE derives from an interface's.
int roce_mtu(int interface_mtu);

// "0000:1a:00.0/1": the physical function and port. Empty where PCI was not seen.
std::string physical_port(const Nic& nic);

// "RoCE v2", "InfiniBand", "EFA".
std::string fabric_name(const Nic& nic);

}  // namespace railcheck::analysis
