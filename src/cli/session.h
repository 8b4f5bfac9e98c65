#pragma once

#include <memory>
#include <vector>

#include "analysis/topology/topology.h"
#include "cli/options.h"
#include "control/fleet/agent.h"

namespace railcheck::cli {

// The targets of one command, inspected, with their streams still open.
class Session {
 public:
  // A target that cannot be reached is a Host that says so; an error is the user's to mend.
  static Result<std::unique_ptr<Session>> open(const Options& options);

  Session() = default;
  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;
  ~Session() = default;

  const std::vector<Host>& hosts() const { return hosts_; }
  const std::vector<analysis::Topology>& topologies() const { return topologies_; }
  const Policy& policy() const { return policy_; }
  const Strings& notes() const { return notes_; }

  // Fails, naming `what` needs them, unless the targets are live rather than snapshots or trees.
  Result<fleet::Fleet*> live_fleet(std::string_view what) const;

  // A report with the targets' outlines, and a finding for each that was not reached.
  Report new_report(std::string_view command) const;

  // Why the command cannot exit 0, such as "gpu-17 was not reached: ...".
  Strings unreached() const;

  // The command line that runs `line` on a target from here, through kubectl, ssh or srun.
  std::string remote_command(const Target& target, std::string_view line) const;

 private:
  Result<> load_snapshots(const Options& options, const WorkloadChoice& workload);
  Result<> inspect_targets(const Options& options, const WorkloadChoice& workload);

  Policy policy_;
  Strings notes_;
  std::vector<Host> hosts_;
  std::vector<analysis::Topology> topologies_;
  fleet::Selection selection_;
  std::unique_ptr<fleet::Fleet> fleet_;
  bool all_live_ = true;
};

}  // namespace railcheck::cli
