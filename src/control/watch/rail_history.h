#pragma once

// What one look at a target cannot tell: which rails it had before, and when their links went down.

#include "analysis/topology/topology.h"
#include "model/finding_id.h"
#include "render/prometheus.h"

namespace railcheck::watch {

inline constexpr FindingId kWatchRailLost{
    "watch.rail-lost", "Every rail that was active is still there",
    "A single check cannot miss a device that has gone, or tell a dead rail from a spare port."};

inline constexpr FindingId kWatchMtu{
    "watch.mtu", "No rail has a smaller RDMA MTU than it had before",
    "A change to all of a machine's rails leaves no sibling to compare with."};

inline bool is_rail_down(const Finding& finding) {
  return finding.check == kWatchRailLost.id || (finding.check == "port.state" && is_fault(finding.status));
}

class RailHistory {
 public:
  // A link stops flapping when it has stayed up for `quiet_seconds`, and for several times its usual time
  // between two drops.
  explicit RailHistory(double quiet_seconds) : quiet_seconds_(quiet_seconds) {}

  // Takes a complete look at the target, and the monotonic time. Gives port.flaps and the findings above.
  std::vector<Finding> update(const analysis::Topology& topology, double now);
  // Adds each rail's position and its link drops since the first look, and a series for each rail that the
  // latest look found lost.
  void complete(std::vector<render::RailSeries>& rails, const std::string& target) const;

 private:
  // One of the places where a link's drops show. They are read at different moments, so they are never added.
  struct DropSource {
    uint64_t count = 0;
    uint64_t drops = 0;
    std::vector<double> times;  // of the latest few, oldest first
    double read_at = 0;
    double lag = 0;  // by how much a drop may precede its time, which is that of the next reading
  };

  struct Rail {
    std::string position;  // "rail 0", as at the first look: the numbers shift when a rail vanishes
    std::string pci;
    std::string interface;
    bool virtual_function = false;
    bool was_active = false;  // at any time
    bool lost = false;
    int mtu = 0;  // the largest that it has had
    uint64_t drops = 0;
    NameMap<DropSource> sources;
  };

  static void count_drops(Rail& rail, const Host& host, const analysis::Nic& nic, double now);
  std::optional<Finding> judge_flaps(const Rail& rail, const Host& host, const analysis::Nic& nic,
                                     double now) const;
  static std::optional<Finding> judge_mtu(Rail& rail, const Host& host, const analysis::Nic& nic);
  static std::optional<Finding> judge_loss(const std::string& name, const Rail& rail,
                                           const analysis::Topology& topology);

  double quiet_seconds_;
  std::string boot_;
  std::string place_;  // a pod of the same name on another node, or with another address, is another pod
  NameMap<Rail> rails_;
};

}  // namespace railcheck::watch
