#include "control/watch/watcher.h"

#include <array>
#include <set>

#include "analysis/counters/counters.h"
#include "analysis/topology/devices.h"
#include "base/text.h"
#include "control/fabric/builtin_tests.h"
#include "control/fabric/run_tests.h"
#include "control/inspect/conclude.h"

namespace railcheck::watch {
namespace {

constexpr double kQuietIntervals = 20;  // after which a link that flapped counts as mended

// These rules of `check` judge all that has happened since boot, so they would not clear after a repair.
// The counters' rates and the rails' history take their place.
bool judges_the_past(const Finding& finding) {
  return is_fault(finding.status) &&
         has(std::array{"counters.lifetime-errors", "counters.lifetime-retries", "counters.lifetime-pcie"},
             finding.check);
}

// The DaemonSet also runs on nodes without GPUs, which need no RDMA device, and its own container serves
// nothing.
bool is_moot_on_node(const Finding& finding, const Host& node) {
  return finding.check.starts_with("container.") ||
         (finding.check == "rdma.devices" && finding.status == Status::warn && node.pci.known() &&
          analysis::pci_gpus(node).empty());
}

// A link that is down or flaps also shows in its counters. One cause gives one finding, as grave as the
// worst that follows from it.
void fold_link_faults(std::vector<Finding>& findings) {
  NameMap<Finding*> causes;
  for (const std::string_view check :
       std::array<std::string_view, 3>{kWatchRailLost.id, "port.state", "port.flaps"}) {
    for (Finding& finding : findings) {
      if (finding.check == check && is_fault(finding.status))
        causes[finding.target + " " + finding.subject] = &finding;
    }
  }
  const auto cause_of = [&](const Finding& finding) {
    const bool follows =
        finding.check == analysis::kCountersLink.id || finding.check == analysis::kCountersReadable.id;
    return follows ? lookup(causes, finding.target + " " + finding.subject) : nullptr;
  };
  for (const Finding& finding : findings) {
    Finding* const* cause = cause_of(finding);
    if (cause != nullptr && finding.status == Status::fail && (*cause)->check == "port.flaps")
      (*cause)->status = Status::fail;
  }
  std::erase_if(findings, cause_of);
}

// Where the siblings, the peers or the policy show that an MTU is wrong, its history adds nothing.
void fold_mtu_faults(std::vector<Finding>& findings) {
  std::set<std::string> explained;
  for (const Finding& finding : findings) {
    if (is_fault(finding.status) &&
        (finding.check == "port.mtu" || finding.check == "fleet.mtu" || finding.check == "port.gid"))
      explained.insert(finding.target + " " + finding.subject);
  }
  std::erase_if(findings, [&](const Finding& finding) {
    return finding.check == kWatchMtu.id && explained.contains(finding.target + " " + finding.subject);
  });
}

// A pod that has finished, or that was evicted and replaced, can stay in the list for days.
void drop_ended_pods(std::vector<fleet::Candidate>& candidates) {
  std::erase_if(candidates, [](const fleet::Candidate& each) {
    return each.stage == fleet::PodStage::finished || each.replaced;
  });
}

}  // namespace

Watcher::Watcher(control::Targets targets, WatchOptions options)
    : targets_(std::move(targets)),
      policy_(targets_.inspection.policy()),
      options_(options),
      reader_(targets_.connections, policy_, options_.interval_seconds) {}

std::vector<Host> Watcher::read_hosts(std::vector<Finding>& findings) {
  const bool first = !std::exchange(started_, true);
  const Result<> listed = first ? Result<>() : targets_.connections.follow_pods();
  std::vector<fleet::Candidate>& candidates = targets_.connections.candidates;
  drop_ended_pods(candidates);
  if (!listed || candidates.empty()) {
    findings.push_back({.check = kWatchTargets,
                        .status = Status::unknown,
                        .summary = listed ? "no pod is left to watch"
                                          : "the pods could not be listed: " + listed.error().message,
                        .consequence = listed ? "" : "The pods of the last list are still watched."});
  }
  std::vector<Host> hosts = first ? reader_.adopt(targets_.inspection.hosts()) : reader_.read();
  // As the checks know the DaemonSet's pod when it is reached through kubectl: it has no workload of its own.
  for (Host& host : hosts) {
    if (!options_.in_daemonset) break;
    host.target.container = "railcheck";
    host.target.host_network = true;
  }
  return hosts;
}

void Watcher::add_history(Interval& interval, double now) {
  std::vector<Finding>& findings = interval.report.findings;
  std::erase_if(findings, [](const Finding& finding) {
    return judges_the_past(finding) || finding.check == "port.flaps";
  });
  NameMap<RailHistory> histories;
  const control::Inspection& inspection = targets_.inspection;
  for (size_t i = 0; i < inspection.hosts().size(); ++i) {
    const Host& host = inspection.hosts()[i];
    const std::string& name = host.target.name;
    histories_.try_emplace(name, kQuietIntervals * options_.interval_seconds);
    RailHistory& history = histories.insert(histories_.extract(name)).position->second;
    if (!is_whole(host)) continue;
    append(findings, history.update(inspection.topologies()[i], now));
    std::vector<render::RailSeries> rails = rates_.series(inspection.topologies()[i]);
    history.complete(rails, name);
    append(interval.rails, std::move(rails));
  }
  histories_ = std::move(histories);
  fold_link_faults(findings);
  fold_mtu_faults(findings);
}

Report Watcher::probe(std::vector<Host> hosts) const {
  std::erase_if(hosts, [](const Host& host) { return !is_whole(host); });
  const control::Inspection inspection(std::move(hosts), policy_);
  const std::vector<const analysis::Topology*> reached = inspection.reached();
  const fabric::TestOptions options{.tests = {"ping"}};
  Report report;
  fabric::run_tests(
      {*targets_.connections.fleet, reached, policy_, options, [](std::string_view /*line*/) {}},
      *fabric::find_tests(options.tests), report);
  if (reached.empty()) report.unverified.emplace_back("no target answered");
  if (!report.unverified.empty()) {
    report.findings.push_back({.check = kWatchProbe,
                               .status = Status::unknown,
                               .summary = "the probe is incomplete: " + join(report.unverified, "; ")});
  }
  // They would keep the devices open, and their memory in a serving pod, until the next probe.
  if (reached.size() <= targets_.connections.fleet->capacity()) {
    for (const analysis::Topology* topology : reached)
      fabric::stop_ping_workers(*targets_.connections.fleet, *topology);
  }
  return report;
}

void Watcher::add_probe(Report& report, bool is_last) {
  const auto collect = [&](bool wait) {
    if (std::optional<Report> ended = probing_.take(wait)) probed_.note_end(*std::move(ended));
  };
  probed_.note_interval(report.findings);
  collect(false);
  if (!probing_.busy() && next_probe_.passed()) {
    // Less a little, so that a probe at every interval is not missed by a moment.
    next_probe_ = Deadline::after(*options_.probe_seconds - (options_.interval_seconds / 2));
    probed_.note_start();
    probing_.start([this, hosts = targets_.inspection.hosts()] { return probe(hosts); });
  }
  if (is_last || is_crowded(targets_.connections)) collect(true);
  probed_.add_to(report);
}

Result<Interval> Watcher::next(bool is_last) {
  std::vector<Finding> own;
  targets_.inspection = control::Inspection(read_hosts(own), policy_);
  const double now = monotonic_seconds();
  Interval interval{.report = targets_.inspection.checked_report("watch")};
  Report& report = interval.report;
  if (options_.in_daemonset) {
    std::erase_if(report.findings,
                  [&](const Finding& each) { return is_moot_on_node(each, targets_.inspection.hosts()[0]); });
  }
  append(report.unverified, transformed(own, &Finding::summary));
  append(report.findings, std::move(own));
  rates_.judge(targets_.connections, targets_.inspection, report);
  add_history(interval, now);
  if (options_.probe_seconds) add_probe(report, is_last);
  TRY(control::conclude_report(report, targets_, {}));
  interval.events = tracker_.update(report, now);
  conclude(report, false);
  return interval;
}

}  // namespace railcheck::watch
