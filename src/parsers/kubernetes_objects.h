#pragma once

// The Kubernetes objects that decide whether a pod starts, from `kubectl get -o json`.

#include <optional>
#include <string>
#include <vector>

#include "base/containers.h"
#include "base/result.h"

namespace railcheck::parsers {

// Extended resources, such as rdma/ib, by name.
using ResourceCounts = NameMap<int64_t>;

// One condition of a node selector or of a required node affinity.
struct LabelRule {
  std::string key;
  std::string relation;  // In, NotIn, Exists, DoesNotExist, Gt or Lt
  Strings values;
};

struct ClaimReference {
  std::string claim;           // empty while its template has not been instantiated
  std::string claim_template;  // empty if the pod names the claim itself
};

// What a pod asks of the cluster, and how far it has got.
struct PodRequest {
  std::string name;
  std::string kube_namespace;
  std::string uid;
  std::string node;  // empty until it is scheduled
  std::vector<LabelRule> selector;
  std::vector<std::vector<LabelRule>> affinity;  // a node must fit one of these, if there are any
  ResourceCounts resources;
  Strings networks;  // Multus attachments, as NAMESPACE/NAME
  std::vector<ClaimReference> claims;
  std::string scheduler_message;
  std::string kubelet_message;  // why the kubelet refused the pod, or cannot create a container
};

struct KubeNode {
  std::string name;
  NameMap<std::string> labels;
  ResourceCounts capacity;
  ResourceCounts allocatable;
};

// A physical function that the SR-IOV operator is to configure.
struct SriovInterface {
  std::string name;
  int64_t wanted_vfs = 0;
  int64_t vfs = 0;
  Strings resources;  // without the operator's prefix
};

struct SriovNodeState {
  std::string node;
  std::string kube_namespace;
  std::string sync_status;  // Succeeded, InProgress or Failed; empty until its daemon has run
  std::string error;
  std::vector<SriovInterface> interfaces;
};

struct NetworkAttachment {
  std::string name;      // NAMESPACE/NAME
  std::string resource;  // that it takes its device from; may be empty
  std::string config_error;
};

struct NicClusterPolicy {
  std::string name;
  std::string state;  // ready, notReady, ignore or error
  Strings problems;   // "state-OFED is notReady"
};

struct DeviceRequest {
  std::string name;
  std::string device_class;
  int64_t count = 1;
  bool wants_rdma = false;  // by a selector of its own
};

struct AttributeMatch {
  std::string attribute;
  Strings requests;  // empty for all
};

struct ResourceClaim {
  std::string name;
  bool allocated = false;
  std::vector<DeviceRequest> requests;  // less those that have alternatives
  std::vector<AttributeMatch> matches;
  Strings device_problems;  // conditions that a driver has set to False
};

struct DeviceClass {
  std::string name;
  std::string driver;  // empty unless a selector plainly names one
  bool wants_rdma = false;
};

struct ResourceSlice {
  std::string driver;
  std::string node;  // empty if its devices serve several nodes
  int64_t devices = 0;
  int64_t rdma_devices = 0;
  Strings attributes;  // that any of its devices has, each with its domain
};

struct KubeEvent {
  std::string pod_uid;
  std::string time;
  bool warning = false;
  std::string reason;
  std::string message;
  std::string object;  // "LeaderWorkerSet/decode"
  int64_t count = 1;
};

Result<PodRequest> parse_pod_request(std::string_view json);

// Each of these reads a List.
Result<std::vector<KubeNode>> parse_nodes(std::string_view json);
Result<std::vector<SriovNodeState>> parse_sriov_states(std::string_view json);
Result<std::vector<NetworkAttachment>> parse_network_attachments(std::string_view json);
Result<std::vector<NicClusterPolicy>> parse_nic_policies(std::string_view json);
Result<std::vector<ResourceClaim>> parse_resource_claims(std::string_view json);
Result<std::vector<DeviceClass>> parse_device_classes(std::string_view json);
Result<std::vector<ResourceSlice>> parse_resource_slices(std::string_view json);
Result<std::vector<KubeEvent>> parse_events(std::string_view json);
Result<Strings> parse_object_names(std::string_view json);

}  // namespace railcheck::parsers
