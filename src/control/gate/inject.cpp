#include "control/gate/inject.h"

#include "analysis/manifest/templates.h"
#include "base/file.h"
#include "base/quote.h"
#include "base/text.h"
#include "base/version.h"
#include "control/gate/yaml_edits.h"
#include "model/shell_script.h"

namespace railcheck::control {
namespace {

using analysis::manifest::Manifests;
using analysis::manifest::PodTemplate;

constexpr std::string_view kGateName = "railcheck";  // of the init container and of its volume
constexpr std::string_view kPolicyVolume = "railcheck-policy";
constexpr std::string_view kPolicyAnnotation = "railcheck/policy";
constexpr std::string_view kNodeVariable = "RAILCHECK_NODE";
constexpr std::string_view kGateBinary = "/railcheck/railcheck";

std::string json_text(std::string_view text) {
  return yaml_as_flow(
      {.kind = YamlNode::Kind::scalar, .style = YamlNode::Style::quoted, .text = std::string(text)});
}

// A waiver's target may be a node, whose name a pod knows only if it is told.
bool needs_node_name(const InjectOptions& options) { return contains(options.policy, "target"); }

Strings gate_words(const InjectOptions& options) {
  Strings words{std::string(kGateBinary), "check"};
  append(words, options.flags);
  if (!options.policy.empty()) words.push_back(fmt::format("--policy=/{}/policy.toml", kPolicyVolume));
  if (needs_node_name(options)) words.push_back(fmt::format("--on-node=$({})", kNodeVariable));
  if (options.hold) words.push_back(options.hold->empty() ? "--hold" : "--hold=" + *options.hold);
  if (options.warn_only) words.emplace_back("--fail-on=never");
  words.emplace_back("--");
  return words;
}

// Through its "--"; empty if the words do not begin with a gate.
Strings leading_gate(const Strings& words) {
  const auto dashes = std::find(words.begin(), words.end(), "--");
  if (dashes == words.end() || dashes - words.begin() < 2) return {};
  return base_name(words[0]) == kGateName && words[1] == "check" ? Strings(words.begin(), dashes + 1)
                                                                 : Strings{};
}

bool is_gated_by_hand(const YamlNode& container) {
  const Strings argv = transformed(analysis::manifest::command_words(container), &YamlNode::text);
  const std::optional<shell::Invocation> call = shell::invocation(argv, shell::wrapped_command(argv));
  const std::optional<shell::Node> script = call ? shell::parse(argv[call->script]) : std::nullopt;
  const auto is_gate = [](const shell::Node* command) {
    Strings words = shell::unquoted(command->words);
    std::erase(words, "exec");
    return !leading_gate(words).empty();
  };
  const bool in_front = !leading_gate(argv).empty() &&
                        (argv[0] != kGateBinary ||
                         leading_gate(transformed(container["command"].items, &YamlNode::text)).empty());
  return in_front || (script && any_of(shell::commands_in(*script), is_gate));
}

// The limits keep a Guaranteed pod in its class. A pod that may not run as root needs a user here, as the
// image has none.
std::string init_container(const PodTemplate& pod, const YamlNode& server, const std::string& image) {
  const YamlNode& own = server["securityContext"];
  const YamlNode& shared = pod.spec()["securityContext"];
  std::string security;
  for (const char* key : {"runAsNonRoot", "runAsUser", "seccompProfile"}) {
    if (!own[key].is_null()) security += fmt::format(R"(, "{}": {})", key, yaml_as_flow(own[key]));
  }
  const bool non_root = (own["runAsNonRoot"].is_null() ? shared : own)["runAsNonRoot"].is_true();
  if (non_root && own["runAsUser"].is_null() && shared["runAsUser"].is_null())
    security += R"(, "runAsUser": 65532)";
  return fmt::format(
      R"({{"name": "railcheck", "image": {}, "command": ["cp", "/usr/local/bin/railcheck", "/railcheck/"], )"
      R"("resources": {{"limits": {{"cpu": "500m", "memory": "128Mi"}}}}, "securityContext": )"
      R"({{"allowPrivilegeEscalation": false, "readOnlyRootFilesystem": true, "capabilities": {{"drop": ["ALL"]}}{}}}, )"
      R"("volumeMounts": [{{"name": "railcheck", "mountPath": "/railcheck"}}]}})",
      json_text(image.empty() ? fmt::format("railcheck:{}", version()) : image), security);
}

class GateInjector {
 public:
  GateInjector(const InjectOptions& options, Strings entrypoint)
      : options_(options), gate_(gate_words(options)), entrypoint_(std::move(entrypoint)) {}

