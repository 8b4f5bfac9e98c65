#pragma once

#include <vector>
#include "analysis/checks/check.h"
#include "analysis/topology/topology.h"
#include "model/report.h"

namespace railcheck::control {

using analysis::checks::Passes;

// A line for each host that was not reached, or not inspected in full.
Strings unreached(const std::vector<Host>& hosts);

// What the targets looked like at one moment. It never changes, and needs no connection.
class Inspection {
 public:
  Inspection(std::vector<Host> hosts, Policy policy, Strings notes = {});
  // The topologies point into the hosts, so it can be moved but not copied.
  Inspection(Inspection&&) = default;
  Inspection& operator=(Inspection&&) = default;
  ~Inspection();

  // For the one that lasts as long as its command.
  void leave_memory_to_exit() { left_to_exit_ = true; }

  const std::vector<Host>& hosts() const { return hosts_; }
  std::vector<Host> take_hosts() && { return std::move(hosts_); }
  const std::vector<analysis::Topology>& topologies() const { return topologies_; }
  std::vector<const analysis::Topology*> reached() const;
  const Policy& policy() const { return policy_; }
  const Strings& notes() const { return notes_; }

  // Why a command cannot exit 0, such as "gpu-17: not reached: ...".
  Strings unreached() const;

  // A report with the targets' outlines, and a finding for each target that was not reached.
  Report new_report(std::string_view command) const;
  // The same, with the findings of every check.
  Report checked_report(std::string_view command, Passes passes = Passes::of_each_target) const;

 private:
  std::vector<Host> hosts_;
  Policy policy_;
  Strings notes_;
  std::vector<analysis::Topology> topologies_;
  bool left_to_exit_ = false;
};

}  // namespace railcheck::control
