#pragma once

// What moved between two samples of a NIC's counters, and what that means.

#include <string>
#include <vector>

#include "analysis/topology/topology.h"
#include "hardware/counters.h"

namespace railcheck::analysis {

struct Movement {
  std::string device;  // the RDMA port, or one of its interfaces
  CounterInfo info;
  uint64_t delta = 0;  // in info.unit
};

struct NicActivity {
  const Nic* nic = nullptr;
  double seconds = 0;
  std::vector<Movement> moved;
  bool readable = false;  // the RDMA port's own counters, that is
  std::string why_unreadable;
  uint64_t unanswered = 0;  // resends in intervals in which not one packet arrived
  Strings saturated;
  Strings reset;
  uint32_t pfc_mask = 0;  // priorities that have pause counters: mlx5 lists them only where PFC is on

  // Events that several counters saw are counted once.
  uint64_t total(Signal signal) const;
  // Adds the interval that followed.
  void extend(const NicActivity& later);
};

// All that compare_counters() reads for these NICs.
DetailQuery counter_query(const std::vector<const Nic*>& nics);

NicActivity compare_counters(const Nic& nic, const Details& before, const Details& after);

std::vector<CounterChange> counter_changes(const std::string& target, const NicActivity& activity,
                                           bool trouble_only);

// For the NICs of one target.
std::vector<Finding> judge_counters(const std::string& target, const std::vector<NicActivity>& nics,
                                    const Policy& policy);

}  // namespace railcheck::analysis