  Injection inject(const Manifests& manifests) {
    for (const PodTemplate& pod : manifests.templates) {
      const std::vector<const YamlNode*> servers =
          analysis::manifest::serving_containers(pod, options_.container);
      if (servers.empty()) {
        say("skipped", pod.name,
            options_.container.empty() ? "no container serves a model; name one with --container"
                                       : "it has no container " + options_.container);
      }
      const YamlNode* gated = nullptr;
      for (const YamlNode* server : servers) {
        if (gate_container(pod, *server)) gated = server;
      }
      if (gated != nullptr) supply_pod(pod, *gated);
    }
    for (const std::string& name : manifests.without_template)
      say("skipped", name, std::string(analysis::manifest::kMadeByOperator));
    done_.text = edits_.applied_to(manifests.files.front()->text);
    return std::move(done_);
  }

 private:
  void say(std::string_view verb, const std::string& name, const std::string& more) {
    done_.messages.push_back(fmt::format("{} {}{}{}", verb, name, more.empty() ? "" : ": ", more));
    if (verb != "skipped") ++done_.gated;
  }

  // False unless the container needs what supply_pod() adds.
  bool gate_container(const PodTemplate& pod, const YamlNode& container) {
    const std::string name = fmt::format("{}, container {}", pod.name, container["name"].text);
    const YamlNode& command = container["command"];
    if (is_gated_by_hand(container)) {
      say("left", name, "it has a gate of its own");
      return false;
    }
    if (command.items.empty() && (entrypoint_.empty() || !(command.is_null() || command.is_sequence()))) {
      say("skipped", name,
          "it has no `command` list; give its image's entry point, as in --entrypoint 'vllm serve'");
      return false;
    }
    const Strings present = leading_gate(transformed(command.items, &YamlNode::text));
    Strings words = gate_;
    if (command.items.empty()) append(words, entrypoint_);
    if (present.empty()) {
      edits_.prepend(container, "command", transformed(words, json_text));
      say("gated", name, cautions(pod, container));
    } else if (present == gate_ || gate_ == gate_words({})) {
      say("left", name, "it is gated already, with " + join({present.begin() + 1, present.end() - 1}, " "));
    } else {
      edits_.replace_first(command, present.size(), transformed(words, json_text));
      say("gated", name, "the gate's earlier options are replaced");
    }
    Strings mounts;
    for (const std::string_view volume : missing_volumes(container["volumeMounts"]))
      mounts.push_back(fmt::format(R"({{"name": "{0}", "mountPath": "/{0}", "readOnly": true}})", volume));
    edits_.prepend(container, "volumeMounts", mounts);
    if (needs_node_name(options_) && container["env"].item_with("name", kNodeVariable).is_null()) {
      edits_.prepend(
          container, "env",
          {fmt::format(R"({{"name": "{}", "valueFrom": {{"fieldRef": {{"fieldPath": "spec.nodeName"}}}}}})",
                       kNodeVariable)});
    }
    return true;
  }

  std::string cautions(const PodTemplate& pod, const YamlNode& container) const {
    Strings said;
    if (options_.hold && container["startupProbe"].is_null() && !container["livenessProbe"].is_null())
      said.emplace_back("add a startupProbe, or its livenessProbe will end the hold");
    if (options_.hold && pod.group != nullptr && (*pod.object)["spec"]["startupPolicy"].text == "LeaderReady")
      said.emplace_back("set startupPolicy: LeaderCreated, or no worker will exist while the leader is held");
    return join(said, "; ");
  }

