#pragma once

// RDMA netlink: it answers in a pod whose sysfs hides the same facts.

#include "model/counters.h"
#include "target/collect/netlink.h"

namespace railcheck::collect {

class Nldev {
 public:
  Nldev();

  Fact<bool> shared_mode();
  Fact<std::string> netdev(const PortRef& port);
  Fact<CounterValues> counters(const PortRef& port);

 private:
  Result<std::string> ask_port(int command, const PortRef& port);

  Netlink netlink_;
  std::optional<NameMap<uint32_t>> indices_;
};

}  // namespace railcheck::collect
