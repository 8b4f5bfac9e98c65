#include "control/inspect/inspection.h"

#include "analysis/topology/essentials.h"
#include "base/clock.h"
#include "base/parallel.h"
#include "base/progress.h"
#include "base/text.h"
#include "base/version.h"

namespace railcheck::control {
namespace {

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

void add_pod_labels(TargetOutline& outline, const Target& pod) {
  if (!pod.kube_namespace.empty()) outline.kube_namespace = pod.kube_namespace;
  if (!pod.model.empty()) outline.model = pod.model;
  if (!pod.role.empty()) outline.role = pod.role;
}

}  // namespace

Inspection::Inspection(std::vector<Host> hosts, Policy policy, Strings notes)
    : hosts_(std::move(hosts)), policy_(std::move(policy)), notes_(std::move(notes)) {
  analysis::add_node_facts(hosts_);
  topologies_ = analysis::survey(hosts_, policy_);
}

Inspection::~Inspection() {
  if (!left_to_exit_ || topologies_.empty()) return;
  leave_to_exit(std::move(hosts_));
  leave_to_exit(std::move(topologies_));
}

std::vector<const analysis::Topology*> Inspection::reached() const {
  return pointers_where(topologies_,
                        [](const analysis::Topology& topology) { return !topology.host->unreachable; });
}

Report Inspection::new_report(std::string_view command) const {
  Report report{.command = std::string(command),
                .version = std::string(version()),
                .taken_at = utc_timestamp(unix_seconds()),
                .notes = notes_,
                .unverified = unreached()};
  report.targets = transformed_in_parallel(topologies_, [](const analysis::Topology& topology) {
    const Target& target = topology.host->target;
    TargetOutline outline = topology.host->unreachable
                                ? TargetOutline{target.name, target.kind, target.node, false}
                                : analysis::outline(topology);
    add_pod_labels(outline, target);
    return outline;
  });
  for (const Host& host : hosts_) {
    if (const std::optional<std::string> why = why_unverified(host)) {
      report.findings.push_back({.check = kTargetReach,
                                 .status = Status::unknown,
                                 .target = host.target.name,
                                 .summary = *why,
                                 .reproduce = host.unreachable ? "true" : ""});
    }
  }
  return report;
}

Strings unreached(const std::vector<Host>& hosts) {
  Strings reasons;
  for (const Host& host : hosts) {
    if (const std::optional<std::string> why = why_unverified(host))
      reasons.push_back(host.target.name + ": " + *why);
  }
  return reasons;
}

Strings Inspection::unreached() const { return control::unreached(hosts_); }

Report Inspection::checked_report(std::string_view command, Passes passes) const {
  const Progress progress("Judging the targets");
  Report report = new_report(command);
  append(report.findings, analysis::checks::run_checks_keeping(passes, topologies_, policy_));
  append(report.unverified, analysis::unseen_essentials(topologies_));
  return report;
}

}  // namespace railcheck::control
