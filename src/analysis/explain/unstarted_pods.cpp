#include "analysis/explain/unstarted_pods.h"

#include "base/quote.h"
#include "base/secrets.h"
#include "base/text.h"

namespace railcheck::analysis {
namespace {

using parsers::excerpt;
using parsers::KubeEvent;
using parsers::NetworkAttachment;
using parsers::PodRequest;

bool has_fault(const std::vector<Finding>& findings) {
  return any_of(findings, [](const Finding& finding) { return is_fault(finding.status); });
}

// Multus wraps the plug-in's own error in several of its own, so the end of a message says most.
std::string ending_excerpt(std::string_view message) {
  const std::string text = without_secrets(message.substr(0, message.find("StdinData:")));
  constexpr size_t kLongest = 280;
  return text.size() <= kLongest ? excerpt(text) : "..." + excerpt(text.substr(text.size() - kLongest));
}

// What `explain` makes of one message of the scheduler's or the kubelet's.
parsers::PodEvents events_in(const std::string& message) {
  std::vector<parsers::PodEvents> read = parsers::parse_capture(replace_all(message, "\n", " ") + "\n").pods;
  parsers::PodEvents events = read.empty() ? parsers::PodEvents{.message = excerpt(message)} : read.front();
  events.pod.clear();
  return events;
}

Finding usual_finding(const parsers::PodEvents& events, const Background& background) {
  Report report;
  explain_pod(events, background, report);
  return report.findings.front();
}

// Its latest warning, unless the pod has got further since.
const KubeEvent* standing_warning(const PodRequest& pod, const std::vector<KubeEvent>& events) {
  std::vector<const KubeEvent*> own = pointers_where(events, [&](const KubeEvent& event) {
    // The kubelet's warnings about DNS do not stop a pod.
    return event.pod_uid == pod.uid && event.reason != "FailedScheduling" && !contains(event.reason, "DNS") &&
           (event.warning || has(Strings{"Pulling", "Pulled", "Created", "Started"}, event.reason));
  });
  sort_by(own, &KubeEvent::time);
  return !own.empty() && own.back()->warning ? own.back() : nullptr;
}

Finding attachment_fault(const std::string& network, const std::string& what, std::string consequence,
                         std::string fix) {
  return {.check = kPodNetwork,
          .status = Status::fail,
          .subject = network,
          .summary = fmt::format("the pod cannot start: its network {} {}", network, what),
          .consequence = std::move(consequence),
          .fix = std::move(fix),
          .owner = Owner::pod};
}

// A shared device needs no request to attach, so a missing one counts only once the attachment has failed.
std::vector<Finding> explain_networks(const PodRequest& pod, Cluster& cluster, bool failed_to_attach) {
  std::vector<Finding> found;
  for (const std::string& network : pod.networks) {
    const std::string space = network.substr(0, network.find('/'));
    const auto& attachments = cluster.attachments(space);
    const std::string kubectl = "kubectl -n " + shell_quote(space);
    const NetworkAttachment* own = find_where(
        attachments.or_empty(), [&](const NetworkAttachment& each) { return each.name == network; });
    if (!attachments.known()) {
      found.push_back(cluster_gap(kPodNetwork, "the network attachments", attachments.gap()));
      found.back().subject = network;
    } else if (own == nullptr) {
      const Strings names = transformed(*attachments, &NetworkAttachment::name);
      found.push_back(
          attachment_fault(network, "does not exist",
                           fmt::format("Namespace {} has {}", space,
                                       names.empty() ? "no NetworkAttachmentDefinition" : list_of(names, 4)),
                           "create the NetworkAttachmentDefinition, or correct the pod's "
                           "k8s.v1.cni.cncf.io/networks annotation"));
    } else if (!own->config_error.empty()) {
      found.push_back(attachment_fault(
          network, "has a spec.config that is not JSON", own->config_error,
          fmt::format("{} edit net-attach-def {}", kubectl, shell_quote(network.substr(space.size() + 1)))));
    } else if (failed_to_attach && !own->resource.empty() && !pod.resources.contains(own->resource)) {
      found.push_back(
          attachment_fault(network, "needs a resource that the pod does not ask for",
                           "The network takes its device from " + own->resource,
                           fmt::format("add {}: 1 to the container's resources.limits", own->resource)));
    }
  }
  return found;
}

std::vector<Finding> explain_unscheduled(const PodRequest& pod, Cluster& cluster,
                                         const Background& background) {
  std::vector<Finding> found = explain_claims(pod, cluster);
  // The scheduler does not look at a pod whose claim is missing, or that a queue holds back.
  if (pod.scheduler_message.empty()) return found;
  const parsers::PodEvents scheduler = events_in(pod.scheduler_message);
  const bool claim_at_fault = has_fault(found);
  for (Finding& finding : explain_resources(pod, scheduler, cluster, usual_finding(scheduler, background))) {
    if (!claim_at_fault || finding.check != kPodScheduling.id) found.push_back(std::move(finding));
  }
  append(found, explain_networks(pod, cluster, false));
  return found;
}

std::vector<Finding> explain_scheduled(const PodRequest& pod, Cluster& cluster,
                                       const Background& background) {
  std::vector<Finding> found;
  std::string said = pod.kubelet_message;
  if (said.empty()) {
    const auto& events = cluster.events(pod.kube_namespace);
    if (!events.known()) found.push_back(cluster_gap(kPodStart, "the pod's events", events.gap()));
    const KubeEvent* warning = standing_warning(pod, events.or_empty());
    if (warning != nullptr) said = fmt::format("{}: {}", warning->reason, warning->message);
    if (events.known() && warning == nullptr) return found;  // it is on its way
  }
  if (const parsers::PodEvents events = events_in(said); !events.device_error.empty())
    return {usual_finding(events, background)};
  const bool in_sandbox = said.starts_with("FailedCreatePodSandBox") && !pod.networks.empty();
  const bool in_claims = said.starts_with("FailedPrepareDynamicResources");
  if (in_sandbox || said.empty()) append(found, explain_networks(pod, cluster, in_sandbox));
  if (in_claims || said.empty()) append(found, explain_claims(pod, cluster));
  if (said.empty()) return found;

  const std::string quote = fmt::format("The kubelet said \"{}\"", ending_excerpt(said));
  for (Finding& finding : found) {
    if (is_fault(finding.status)) finding.consequence += ". " + quote;
  }
  if (has_fault(found)) return found;
  found.push_back({.check = in_sandbox  ? kPodNetwork
                            : in_claims ? kPodClaim
                                        : kPodStart,
                   .status = in_sandbox || in_claims ? Status::fail : Status::warn,
                   .summary = in_sandbox ? "the pod cannot start: the node cannot attach its networks"
                              : in_claims
                                  ? "the pod cannot start: the node cannot prepare its claimed devices"
                                  : "the pod has not started: " + said.substr(0, said.find(':')),
                   .observed = ending_excerpt(said),
                   .consequence = quote,
                   .fix = fmt::format("kubectl -n {} describe pod {} gives every event in full",
                                      shell_quote(pod.kube_namespace), shell_quote(pod.name))});
  return found;
}

std::string describe_crash(const ContainerCrash& crash, bool by_gate) {
  const std::string restarts =
      crash.restarts > 0 ? ", and has restarted " + count_of(static_cast<size_t>(crash.restarts), "time")
                         : "";
  // The gate's termination message is the finding itself.
  if (by_gate)
    return fmt::format("Container {} was stopped by railcheck's gate{}.", crash.container, restarts);
  return fmt::format("Container {} ended with {}{}.{}", crash.container, crash.ending, restarts,
                     trim(crash.message).empty()
                         ? ""
                         : fmt::format(" Its termination message is \"{}\".", ending_excerpt(crash.message)));
}

// Its last words are in the summary, so that pods which crash differently are not shown as one.
Finding unexplained_crash(const ContainerCrash& crash, const Target& pod, bool previous) {
  const std::string words = ending_excerpt(trim(crash.message).empty() ? crash.last_line : crash.message);
  Strings logs{"kubectl", "-n", pod.kube_namespace, "logs", pod.address, "-c", crash.container};
  if (previous) logs.emplace_back("--previous");
  return {
      .check = kPodStart,
      .summary = fmt::format("container {} ended with {}{}", crash.container, crash.ending,
                             words.empty() ? "" : ", after \"" + words + "\""),
      .observed = words,
      .consequence = fmt::format("It has restarted {}. railcheck recognises no error in what it could read.",
                                 count_of(static_cast<size_t>(std::max(crash.restarts, 0)), "time")),
      .fix = "read its log: " + shell_join(logs)};
}

}  // namespace

template <typename T>
const Cluster::List<T>& Cluster::read(NameMap<List<T>>& known, std::string_view kind,
                                      const std::string& kube_namespace,
                                      Result<std::vector<T>> (*parse)(std::string_view)) {
  const auto [entry, is_new] = known.try_emplace(kube_namespace);
  if (!is_new) return entry->second;
  const Fact<std::string> json = source_(kind, kube_namespace);
  if (!json.known()) return entry->second = json.gap();
  Result<std::vector<T>> items = parse(*json);
  if (!items) return entry->second = failed("kubectl's answer: " + items.error().message);
  return entry->second = *std::move(items);
}

const Cluster::List<parsers::KubeNode>& Cluster::nodes() {
  return read(nodes_, "nodes", "", parsers::parse_nodes);
}

const Cluster::List<parsers::SriovNodeState>& Cluster::sriov_states() {
  return read(sriov_states_, "sriovnetworknodestates.sriovnetwork.openshift.io", "",
              parsers::parse_sriov_states);
}

const Cluster::List<parsers::NicClusterPolicy>& Cluster::nic_policies() {
  return read(nic_policies_, "nicclusterpolicies.mellanox.com", "", parsers::parse_nic_policies);
}

const Cluster::List<parsers::DeviceClass>& Cluster::device_classes() {
  return read(device_classes_, "deviceclasses.resource.k8s.io", "", parsers::parse_device_classes);
}

const Cluster::List<parsers::ResourceSlice>& Cluster::resource_slices() {
  return read(resource_slices_, "resourceslices.resource.k8s.io", "", parsers::parse_resource_slices);
}

const Cluster::List<NetworkAttachment>& Cluster::attachments(const std::string& kube_namespace) {
  return read(attachments_, "network-attachment-definitions.k8s.cni.cncf.io", kube_namespace,
              parsers::parse_network_attachments);
}

const Cluster::List<parsers::ResourceClaim>& Cluster::claims(const std::string& kube_namespace) {
  return read(claims_, "resourceclaims.resource.k8s.io", kube_namespace, parsers::parse_resource_claims);
}

const Cluster::List<std::string>& Cluster::claim_templates(const std::string& kube_namespace) {
  return read(claim_templates_, "resourceclaimtemplates.resource.k8s.io", kube_namespace,
              parsers::parse_object_names);
}

const Cluster::List<KubeEvent>& Cluster::events(const std::string& kube_namespace) {
  return read(events_, "events", kube_namespace, parsers::parse_events);
}

Finding cluster_gap(const FindingId& check, std::string_view what, const Gap& gap) {
  return {.check = check,
          .status = Status::unknown,
          .summary = fmt::format("{}: {}", what, gap.reason),
          .fix = gap.gap == GapKind::denied ? "grant the rights of deploy/rbac-diagnose.yaml" : ""};
}

std::vector<Finding> explain_pending_pod(const PodRequest& pod, Cluster& cluster,
                                         const Background& background) {
  std::vector<Finding> found = pod.node.empty() ? explain_unscheduled(pod, cluster, background)
                                                : explain_scheduled(pod, cluster, background);
  for (Finding& finding : found) finding.target = background.source;
  return found;
}

std::vector<Finding> explain_recreated_group(const Target& pod, Cluster& cluster, const std::string& since) {
  const auto& events = cluster.events(pod.kube_namespace);
  if (!events.known()) {
    Finding gap = cluster_gap(kPodStart, "whether its group was recreated", events.gap());
    gap.target = pod.name;
    return {gap};
  }
  const std::string set = pod.job.substr(0, pod.job.find('/'));
  const std::string group = pod.job.substr(set.size() + 1);
  std::vector<const KubeEvent*> own = pointers_where(
      *events, [&](const KubeEvent& event) { return event.object == "LeaderWorkerSet/" + set; });
  sort_by(own, &KubeEvent::time);
  const KubeEvent* last = nullptr;
  size_t times = 0;
  for (const KubeEvent* event : own) {
    if (event->reason == "CreatingRevision") times = 0;  // the failures before it were another template's
    if (event->reason != "RecreateGroup" || !event->message.ends_with(" group " + group)) continue;
    times += static_cast<size_t>(event->count);
    last = event;
  }
  if (times == 0 || last->time < since) return {};
  return {{.check = kPodStart,
           .status = Status::warn,
           .target = pod.name,
           .summary = fmt::format("the LeaderWorkerSet {} has recreated this pod's group {}", set,
                                  times == 1 ? "once" : count_of(times, "time")),
           .observed = excerpt(last->message),
           .consequence = fmt::format(
               "Its last event, at {}, says \"{}\". That happens when a container ends or a pod is "
               "deleted. The old pods are gone, and so are their logs.",
               excerpt(last->time), excerpt(last->message)),
           .fix = fmt::format("unless that pod was deleted on purpose, catch its next failure with `{}`",
                              shell_join({"kubectl", "-n", pod.kube_namespace, "logs", "-f",
                                          std::string(parsers::word_after(last->message, "Worker pod ")),
                                          "-c", pod.container})),
           .owner = Owner::pod}};
}

std::vector<Finding> explain_crashed_pod(const ContainerCrash& crash, const Input& log,
                                         const Background& background) {
  Report report;
  explain_inputs({&log, 1}, background, report);
  const auto of_gate = [](const Finding& finding) { return finding.basis == kGateBasis; };
  const bool by_gate = contains(crash.message, "railcheck did not start");
  // What the gate found is no cause if it started the server all the same, as under --fail-on never.
  std::vector<Finding> found = filtered(report.findings, [&](const Finding& finding) {
    const bool only_the_ending =
        finding.check == kLogCrash.id && contains(finding.observed, "Kubernetes: container");
    return finding.status == Status::fail && of_gate(finding) == by_gate && !only_the_ending;
  });
  // Under --fail-on warn, it refuses for a warning.
  if (found.empty() && by_gate) {
    found = filtered(report.findings,
                     [&](const Finding& finding) { return of_gate(finding) && is_fault(finding.status); });
  }
  if (found.empty()) {
    found.push_back(unexplained_crash(crash, *log.pod, log.previous));
  } else {
    found.front().consequence.insert(0, describe_crash(crash, by_gate) + " ");
  }
  for (Finding& finding : found) {
    finding.target = background.source;
    finding.status = Status::fail;
  }
  return found;
}

}  // namespace railcheck::analysis
