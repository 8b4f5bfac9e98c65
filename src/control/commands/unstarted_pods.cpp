#include "control/commands/unstarted_pods.h"

#include "analysis/explain/unstarted_pods.h"
#include "base/clock.h"
#include "base/parallel.h"
#include "control/commands/explain_inputs.h"

namespace railcheck::commands {
namespace {

constexpr int64_t kRecentCrashSeconds = 600;  // after this long the kubelet forgets a back-off too
constexpr int64_t kDeletionSeconds = 120;     // an older crash is not why a pod is being deleted

std::string start_of_recent() { return utc_timestamp(unix_seconds() - kRecentCrashSeconds); }

// The run to explain, or null. A pod in a crash loop runs for part of the time, and a model that takes
// minutes to load runs for most of it.
const fleet::ContainerRun* crashed_run(const fleet::Candidate& pod) {
  const fleet::ContainerRun* last = nullptr;
  for (const fleet::ContainerRun& run : pod.runs) {
    if (!run.ending.empty()) last = &run;
  }
  if (last == nullptr) return nullptr;
  if (pod.stage == fleet::PodStage::finished) {
    // A LeaderWorkerSet deletes a pod because it has restarted. The deletion itself ends only the later run.
    const fleet::ContainerRun& first = pod.runs.front();
    const bool caused_it = !pod.target.job.empty() && first.previous && !first.ending.empty();
    return caused_it && first.ended_at > utc_timestamp(unix_seconds() - kDeletionSeconds) ? &first : nullptr;
  }
  return pod.stage != fleet::PodStage::ready || last->ended_at > start_of_recent() ? last : nullptr;
}

// For each group of a LeaderWorkerSet that is young or not ready, and in which no pod shows the cause itself.
std::vector<Finding> recreated_groups(const std::vector<fleet::Candidate>& pods,
                                      const std::vector<std::vector<Finding>>& by_pod,
                                      analysis::Cluster& cluster) {
  const std::string recent = start_of_recent();
  std::vector<Finding> found;
  const auto group_of = [](const fleet::Candidate& pod) {
    return pod.target.kube_namespace + "/" + pod.target.job;
  };
  for (const auto& [name, group] : group_by(pods, group_of)) {
    bool ready = true;
    bool young = false;
    bool explained = false;
    for (const fleet::Candidate* pod : group) {
      ready = ready && pod->stage == fleet::PodStage::ready;
      young = young || pod->created_at > recent;
      explained = explained || any_of(by_pod[pod - pods.data()],
                                      [](const Finding& each) { return each.status == Status::fail; });
    }
    const Target& first = group.front()->target;
    if (first.job.empty() || explained || (ready && !young)) continue;
    append(found, analysis::explain_recreated_group(first, cluster, ready ? recent : ""));
  }
  return found;
}

std::vector<Finding> diagnose_crash(const fleet::Kubectl& kubectl, const fleet::Candidate& pod,
                                    const fleet::ContainerRun& run, const analysis::Background& background) {
  RunLog log = read_run_log(kubectl, pod.target, run);
  log.input.name = pod.target.name;
  std::vector<Finding> found = analysis::explain_crashed_pod(
      {run.container, run.ending, run.message, run.restarts, log.last_line}, log.input, background);
  if (log.lost) {
    found.push_back(analysis::cluster_gap(analysis::kPodStart, "the pod's last log", *log.lost));
    found.back().target = pod.target.name;
  }
  return found;
}

// A pod that runs again may have recovered, and one that its controller has replaced is only a record.
void soften(std::vector<Finding>& findings, const fleet::Candidate& pod) {
  if (!pod.replaced && pod.unreachable) return;
  for (Finding& finding : findings) {
    if (!is_fault(finding.status)) continue;
    finding.status = Status::warn;
    finding.consequence.insert(0, pod.replaced ? "Its ReplicaSet has replaced it. "
                                  : pod.stage == fleet::PodStage::ready
                                      ? "It runs again. "
                                      : "It runs again, but is not ready. ");
  }
}

}  // namespace

std::vector<Finding> diagnose_pods(const control::Targets& targets) {
  const fleet::Connections& connections = targets.connections;
  const std::vector<fleet::Candidate>& pods = connections.candidates;
  const fleet::Kubectl kubectl(connections.selection, connections.trace);
  const auto background_of = [&](const fleet::Candidate& pod) {
    return analysis::Background{.source = pod.target.name, .policy = targets.inspection.policy()};
  };

  std::vector<std::vector<Finding>> by_pod(pods.size());
  std::vector<std::pair<size_t, const fleet::ContainerRun*>> crashes;
  analysis::Cluster cluster(
      [&](std::string_view kind, const std::string& space) { return kubectl.list(kind, space); });
  for (size_t i = 0; i < pods.size(); ++i) {
    if (const fleet::ContainerRun* run = crashed_run(pods[i])) {
      crashes.emplace_back(i, run);
    } else if (pods[i].stage == fleet::PodStage::stopped) {
      if (const Result<parsers::PodRequest> request = parsers::parse_pod_request(pods[i].json))
        by_pod[i] = analysis::explain_pending_pod(*request, cluster, background_of(pods[i]));
    }
  }
  parallel_for(crashes.size(), std::min(connections.selection.parallel, kMostLogStreams), [&](size_t each) {
    const auto& [i, run] = crashes[each];
    by_pod[i] = diagnose_crash(kubectl, pods[i], *run, background_of(pods[i]));
  });

  std::vector<Finding> found = recreated_groups(pods, by_pod, cluster);
  for (size_t i = 0; i < pods.size(); ++i) {
    soften(by_pod[i], pods[i]);
    append(found, std::move(by_pod[i]));
  }
  return found;
}

}  // namespace railcheck::commands
