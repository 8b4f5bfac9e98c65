#include "cli/session.h"

#include <set>

#include "analysis/topology/node_facts.h"
#include "base/parallel.h"
#include "base/quote.h"
#include "base/text.h"
#include "base/version.h"
#include "cli/output.h"
#include "control/fleet/discovery.h"
#include "control/fleet/hosts.h"
#include "control/fleet/live_fleet.h"
#include "control/fleet/remote_command.h"
#include "control/inspect/inspect.h"
#include "model/env_file.h"
#include "model/snapshot.h"
#include "model/variables.h"
#include "target/agent/agent.h"

namespace railcheck::cli {
namespace {

Result<WorkloadChoice> chosen_workload(const Options& options) {
  WorkloadChoice workload = options.workload;
  if (!options.env_file.empty()) workload.environment = TRY(read_env_file(options.env_file));
  return workload;
}

Result<> check_combination(const Options& options) {
  const fleet::Selection& selection = options.selection;
  if (!selection.names_pods() && !selection.container.empty())
    return fail("--container needs pods: -n, -l or --pod");
  if (!selection.names_pods() && !selection.debug_image.empty()) {
    return fail("--debug-image needs pods: -n, -l or --pod");
  }
  if (options.workload.pid && !options.snapshots.empty()) {
    return fail("--pid cannot be used with --from: a snapshot holds one process");
  }
  if (options.explain_verify && (!options.snapshots.empty() || !selection.roots.empty())) {
    return fail("--explain-verify needs live targets, not --from or --root");
  }
  return {};
}

// Findings go by a target's name, so two of one name become "a" and "a#2".
void make_unique_name(Target& target, std::set<std::string>& taken) {
  const std::string given = target.name;
  for (int copy = 2; !taken.insert(target.name).second; ++copy)
    target.name = fmt::format("{}#{}", given, copy);
}

bool nothing_seen(const Host& host) {
  return host.rdma.hidden() && host.pci.hidden() && host.network.interfaces.hidden() && !host.nvml.known() &&
         host.nvidia_gpus.hidden() && host.kfd_gpus.hidden() && host.workload.variables.hidden();
}

std::optional<std::string> why_unverified(const Host& host) {
  if (host.unreachable) return "not reached: " + *host.unreachable;
  if (!host.cut_short.empty()) return "inspected only in part: " + join(host.cut_short, "; ");
  if (nothing_seen(host))
    return "nothing could be seen: it has no sys/class, sys/bus/pci or proc/self to read";
  return std::nullopt;
}

}  // namespace

Result<std::unique_ptr<Session>> Session::open(const Options& options) {
  TRY(check_combination(options));
  if (!options.on_verdict) TRY(check_destinations(options));
  auto session = std::make_unique<Session>();
  session->policy_ = TRY(options.load_policy());
  const WorkloadChoice workload = TRY(chosen_workload(options));
  TRY(session->load_snapshots(options, workload));
  TRY(session->inspect_targets(options, workload));
  analysis::add_node_facts(session->hosts_);
  session->topologies_ = analysis::survey(session->hosts_, session->policy_);
  return session;
}

Result<> Session::load_snapshots(const Options& options, const WorkloadChoice& workload) {
  for (const std::string& path : options.snapshots) {
    Snapshot snapshot = TRY(read_snapshot(path));
    if (!snapshot.note.empty()) add_unique(notes_, snapshot.note);
    append(hosts_, std::move(snapshot.targets));
    all_live_ = false;
  }
  if (!workload.environment) return {};
  for (Host& host : hosts_) {
    host.workload.origin = WorkloadOrigin::env_file;
    host.workload.variables = fabric_variables(*workload.environment);
  }
  return {};
}

Result<> Session::inspect_targets(const Options& options, const WorkloadChoice& workload) {
  const fleet::Trace trace = [verbose = options.verbose](const Strings& argv) {
    if (verbose) tell("+ " + shell_join(argv));
  };
  selection_ = options.selection;
  selection_.group_label = policy_.group_label;
  std::vector<fleet::Candidate> candidates = TRY(fleet::discover(selection_, trace));
  std::optional<Process> local_agent;
  if (options.names_targets()) {
    use_light_threads();  // not for a forked agent, whose libraries expect the usual stacks
  } else {
    candidates.push_back({.target = fleet::local_target()});
    // There is no other thread yet, so the binary need not be loaded a second time.
    local_agent.emplace(TRY(Process::fork([] { return agent::run_agent({}); })));
  }

  std::set<std::string> names;
  for (Host& host : hosts_) make_unique_name(host.target, names);
  for (fleet::Candidate& candidate : candidates) {
    make_unique_name(candidate.target, names);
    all_live_ = all_live_ && candidate.target.kind != TargetKind::root;
  }
  fleet_ = fleet::make_live_fleet(selection_, workload, candidates, trace, std::move(local_agent));
  append(hosts_, control::inspect(*fleet_, candidates, policy_, selection_.timeout_seconds));

  // Among many targets, one without the process is reported and the others go on.
  const bool one_local = hosts_.size() == 1 && !selection_.names_remote_targets();
  if (const std::string why = one_local ? hosts_[0].unreachable.value_or("") : "";
      workload.pid && contains(why, "there is no process"))
    return fail("--pid: {}", why);
  return {};
}

Result<fleet::Fleet*> Session::live_fleet(std::string_view what) const {
  if (!all_live_) return fail("{} needs live targets, not --from or --root", what);
  return fleet_.get();
}

Report Session::new_report(std::string_view command) const {
  Report report{.command = std::string(command),
                .version = std::string(version()),
                .taken_at = utc_timestamp(unix_seconds()),
                .notes = notes_,
                .unverified = unreached()};
  for (size_t i = 0; i < hosts_.size(); ++i) {
    const Target& target = hosts_[i].target;
    TargetOutline& outline = report.targets.emplace_back();
    if (!hosts_[i].unreachable) outline = analysis::outline(topologies_[i]);
    outline.name = target.name;
    outline.kind = target.kind;
    outline.node = target.node;
    outline.reached = !hosts_[i].unreachable;
    if (const std::optional<std::string> why = why_unverified(hosts_[i])) {
      report.findings.push_back({.check = std::string(kReachCheck),
                                 .status = Status::unknown,
                                 .target = target.name,
                                 .summary = *why,
                                 .reproduce = hosts_[i].unreachable ? "true" : ""});
    }
  }
  return report;
}

Strings Session::unreached() const {
  Strings reasons;
  for (const Host& host : hosts_) {
    if (const std::optional<std::string> why = why_unverified(host))
      reasons.push_back(host.target.name + ": " + *why);
  }
  return reasons;
}

std::string Session::remote_command(const Target& target, std::string_view line) const {
  return fleet::typed_command(selection_, target, line);
}

}  // namespace railcheck::cli
