#include "parsers/kubernetes_objects.h"

#include "base/json.h"
#include "base/text.h"
#include "model/kubernetes.h"
#include "parsers/lines.h"

namespace railcheck::parsers {
namespace {

constexpr double kMostOfAResource = 1e15;

Result<> for_each_item(std::string_view json, const std::function<void(JsonView)>& visit) {
  const JsonDocument list = TRY(JsonDocument::parse(json, "items", [&](const JsonDocument& item) -> Result<> {
    visit(item.root());
    return {};
  }));
  if (!list.root()["items"].is_array()) return fail("it is not a list");
  return {};
}

template <typename T>
Result<std::vector<T>> items_of(std::string_view json, T (*read)(JsonView)) {
  std::vector<T> items;
  TRY(for_each_item(json, [&](JsonView item) { items.push_back(read(item)); }));
  return items;
}

std::string object_name(JsonView object) { return object["metadata"]["name"].text(); }

Strings texts_of(JsonView array) { return transformed(array.elements(), &JsonView::text); }

// A count is a whole number, which the API server shortens: 1000 becomes "1k".
int64_t count_in(JsonView quantity) {
  const double count = quantity.number().value_or(parse_quantity(quantity.text()).value_or(0));
  return static_cast<int64_t>(std::clamp(count, 0.0, kMostOfAResource));
}

ResourceCounts extended_resources(JsonView quantities) {
  ResourceCounts counts;
  for (const auto& [name, quantity] : quantities.members()) {
    if (contains(name, "/")) counts.emplace(name, count_in(quantity));
  }
  return counts;
}

// Containers and sidecars run together, and the other init containers one at a time. An extended resource
// always has a limit, which equals its request.
ResourceCounts pod_resources(JsonView spec) {
  ResourceCounts together;
  ResourceCounts alone;
  for (const std::string_view list : {"containers", "initContainers"}) {
    for (const JsonView container : spec[list].elements()) {
      const bool lasts = list == "containers" || container["restartPolicy"].string() == "Always";
      for (const auto& [name, count] : extended_resources(container["resources"]["limits"])) {
        together[name] = std::min<int64_t>(together[name] + (lasts ? count : 0), kMostOfAResource);
        alone[name] = std::max(alone[name], count);
      }
    }
  }
  for (auto& [name, count] : together) count = std::max(count, alone[name]);
  std::erase_if(together, [](const auto& entry) { return entry.second == 0; });
  return together;
}

Strings attached_networks(const std::string& annotation, const std::string& own_namespace) {
  Strings networks;
  for (const NetworkReference& one :
       parse_networks(kMultusAnnotation, annotation).value_or(std::vector<NetworkReference>{}))
    add_unique(networks,
               (one.kube_namespace.empty() ? own_namespace : one.kube_namespace) + "/" + one.network);
  return networks;
}

void read_placement(JsonView spec, PodRequest& pod) {
  for (const auto& [key, value] : spec["nodeSelector"].members())
    pod.selector.push_back({std::string(key), "In", {value.text()}});
  const JsonView required =
      spec["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"];
  for (const JsonView term : required["nodeSelectorTerms"].elements()) {
    std::vector<LabelRule>& rules = pod.affinity.emplace_back();
    for (const std::string_view list : {"matchExpressions", "matchFields"}) {
      for (const JsonView rule : term[list].elements())
        rules.push_back({rule["key"].text(), rule["operator"].text(), texts_of(rule["values"])});
    }
  }
}

void read_progress(JsonView status, PodRequest& pod) {
  for (const JsonView condition : status["conditions"].elements()) {
    if (condition["type"].string() == "PodScheduled" && condition["status"].string() == "False")
      pod.scheduler_message = condition["message"].text();
  }
  if (!status["reason"].text().empty())
    pod.kubelet_message = fmt::format("{}: {}", status["reason"].text(), status["message"].text());
  for (const std::string_view list : {"initContainerStatuses", "containerStatuses"}) {
    for (const JsonView container : status[list].elements()) {
      const JsonView waiting = container["state"]["waiting"];
      if (pod.kubelet_message.empty() && !waiting["message"].text().empty())
        pod.kubelet_message = fmt::format("{}: {}", waiting["reason"].text(), waiting["message"].text());
    }
  }
}

KubeNode node_from(JsonView object) {
  KubeNode node{.name = object_name(object),
                .capacity = extended_resources(object["status"]["capacity"]),
                .allocatable = extended_resources(object["status"]["allocatable"])};
  for (const auto& [key, value] : object["metadata"]["labels"].members())
    node.labels.emplace(key, value.text());
  return node;
}

SriovNodeState sriov_state_from(JsonView object) {
  const JsonView status = object["status"];
  SriovNodeState state{.node = object_name(object),
                       .kube_namespace = object["metadata"]["namespace"].text(),
                       .sync_status = status["syncStatus"].text(),
                       .error = excerpt(status["lastSyncError"].text())};
  for (const JsonView wanted : object["spec"]["interfaces"].elements()) {
    const std::string pci = wanted["pciAddress"].text();
    SriovInterface& interface = state.interfaces.emplace_back(
        SriovInterface{std::string(wanted["name"].string().value_or(pci)), count_in(wanted["numVfs"])});
    for (const JsonView group : wanted["vfGroups"].elements())
      interface.resources.push_back(group["resourceName"].text());
    for (const JsonView actual : status["interfaces"].elements()) {
      if (actual["pciAddress"].string() == pci) interface.vfs = count_in(actual["numVfs"]);
    }
  }
  return state;
}

NetworkAttachment attachment_from(JsonView object) {
  const JsonView metadata = object["metadata"];
  NetworkAttachment attachment{metadata["namespace"].text() + "/" + object_name(object),
                               metadata["annotations"][kNetworkResourceAnnotation].text()};
  // Without one, Multus reads a file on the node.
  if (const std::string config = object["spec"]["config"].text(); !config.empty()) {
    if (const Result<JsonDocument> parsed = JsonDocument::parse(config); !parsed)
      attachment.config_error = excerpt(parsed.error().message);
  }
  return attachment;
}

std::string with_detail(const std::string& text, JsonView detail) {
  return detail.text().empty() ? text : fmt::format("{} ({})", text, excerpt(detail.text()));
}

NicClusterPolicy nic_policy_from(JsonView object) {
  const JsonView status = object["status"];
  NicClusterPolicy policy{object_name(object), status["state"].text()};
  if (!status["reason"].text().empty()) policy.problems.push_back(excerpt(status["reason"].text()));
  for (const JsonView part : status["appliedStates"].elements()) {
    const std::string state = part["state"].text();
    if (state == "notReady" || state == "error")
      policy.problems.push_back(with_detail(part["name"].text() + " is " + state, part["message"]));
  }
  return policy;
}

// What its CEL selectors demand for certain, without spaces. One that offers a choice demands nothing.
std::string demands_of(JsonView owner) {
  std::string demands;
  for (const JsonView selector : owner["selectors"].elements()) {
    const std::string expression =
        join(to_strings(split_words(selector["cel"]["expression"].string().value_or(""))), "");
    if (expression.find_first_of("|!?") == std::string::npos)
      demands += replace_all(expression, "'", "\"") + ";";
  }
  return demands;
}

bool demands_rdma(JsonView owner) { return contains(demands_of(owner), "].rdma==true"); }

ResourceClaim claim_from(JsonView object) {
  ResourceClaim claim{object_name(object), object["status"]["allocation"].is_object()};
  const JsonView devices = object["spec"]["devices"];
  for (const JsonView request : devices["requests"].elements()) {
    const JsonView exactly = request["exactly"].is_object() ? request["exactly"] : request;  // as in v1beta1
    if (exactly["deviceClassName"].text().empty()) continue;
    claim.requests.push_back({request["name"].text(), exactly["deviceClassName"].text(),
                              std::max<int64_t>(count_in(exactly["count"]), 1), demands_rdma(exactly)});
  }
  for (const JsonView constraint : devices["constraints"].elements()) {
    if (constraint["matchAttribute"].string())
      claim.matches.push_back({constraint["matchAttribute"].text(), texts_of(constraint["requests"])});
  }
  for (const JsonView device : object["status"]["devices"].elements()) {
    for (const JsonView condition : device["conditions"].elements()) {
      if (condition["status"].string() != "False" || !condition["type"].text().ends_with("Ready")) continue;
      claim.device_problems.push_back(
          with_detail(fmt::format("{} has {}=False", device["device"].text(), condition["type"].text()),
                      condition["message"]));
    }
  }
  return claim;
}

DeviceClass device_class_from(JsonView object) {
  const std::string demands = demands_of(object["spec"]);
  const std::string_view driver = text_after(demands, "device.driver==\"").value_or("");
  return {object_name(object), std::string(driver.substr(0, driver.find('"'))), demands_rdma(object["spec"])};
}

ResourceSlice slice_from(JsonView object) {
  ResourceSlice slice{object["spec"]["driver"].text(), object["spec"]["nodeName"].text()};
  for (const JsonView device : object["spec"]["devices"].elements()) {
    ++slice.devices;
    const JsonView attributes = (device["basic"].is_object() ? device["basic"] : device)["attributes"];
    for (const auto& [key, value] : attributes.members()) {
      const std::string name =
          contains(key, "/") ? std::string(key) : fmt::format("{}/{}", slice.driver, key);
      add_unique(slice.attributes, name);
      if (name.ends_with("/rdma") && value["bool"].boolean() == true) ++slice.rdma_devices;
    }
  }
  return slice;
}

KubeEvent event_from(JsonView object) {
  return {.pod_uid = object["involvedObject"]["uid"].text(),
          .time = std::max({object["lastTimestamp"].text(), object["eventTime"].text(),
                            object["series"]["lastObservedTime"].text()}),
          .warning = object["type"].string() == "Warning",
          .reason = object["reason"].text(),
          .message = object["message"].text(),
          .object = object["involvedObject"]["kind"].text() + "/" + object["involvedObject"]["name"].text(),
          .count = std::max<int64_t>({1, count_in(object["count"]), count_in(object["series"]["count"])})};
}

}  // namespace

Result<PodRequest> parse_pod_request(std::string_view json) {
  const JsonDocument document = TRY(JsonDocument::parse(json));
  const JsonView metadata = document.root()["metadata"];
  const JsonView spec = document.root()["spec"];
  const JsonView status = document.root()["status"];
  PodRequest pod{.name = metadata["name"].text(),
                 .kube_namespace = metadata["namespace"].text(),
                 .uid = metadata["uid"].text(),
                 .node = spec["nodeName"].text(),
                 .resources = pod_resources(spec)};
  pod.networks = attached_networks(metadata["annotations"][kMultusAnnotation].text(), pod.kube_namespace);
  for (const JsonView wanted : spec["resourceClaims"].elements()) {
    ClaimReference& reference = pod.claims.emplace_back(
        ClaimReference{wanted["resourceClaimName"].text(), wanted["resourceClaimTemplateName"].text()});
    for (const JsonView made : status["resourceClaimStatuses"].elements()) {
      if (made["name"].string() == wanted["name"].string())
        reference.claim = made["resourceClaimName"].text();
    }
  }
  read_placement(spec, pod);
  read_progress(status, pod);
  return pod;
}

Result<std::vector<KubeNode>> parse_nodes(std::string_view json) { return items_of(json, node_from); }

Result<std::vector<SriovNodeState>> parse_sriov_states(std::string_view json) {
  return items_of(json, sriov_state_from);
}

Result<std::vector<NetworkAttachment>> parse_network_attachments(std::string_view json) {
  return items_of(json, attachment_from);
}

Result<std::vector<NicClusterPolicy>> parse_nic_policies(std::string_view json) {
  return items_of(json, nic_policy_from);
}

Result<std::vector<ResourceClaim>> parse_resource_claims(std::string_view json) {
  return items_of(json, claim_from);
}

Result<std::vector<DeviceClass>> parse_device_classes(std::string_view json) {
  return items_of(json, device_class_from);
}

Result<std::vector<ResourceSlice>> parse_resource_slices(std::string_view json) {
  return items_of(json, slice_from);
}

Result<std::vector<KubeEvent>> parse_events(std::string_view json) { return items_of(json, event_from); }

Result<Strings> parse_object_names(std::string_view json) { return items_of(json, object_name); }

}  // namespace railcheck::parsers
