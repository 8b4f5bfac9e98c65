#pragma once

// Why a pod does not run: from the cluster's objects if it is pending, and from its log if it crashes.

#include "analysis/explain/explain.h"
#include "model/fact.h"
#include "parsers/kubernetes_objects.h"

namespace railcheck::analysis {

inline constexpr FindingId kPodNetwork{
    "pod.network", "A pod's network attachments exist and can be set up",
    "Multus does not let a pod start until each network in its annotation is attached."};
inline constexpr FindingId kPodClaim{
    "pod.claim", "A pod's resource claims can be allocated and prepared",
    "With dynamic resource allocation, a pod waits until a driver has the devices that it claims."};
inline constexpr FindingId kPodStart{"pod.start", "A scheduled pod's containers start and keep running",
                                     "A pod that does not run serves nothing, and cannot be checked."};

// The cluster's objects, each kind read when it is first asked for. A kind that cannot be read has a gap,
// which is `denied` for a missing right and `absent` for a kind that the cluster does not have.
class Cluster {
 public:
  // The JSON of `kubectl get KIND`, in one namespace or, with "", in all.
  using Source = std::function<Fact<std::string>(std::string_view kind, const std::string& kube_namespace)>;
  template <typename T>
  using List = Fact<std::vector<T>>;

  explicit Cluster(Source source) : source_(std::move(source)) {}

  const List<parsers::KubeNode>& nodes();
  const List<parsers::SriovNodeState>& sriov_states();
  const List<parsers::NicClusterPolicy>& nic_policies();
  const List<parsers::DeviceClass>& device_classes();
  const List<parsers::ResourceSlice>& resource_slices();
  const List<parsers::NetworkAttachment>& attachments(const std::string& kube_namespace);
  const List<parsers::ResourceClaim>& claims(const std::string& kube_namespace);
  const List<std::string>& claim_templates(const std::string& kube_namespace);
  const List<parsers::KubeEvent>& events(const std::string& kube_namespace);

 private:
  template <typename T>
  const List<T>& read(NameMap<List<T>>& known, std::string_view kind, const std::string& kube_namespace,
                      Result<std::vector<T>> (*parse)(std::string_view));

  Source source_;
  NameMap<List<parsers::KubeNode>> nodes_;
  NameMap<List<parsers::SriovNodeState>> sriov_states_;
  NameMap<List<parsers::NicClusterPolicy>> nic_policies_;
  NameMap<List<parsers::DeviceClass>> device_classes_;
  NameMap<List<parsers::ResourceSlice>> resource_slices_;
  NameMap<List<parsers::NetworkAttachment>> attachments_;
  NameMap<List<parsers::ResourceClaim>> claims_;
  NameMap<List<std::string>> claim_templates_;
  NameMap<List<parsers::KubeEvent>> events_;
};

// A pod whose containers have not started. `background.source` is its name as a target.
std::vector<Finding> explain_pending_pod(const parsers::PodRequest& pod, Cluster& cluster,
                                         const Background& background);

// How a container's last run ended.
struct ContainerCrash {
  std::string container;
  std::string ending;  // "exit code 1 (Error)"
  std::string message;
  int restarts = 0;
  std::string last_line;  // of its log
};

std::vector<Finding> explain_crashed_pod(const ContainerCrash& crash, const Input& log,
                                         const Background& background);

// A LeaderWorkerSet replaces all pods of a group when one of them restarts, so only its events remember a
// crash. `pod` is any of the group's. Nothing is said of a group that was last recreated before `since`.
std::vector<Finding> explain_recreated_group(const Target& pod, Cluster& cluster, const std::string& since);

// The `unknown` for something of the cluster's that could not be read.
Finding cluster_gap(const FindingId& check, std::string_view what, const Gap& gap);

// The parts of explain_pending_pod(). Each gives findings without a target.

// Replaces `usual`, the finding from the scheduler's message alone, if the cluster shows the cause.
std::vector<Finding> explain_resources(const parsers::PodRequest& pod, const parsers::PodEvents& scheduler,
                                       Cluster& cluster, const Finding& usual);
std::vector<Finding> explain_claims(const parsers::PodRequest& pod, Cluster& cluster);

}  // namespace railcheck::analysis
