#include "control/fleet/pods.h"

#include "base/json.h"
#include "base/text.h"
#include "model/kubernetes.h"

namespace railcheck::fleet {
namespace {

constexpr int64_t kLargestGroup = 10000;

JsonView element_with_name(JsonView array, std::string_view name) {
  for (const JsonView element : array.elements()) {
    if (element["name"].string() == name) return element;
  }
  return {};
}

bool has_gpus(const std::string& resources) {
  return contains_any(resources, {"/gpu", "/mig-", "\"claims\""});
}

// The signs of a serving container, each outweighing all those after it.
int serving_score(JsonView container, JsonView pod) {
  const std::string name = container["name"].text();
  const std::string resources = container["resources"].dump();
  const std::string command = container["command"].dump() + container["args"].dump();
  const std::initializer_list<bool> signs{
      has_gpus(resources),
      names_rdma(resources),
      !contains_any(name, {"proxy", "sidecar", "envoy", "exporter", "router", "fluent", "logger", "metrics"}),
      contains_any(command + container["image"].text() + name, {"vllm", "sglang", "trtllm"}),
      pod["metadata"]["annotations"]["kubectl.kubernetes.io/default-container"].string() == name,
      contains_any(name, {"main", "server", "model", "worker", "engine"})};
  int score = 0;
  for (const bool sign : signs) score = (2 * score) + (sign ? 1 : 0);
  return score;
}

JsonView serving_container(JsonView pod) {
  const std::vector<JsonView> containers = pod["spec"]["containers"].elements();
  const JsonView* best = max_by(containers, [&](JsonView each) { return serving_score(each, pod); });
  return best != nullptr ? *best : JsonView();
}

Strings empty_dir_mounts(JsonView container, JsonView pod) {
  Strings folders;
  for (const JsonView mount : container["volumeMounts"].elements()) {
    const JsonView volume = element_with_name(pod["spec"]["volumes"], mount["name"].text());
    if (volume["emptyDir"].is_object() && mount["readOnly"].boolean() != true) {
      folders.push_back(mount["mountPath"].text());
    }
  }
  return folders;
}

std::string reason_and_message(JsonView state) {
  const std::string message = state["message"].text();
  return state["reason"].text() + (message.empty() ? "" : fmt::format(": {}", last_line(message)));
}

JsonView container_status(JsonView pod, const std::string& container) {
  JsonView status;
  for (const std::string_view list :
       {"containerStatuses", "initContainerStatuses", "ephemeralContainerStatuses"}) {
    if (status.is_null()) status = element_with_name(pod["status"][list], container);
  }
  return status;
}

// Readiness plays no part: a pod is checked precisely while its model is not up yet.
std::optional<std::string> why_not_running(JsonView pod, const std::string& container) {
  if (!pod["metadata"]["deletionTimestamp"].is_null()) return "the pod is being deleted";
  const JsonView status = pod["status"];
  const JsonView state = container_status(pod, container)["state"];
  if (state["running"].is_object()) return std::nullopt;
  if (state["waiting"].is_object())
    return fmt::format("container {} is not running ({})", container, reason_and_message(state["waiting"]));
  if (state["terminated"].is_object()) {
    return fmt::format("container {} is not running (it ended with {})", container,
                       state["terminated"]["reason"].text());
  }
  std::string why = fmt::format("the pod is not running ({}", status["phase"].string().value_or("no status"));
  for (const JsonView condition : status["conditions"].elements()) {
    if (condition["type"].string() == "PodScheduled" && condition["status"].string() == "False") {
      why += ", " + reason_and_message(condition);
    }
  }
  return why + ")";
}

ContainerRun container_run(JsonView pod, JsonView status, JsonView ended, bool previous) {
  ContainerRun run{.container = status["name"].text(),
                   .previous = previous,
                   .ended_at = ended["finishedAt"].text(),
                   .message = ended["message"].text(),
                   .restarts = static_cast<int>(status["restartCount"].integer().value_or(0))};
  // An eviction is the pod's reason, not the container's.
  const bool of_pod = !previous && !pod["status"]["reason"].text().empty();
  // A script such as `vllm serve | tee` hides the server's exit code, and its pod loops all the same.
  const bool loops = ended.is_object() && run.restarts > 0 && !status["state"]["running"].is_object() &&
                     pod["spec"]["restartPolicy"].string() == "Always" &&
                     pod["metadata"]["deletionTimestamp"].is_null();
  if (const int64_t code = ended["exitCode"].integer().value_or(0); code != 0 || loops) {
    run.ending = fmt::format("exit code {} ({})", code,
                             of_pod ? reason_and_message(pod["status"]) : ended["reason"].text());
  }
  return run;
}

// The runs of the container; or those of an init container, if its failure keeps that one from starting.
std::vector<ContainerRun> container_runs(JsonView pod, const std::string& container) {
  JsonView status = container_status(pod, container);
  if (status["state"]["waiting"]["reason"].string() == "PodInitializing") {
    const std::vector<JsonView> inits = pod["status"]["initContainerStatuses"].elements();
    const JsonView* stuck = find_where(inits, [](JsonView init) { return init["ready"].boolean() != true; });
    if (stuck != nullptr) status = *stuck;
  }
  const JsonView state = status["state"];
  const JsonView before = status["lastState"]["terminated"];
  std::vector<ContainerRun> runs;
  if (before.is_object()) runs.push_back(container_run(pod, status, before, true));
  if (state["running"].is_object() || state["terminated"].is_object())
    runs.push_back(container_run(pod, status, state["terminated"], false));
  return runs;
}

PodStage stage_of(JsonView pod, const std::string& container) {
  if (!pod["metadata"]["deletionTimestamp"].is_null() || pod["status"]["phase"].string() == "Succeeded")
    return PodStage::finished;
  const JsonView status = container_status(pod, container);
  if (!status["state"]["running"].is_object()) return PodStage::stopped;
  return status["ready"].boolean() == true ? PodStage::ready : PodStage::starting;
}

Candidate pod_candidate(JsonView pod, const std::string& wanted) {
  const JsonView spec = pod["spec"];
  JsonView container = wanted.empty() ? serving_container(pod) : JsonView();
  for (const std::string_view list : {"containers", "initContainers", "ephemeralContainers"}) {
    if (container.is_null()) container = element_with_name(spec[list], wanted);
  }
  const JsonView labels = pod["metadata"]["labels"];
  const std::string set = labels["leaderworkerset.sigs.k8s.io/name"].text();
  Candidate candidate{
      .target = {.name = pod["metadata"]["name"].text(),
                 .kind = TargetKind::pod,
                 .node = spec["nodeName"].text(),
                 .address = pod["metadata"]["name"].text(),
                 .ip = pod["status"]["podIP"].text(),
                 .kube_namespace = pod["metadata"]["namespace"].text(),
                 .container = container["name"].text(),
                 .node_ip = pod["status"]["hostIP"].text(),
                 .role = labels["llm-d.ai/role"].text(),
                 .model = labels["llm-d.ai/model"].text(),
                 .job =
                     set.empty() ? "" : set + "/" + labels["leaderworkerset.sigs.k8s.io/group-index"].text(),
                 .host_network = spec["hostNetwork"].boolean().value_or(false)},
      .writable_folders = empty_dir_mounts(container, pod)};
  candidate.unreachable = container.is_null() ? fmt::format("the pod has no container '{}'", wanted)
                                              : why_not_running(pod, candidate.target.container);
  candidate.created_at = pod["metadata"]["creationTimestamp"].text();
  const std::string size = pod["metadata"]["annotations"]["leaderworkerset.sigs.k8s.io/size"].text();
  candidate.group_size = static_cast<int>(std::clamp<int64_t>(parse_int(size).value_or(0), 0, kLargestGroup));
  candidate.runs = container_runs(pod, candidate.target.container);
  if (!container.is_null()) candidate.stage = stage_of(pod, candidate.target.container);
  if (candidate.stage == PodStage::stopped) candidate.json = pod.dump();
  candidate.replaced = pod["status"]["phase"].string() == "Failed" &&
                       any_of(pod["metadata"]["ownerReferences"].elements(),
                              [](JsonView owner) { return owner["kind"].string() == "ReplicaSet"; });
  const std::string resources = serving_container(pod)["resources"].dump();
  candidate.uses_fabric = has_gpus(resources) || names_rdma(resources) || !candidate.target.role.empty();
  return candidate;
}

}  // namespace

Result<std::vector<Candidate>> parse_pods(std::string_view json, const std::string& container) {
  std::vector<Candidate> pods;
  const auto add_pod = [&](const JsonDocument& pod) -> Result<> {
    pods.push_back(pod_candidate(pod.root(), container));
    return {};
  };
  const JsonDocument document =
      TRY(with_context("kubectl's answer", JsonDocument::parse(json, "items", add_pod)));
  if (document.root()["kind"].string() == "Pod") TRY(add_pod(document));
  return pods;
}

std::optional<WorkloadName> parse_workload_name(std::string_view word) {
  const std::vector<std::string_view> parts = split(word, '/');
  if (parts.size() != 2 || parts[1].empty()) return std::nullopt;
  // `kubectl get -o name` prints deployment.apps/NAME.
  const std::string given = lower(parts[0].substr(0, parts[0].find('.')));
  for (const auto& [kind, abbreviation] : {std::pair<std::string, std::string_view>("pod", "po"),
                                           {"deployment", "deploy"},
                                           {"statefulset", "sts"},
                                           {"leaderworkerset", "lws"},
                                           {"daemonset", "ds"},
                                           {"replicaset", "rs"},
                                           {"job", "job"}}) {
    if (given == kind || given == kind + "s" || given == abbreviation)
      return WorkloadName{kind, std::string(parts[1])};
  }
  return std::nullopt;
}

Result<std::string> parse_workload_selector(std::string_view json) {
  const JsonDocument workload = TRY(with_context("kubectl's answer", JsonDocument::parse(json)));
  const JsonView selector = workload.root()["spec"]["selector"];
  Strings terms;
  for (const auto& [key, value] : selector["matchLabels"].members())
    terms.push_back(fmt::format("{}={}", key, value.text()));
  for (const JsonView rule : selector["matchExpressions"].elements()) {
    const std::string relation = lower(rule["operator"].text());
    const std::string values = join(transformed(rule["values"].elements(), &JsonView::text), ",");
    terms.push_back(relation == "exists" ? rule["key"].text()
                    : relation == "doesnotexist"
                        ? "!" + rule["key"].text()
                        : fmt::format("{} {} ({})", rule["key"].text(), relation, values));
  }
  if (terms.empty()) return fail("it has no selector");
  return join(terms, ",");
}

Result<bool> ephemeral_container_runs(std::string_view pod_json, const std::string& name) {
  const JsonDocument pod = TRY(JsonDocument::parse(pod_json));
  const JsonView state = element_with_name(pod.root()["status"]["ephemeralContainerStatuses"], name)["state"];
  if (state["terminated"].is_object()) return fail("{}", reason_and_message(state["terminated"]));
  if (contains_any(state["waiting"]["reason"].text(), {"Err", "BackOff", "Invalid"})) {
    return fail("{}", reason_and_message(state["waiting"]));
  }
  return state["running"].is_object();
}

NameMap<NameMap<std::string>> parse_node_labels(std::string_view table, const std::string& group_label) {
  NameMap<NameMap<std::string>> nodes;
  for (const std::string_view line : split_lines(table)) {
    const std::vector<std::string_view> columns = split_words(line);
    if (columns.size() < 2) continue;
    for (const std::string_view label : split(columns.back(), ',')) {
      const size_t equals = label.find('=');
      const std::string_view key = label.substr(0, equals);
      const bool wanted =
          key == group_label || contains_any(key, {"topology", "rack", "leaf", "spine", "clique"});
      if (wanted && equals != std::string_view::npos) {
        nodes[std::string(columns.front())][std::string(key)] = label.substr(equals + 1);
      }
    }
  }
  return nodes;
}

}  // namespace railcheck::fleet
