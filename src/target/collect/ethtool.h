#pragma once

// The ethtool queries that need no privilege.

#include "base/fd.h"
#include "model/counters.h"

namespace railcheck::collect {

class Ethtool {
 public:
  Ethtool();

  // Driver, firmware, rings and pause; and speed and PCI address, if sysfs did not give them.
  void describe(Interface& interface) const;
  Fact<CounterValues> statistics(const std::string& interface) const;

 private:
  Result<> query(const std::string& interface, void* command) const;
  Fact<int> speed(const std::string& interface) const;
  Result<CounterValues> read_statistics(const std::string& interface) const;

  Fd socket_;
};

// rx3_packets, tx_queue_0_bytes and the like: thousands on a large host, and of no use to us.
bool is_queue_statistic(std::string_view name);

}  // namespace railcheck::collect