  std::vector<std::string_view> missing_volumes(const YamlNode& list) const {
    std::vector<std::string_view> names{kGateName};
    if (!options_.policy.empty()) names.push_back(kPolicyVolume);
    std::erase_if(names, [&](std::string_view name) { return !list.item_with("name", name).is_null(); });
    return names;
  }

  // The policy travels in an annotation: it needs no second object, and a new one rolls the pods.
  void supply_pod(const PodTemplate& pod, const YamlNode& server) {
    const YamlNode& spec = pod.spec();
    const YamlNode& copier = spec["initContainers"].item_with("name", kGateName);
    if (copier.is_null()) {
      edits_.prepend(spec, "initContainers", {init_container(pod, server, options_.image)});
    } else if (!options_.image.empty() && copier["image"].text != options_.image) {
      edits_.set(copier, {"image"}, json_text(options_.image));
    }
    edits_.prepend(spec, "volumes", transformed(missing_volumes(spec["volumes"]), [](std::string_view name) {
                     if (name == kGateName)
                       return std::string(R"({"name": "railcheck", "emptyDir": {"sizeLimit": "32Mi"}})");
                     return fmt::format(
                         R"({{"name": "{}", "downwardAPI": {{"items": [{{"path": "policy.toml", )"
                         R"("fieldRef": {{"fieldPath": "metadata.annotations['{}']"}}}}]}}}})",
                         kPolicyVolume, kPolicyAnnotation);
                   }));
    if (!options_.policy.empty() &&
        (*pod.pod)["metadata"]["annotations"][kPolicyAnnotation].text != options_.policy)
      edits_.set(*pod.pod, {"metadata", "annotations", std::string(kPolicyAnnotation)},
                 json_text(options_.policy));
  }

  const InjectOptions& options_;
  Strings gate_;
  Strings entrypoint_;
  YamlEdits edits_;
  Injection done_;
};

// What must stay as it was in a pod: all of the containers that are not gated.
std::string untouched_part(const PodTemplate& pod, const Strings& servers) {
  std::string text;
  for (const char* list : {"initContainers", "containers"}) {
    for (const YamlNode* container : pod.spec()[list].items) {
      const std::string& name = (*container)["name"].text;
      if (name != kGateName) text += yaml_as_flow(has(servers, name) ? (*container)["args"] : *container);
    }
  }
  return servers.empty() ? yaml_as_flow(*pod.pod) : text;
}

// An edit to an anchor's text also changes every alias of it.
Result<> verify_injection(const Manifests& before, const std::string& text, const InjectOptions& options) {
  constexpr std::string_view kAdvice = "write out its YAML anchors first, as `kubectl kustomize` does";
  Manifests after;
  if (!after.add(text, "") || after.templates.size() != before.templates.size() ||
      GateInjector(options, {}).inject(after).text != text)
    return fail("the gate cannot be added to YAML in this layout; {}", kAdvice);
  for (size_t i = 0; i < before.templates.size(); ++i) {
    const PodTemplate& pod = before.templates[i];
    const Strings servers = transformed(analysis::manifest::serving_containers(pod, options.container),
                                        [](const YamlNode* server) { return (*server)["name"].text; });
    if (untouched_part(pod, servers) != untouched_part(after.templates[i], servers))
      return fail("{}: {} shares a list between a serving container and another; {}", pod.pod->place(),
                  pod.name, kAdvice);
  }
  return {};
}

}  // namespace

Result<Injection> inject_gate(std::string text, const std::string& file_name, const InjectOptions& options) {
  Manifests manifests;
  TRY(manifests.add(std::move(text), file_name));
  Strings entrypoint = TRY(with_context("--entrypoint", shell_split(options.entrypoint)));
  Injection injection = GateInjector(options, std::move(entrypoint)).inject(manifests);
  TRY(verify_injection(manifests, injection.text, options));
  return injection;
}

}  // namespace railcheck::control
