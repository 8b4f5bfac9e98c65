#pragma once

#include "model/network.h"
#include "model/rdma.h"
#include "target/collect/path.h"
#include "target/collect/pci.h"

namespace railcheck::collect {

// Where a tree's /proc does not say which interface has an address, the RDMA devices' GIDs do.
Network read_network(const TargetPath& root, const std::vector<RdmaDevice>& rdma, PciBus& bus);
Fact<Strings> read_hostname_addresses(const TargetPath& root, const Fact<std::string>& hostname);

// From /proc/net, in place of netlink.
Fact<std::vector<Route>> read_proc_routes(const TargetPath& root);
void read_proc_addresses(const TargetPath& root, const std::vector<Route>& routes,
                         const std::vector<RdmaDevice>& rdma, std::vector<Interface>& interfaces);

}  // namespace railcheck::collect
