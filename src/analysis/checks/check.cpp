#include "analysis/checks/check.h"

#include <set>
#include <span>

#include "analysis/checks/areas.h"
#include "base/parallel.h"
#include "base/text.h"

namespace railcheck::analysis::checks {
namespace {

std::vector<Check> join_areas() {
  std::vector<Check> checks;
  for (const auto area :
       {device_checks,     port_checks,     link_checks,       switch_checks,     uplink_checks,
        address_checks,    bond_checks,     pcie_link_checks,  platform_checks,   data_direct_checks,
        gpu_checks,        gpu_rail_checks, gpu_fabric_checks, gpu_health_checks, kernel_log_checks,
        pcie_error_checks, qos_checks,      egress_checks,     arp_checks,        counter_checks,
        fleet_checks,      profile_checks,  transport_checks,  packet_checks,     ucx_checks,
        rendezvous_checks, setting_checks,  container_checks,  server_checks})
    append(checks, area());
  return checks;
}

void keep(Findings& all, Findings found, const Check& check, const std::string& target) {
  for (Finding& finding : found) {
    finding.check = check.finding.id;
    if (finding.target.empty()) finding.target = target;
    all.push_back(std::move(finding));
  }
}

// A faulty NIC is worth knowing of, but does not stop a workload that NVLink carries.
Findings as_felt_by_workload(Findings found, const CheckContext& context) {
  for (Finding& finding : found) {
    const auto is_subject = [&](const Nic& nic) { return nic.name == finding.subject; };
    if (finding.status == Status::fail && any_of(context.topology.nics, is_subject) &&
        context.prediction.avoids_rdma())
      finding.status = Status::warn;
  }
  return found;
}

void drop_repeated_passes(Findings& found) {
  bool seen = false;
  std::erase_if(
      found, [&](const Finding& each) { return each.status == Status::pass && std::exchange(seen, true); });
}

using Topologies = std::vector<const Topology*>;

// Each check's findings, in the order of the targets.
std::vector<Findings> findings_by_check(const Topologies& fleet, const Policy& policy, Passes passes) {
  std::vector<Prediction> predictions =
      transformed_in_parallel(fleet, [&](const Topology* each) { return predict(*each, policy); });
  std::vector<CheckContext> contexts;
  contexts.reserve(fleet.size());
  for (size_t i = 0; i < fleet.size(); ++i)
    contexts.push_back({*fleet[i]->host, *fleet[i], predictions[i], policy});

  const std::vector<Check>& checks = all_checks();
  std::vector<Findings> found(checks.size());
  // The passes of a check that the policy switches off are each reported as skipped.
  const auto keeps_all = [&](size_t i) {
    return passes == Passes::of_each_target || policy.severity.contains(checks[i].finding.id);
  };
  parallel_for(checks.size(), computing_threads(), [&](size_t i) {
    if (checks[i].on_fleet != nullptr) keep(found[i], checks[i].on_fleet(contexts), checks[i], "");
  });
  // Every check takes its turn on a target while its facts are in the processor's cache. The memory of its
  // prediction then serves the next findings.
  constexpr size_t kTargetsAtOnce = 128;
  for (size_t first = 0; first < fleet.size(); first += kTargetsAtOnce) {
    std::vector<std::vector<Findings>> by_target(std::min(kTargetsAtOnce, fleet.size() - first));
    parallel_for(by_target.size(), computing_threads(), [&](size_t target) {
      const CheckContext& context = contexts[first + target];
      by_target[target].resize(checks.size());
      for (size_t i = 0; i < checks.size(); ++i) {
        if (checks[i].on_fleet != nullptr) continue;
        keep(by_target[target][i], as_felt_by_workload(checks[i].on_target(context), context), checks[i],
             context.host.target.name);
      }
      context.shared.clear();
      std::exchange(predictions[first + target], {});
    });
    parallel_for(checks.size(), computing_threads(), [&](size_t i) {
      for (std::vector<Findings>& each : by_target) {
        if (!each[i].empty() && keeps_all(i)) found[i].reserve(fleet.size());
        append(found[i], std::exchange(each[i], {}));
      }
      if (!keeps_all(i)) drop_repeated_passes(found[i]);
    });
  }
  return found;
}

bool is_device(const Topology& topology, const std::string& subject) {
  const auto named = [&](const auto& device) { return device.name == subject; };
  return any_of(topology.nics, named) || any_of(topology.gpus, named);
}

// One cause gives one finding, as grave as the worst that follows from it.
Findings without_consequences(Findings findings, const Topologies& fleet) {
  NameMap<const Topology*> topologies;
  for (const Topology* topology : fleet) topologies[topology->host->target.name] = topology;
  NameMap<std::vector<Finding*>> faults;  // by check and target
  for (Finding& finding : findings) {
    if (is_fault(finding.status)) faults[finding.check + " " + finding.target].push_back(&finding);
  }
  std::set<const Finding*> dropped;
  for (const Finding& finding : findings) {
    const auto* topology = is_fault(finding.status) ? lookup(topologies, finding.target) : nullptr;
    if (topology == nullptr) continue;
    for (const std::string& check : split_list(find_check(finding.check)->yields_to)) {
      for (Finding* cause : faults[check + " " + finding.target]) {
        const bool two_devices =
            is_device(**topology, finding.subject) && is_device(**topology, cause->subject);
        if (two_devices && cause->subject != finding.subject) continue;
        if (finding.status == Status::fail) cause->status = Status::fail;
        if (cause->remedy.empty() && cause->fix == finding.fix) cause->remedy = finding.remedy;
        dropped.insert(&finding);
      }
    }
  }
  std::erase_if(findings, [&](const Finding& finding) { return dropped.contains(&finding); });
  return findings;
}

}  // namespace

const std::vector<Check>& all_checks() {
  static const std::vector<Check> kChecks = join_areas();
  return kChecks;
}

const Check* find_check(std::string_view id) {
  return find_where(all_checks(), [&](const Check& check) { return check.finding.id == id; });
}

Findings run_checks(const std::vector<Topology>& fleet, const Policy& policy) {
  return run_checks_keeping(Passes::of_each_target, fleet, policy);
}

Findings run_checks_keeping(Passes passes, const std::vector<Topology>& fleet, const Policy& policy) {
  const auto reached = pointers_where(
      fleet, [](const Topology& each) { return each.host != nullptr && !each.host->unreachable; });
  std::vector<Findings> by_check = findings_by_check(reached, policy, passes);
  Findings all;
  size_t count = 0;
  for (const Findings& found : by_check) count += found.size();
  all.reserve(count);
  for (Findings& found : by_check) append(all, std::exchange(found, {}));
  return without_consequences(std::move(all), reached);
}

}  // namespace railcheck::analysis::checks
