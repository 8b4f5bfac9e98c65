#pragma once

#include <functional>
#include <optional>
#include <string>

#include "base/containers.h"
#include "model/cabling.h"
#include "model/target.h"

namespace railcheck::fleet {

// One run of a pod's container, which has a log.
struct ContainerRun {
  std::string container;
  bool previous = false;
  std::string ending;  // "exit code 1 (Error)"; empty if it runs or succeeded
  std::string ended_at;
  std::string message;  // its termination message
  int restarts = 0;     // of the container
};

// ready     its container runs and is ready; also what is not a pod
// starting  its container runs, but is not ready
// stopped   it is pending, or has failed
// finished  it has succeeded, or is being deleted
enum class PodStage { ready, starting, stopped, finished };

// A target as discovery found it.
struct Candidate {
  Target target;
  std::optional<std::string> unreachable;  // known beforehand, as for a pod that is not running
  Strings writable_folders;                // a pod's emptyDir mounts
  std::vector<ContainerRun> runs;          // a pod's, the earlier first
  PodStage stage = PodStage::ready;
  bool replaced = false;     // it has failed for good, and its ReplicaSet has made another
  bool uses_fabric = false;  // it asks for GPUs, RDMA or claims, or has an llm-d role
  std::string json;          // of a stopped pod
  std::string created_at;
  int group_size = 0;  // of its LeaderWorkerSet
};

inline constexpr size_t kUsualStreams = 64;
inline constexpr size_t kMostStreams = 4096;
// As Selection::parallel, this leaves the number to connect(), which measures the controller.
inline constexpr size_t kAsManyAsFit = 0;

// Told of each command that is run, for --verbose.
using Trace = std::function<void(const Strings& argv)>;

// Which live targets, trees and snapshots the user named, and how to reach them. Naming none means this
// machine.
struct Selection {
  std::string kube_namespace;
  Strings labels;  // a pod may match any of them
  Strings pods;    // lists of names, and of workloads such as deploy/NAME
  Strings nodes;   // lists; only the pods on these
  bool all_namespaces = false;
  bool pods_may_be_gone = false;              // then a selector that matches none is no error
  std::string node_facts = "railcheck-node";  // the namespace of the node DaemonSet; empty to leave it alone
  std::string container;
  std::string context;
  std::string kubeconfig;
  std::string debug_image;
  bool node_labels = false;  // worth a second kubectl call only where nodes are grouped
  std::string group_label;   // kept besides the well-known topology labels

  Strings hosts;
  Strings hostfiles;
  std::string ssh_command = "ssh";

  std::string own_node;  // of the pod that railcheck runs in, where no target is named
  bool slurm = false;
  Strings roots;
  Strings snapshots;

  std::string agent_path;  // a railcheck that is already on the targets
  bool no_cache = false;
  double timeout_seconds = 60;  // for reaching one target, and for each step of inspecting it
  size_t parallel = kUsualStreams;
  CablingOptions cabling;

  bool names_pods() const {
    return !kube_namespace.empty() || !labels.empty() || !pods.empty() || !context.empty() ||
           !kubeconfig.empty() || all_namespaces || !nodes.empty();
  }
  bool names_remote_targets() const { return names_pods() || !hosts.empty() || !hostfiles.empty() || slurm; }
  bool names_saved_targets() const { return !roots.empty() || !snapshots.empty(); }
  bool names_targets() const { return names_remote_targets() || names_saved_targets(); }
};

}  // namespace railcheck::fleet
