#include "control/fleet/kubectl.h"

#include <cmath>
#include <set>

#include "base/interrupt.h"
#include "base/name_ranges.h"
#include "base/process.h"
#include "base/text.h"
#include "control/fleet/pods.h"
#include "model/document.h"

namespace railcheck::fleet {
namespace {

// The pods that the groups of these LeaderWorkerSet pods consist of: decode-0, decode-0-1 ...
Strings group_members(const std::vector<Candidate>& pods) {
  Strings names;
  std::set<std::string_view> groups;
  for (const Candidate& pod : pods) {
    // A group that is being deleted may be meant to go.
    if (pod.stage == PodStage::finished || !groups.insert(pod.target.job).second) continue;
    const std::string leader = replace_all(pod.target.job, "/", "-");
    for (int i = 0; i < pod.group_size; ++i)
      names.push_back(i == 0 ? leader : fmt::format("{}-{}", leader, i));
  }
  return names;
}

// A pod that was asked for stays a target while it does not exist, so that its loss is reported.
std::vector<Candidate> missing_pods(const Strings& names, const std::vector<Candidate>& found) {
  std::set<std::string_view> present;
  for (const Candidate& pod : found) present.insert(pod.target.name);
  std::vector<Candidate> missing;
  for (const std::string& name : names) {
    if (present.contains(name)) continue;
    missing.push_back({.target = {.name = name, .kind = TargetKind::pod, .address = name},
                       .unreachable = "the pod does not exist"});
  }
  return missing;
}

}  // namespace

Strings Kubectl::command(const std::string& kube_namespace, Strings arguments) const {
  Strings argv{"kubectl"};
  if (!selection_.kubeconfig.empty()) append(argv, {"--kubeconfig", selection_.kubeconfig});
  if (!selection_.context.empty()) append(argv, {"--context", selection_.context});
  if (!kube_namespace.empty()) append(argv, {"-n", kube_namespace});
  append(argv, std::move(arguments));
  return argv;
}

Result<std::string> Kubectl::output_of(const std::string& kube_namespace, Strings arguments) const {
  const std::string what = fmt::format("kubectl {} {}", arguments.at(0), arguments.at(1));
  const Strings argv = command(kube_namespace, std::move(arguments));
  trace_(argv);
  ProcessOutput result = TRY(run_process({.argv = argv, .isolation = Isolation::session},
                                         Deadline::after(selection_.timeout_seconds), kMaxDocumentBytes));
  if (interrupted()) return fail("{}: interrupted", what);
  if (!result.exit_code)
    return fail("{}: no answer within {}", what, format_seconds(selection_.timeout_seconds));
  if (*result.exit_code != 0) return fail("{}: {}", what, last_line(result.errors));
  return std::move(result.output);
}

Result<std::vector<Kubectl::PodQuery>> Kubectl::pod_queries() const {
  Strings words;
  for (const std::string& names : selection_.pods)
    append(words, TRY(with_context("--pod", expand_names(names))));
  std::vector<PodQuery> queries;
  Strings names;
  for (const std::string& word : words) {
    const WorkloadName given = parse_workload_name(word).value_or(WorkloadName{"pod", word});
    if (given.name.starts_with('-') || contains(given.name, "/"))
      return fail("'{}' is neither a pod's name nor one such as deploy/NAME, sts/NAME or lws/NAME", word);
    if (selection_.all_namespaces && given.kind != "leaderworkerset")
      return fail("{} is a name within one namespace, so give -n in place of -A", word);
    if (given.kind == "pod") {
      names.push_back(given.name);
      continue;
    }
    // A LeaderWorkerSet has no selector, and labels its pods itself.
    std::string selector = "leaderworkerset.sigs.k8s.io/name=" + given.name;
    if (given.kind != "leaderworkerset") {
      const std::string json =
          TRY(output_of(selection_.kube_namespace, {"get", given.kind, given.name, "-o", "json"}));
      selector = TRY(with_context(word, parse_workload_selector(json)));
    }
    queries.push_back(
        {{"-l", selector}, fmt::format("belongs to {} ", word), given.kind == "leaderworkerset"});
  }
  if (!names.empty()) queries.insert(queries.begin(), {names, "of those names is "});
  for (const std::string& label : selection_.labels)
    queries.push_back({{"-l", label}, fmt::format("matches the selector '{}' ", label)});
  if (queries.empty())
    queries.push_back({{}, selection_.all_namespaces ? "with GPUs, RDMA or an llm-d role is " : ""});
  return queries;
}

Result<std::vector<Candidate>> Kubectl::get_pods(const PodQuery& query, const Strings& nodes) const {
  Strings arguments{"get", "pods", "-o", "json"};
  append(arguments, query.arguments);
  if (selection_.all_namespaces) arguments.emplace_back("-A");
  const bool by_name = !query.arguments.empty() && query.arguments.front() != "-l";
  if (nodes.size() == 1 && !by_name) arguments.push_back("--field-selector=spec.nodeName=" + nodes.front());
  const bool may_miss_names = by_name && selection_.pods_may_be_gone;
  if (may_miss_names) arguments.emplace_back("--ignore-not-found");
  const std::string json = TRY(output_of(selection_.kube_namespace, arguments));
  std::vector<Candidate> pods;
  if (!may_miss_names || !json.empty()) pods = TRY(parse_pods(json, selection_.container));
  const bool whole_groups = query.of_groups && nodes.empty() && !selection_.all_namespaces;
  const std::vector<Candidate> missing = missing_pods(may_miss_names ? query.arguments
                                                      : whole_groups ? group_members(pods)
                                                                     : Strings{},
                                                      pods);
  const std::set<std::string_view> wanted(nodes.begin(), nodes.end());
  // -A alone would otherwise enter every pod of the cluster, etcd included.
  const bool whole_cluster = selection_.all_namespaces && query.arguments.empty();
  std::erase_if(pods, [&](const Candidate& pod) {
    return (!nodes.empty() && !wanted.contains(pod.target.node)) ||
           (whole_cluster && (!pod.uses_fabric || pod.stage == PodStage::finished));
  });
  for (Candidate& pod : pods) {
    if (selection_.all_namespaces) pod.target.name.insert(0, pod.target.kube_namespace + "/");
  }
  append(pods, missing);
  return pods;
}

Result<std::vector<Candidate>> Kubectl::find_pods() const {
  Strings nodes;
  for (const std::string& names : selection_.nodes)
    append(nodes, TRY(with_context("--node", expand_names(names))));
  for (std::string& node : nodes) {
    if (node.starts_with("node/")) node.erase(0, 5);
  }
  if (nodes.empty() && !selection_.nodes.empty()) return fail("--node: the list is empty");
  std::vector<Candidate> pods;
  std::set<std::string> seen;
  for (const PodQuery& query : TRY(pod_queries())) {
    std::vector<Candidate> matched = TRY(get_pods(query, nodes));
    if (matched.empty() && !selection_.pods_may_be_gone) {
      const std::string& space = selection_.kube_namespace;
      return fail("no pod {}in {}{}", query.description,
                  selection_.all_namespaces ? "any namespace"
                  : space.empty()           ? "the current namespace"
                                            : "namespace " + space,
                  nodes.empty() ? "" : " on " + list_of(fold_names(nodes)));
    }
    std::erase_if(matched, [&](const Candidate& pod) { return !seen.insert(pod.target.name).second; });
    append(pods, std::move(matched));
  }
  if (selection_.node_labels) add_node_labels(pods);
  return pods;
}

std::vector<Candidate> Kubectl::find_node_pods(const std::vector<Candidate>& pods) const {
  std::set<std::string_view> nodes;
  for (const Candidate& pod : pods) {
    const bool is_one = pod.target.kube_namespace == selection_.node_facts;
    if (pod.target.kind == TargetKind::pod && !pod.unreachable && !is_one) nodes.insert(pod.target.node);
  }
  if (nodes.empty() || selection_.node_facts.empty()) return {};
  std::vector<Candidate> found = output_of(selection_.node_facts, {"get", "pods", "-o", "json", "-l",
                                                                   "app.kubernetes.io/name=railcheck-node"})
                                     .and_then([](const std::string& json) { return parse_pods(json, ""); })
                                     .value_or(std::vector<Candidate>{});
  std::erase_if(found, [&](const Candidate& pod) {
    return pod.unreachable || !pod.target.host_network || nodes.erase(pod.target.node) == 0;
  });
  return found;
}

Fact<std::string> Kubectl::list(std::string_view kind, const std::string& kube_namespace) const {
  Strings arguments{"get", std::string(kind), "-o", "json"};
  if (kube_namespace.empty()) arguments.emplace_back("-A");
  Result<std::string> json = output_of(kube_namespace, std::move(arguments));
  if (!json) return gap_of(json.error());
  return *std::move(json);
}

Gap Kubectl::gap_of(const Error& error) {
  if (contains(error.message, "(Forbidden)")) return denied("this account may not read that");
  if (contains(error.message, "doesn't have a resource type"))
    return absent("the cluster has no such resource kind");
  return failed(error.message);
}

void Kubectl::add_node_labels(std::vector<Candidate>& pods) const {
  // Many users may not list nodes. They lose only the blame of group boundaries, which the test reports.
  const std::string table = output_of("", {"get", "nodes", "--show-labels", "--no-headers"}).value_or("");
  const auto nodes = parse_node_labels(table, selection_.group_label);
  for (Candidate& pod : pods) {
    if (const auto* labels = lookup(nodes, pod.target.node)) pod.target.node_labels = *labels;
  }
}

Result<> Kubectl::stream_log(const Target& pod, const ContainerRun& run,
                             const std::function<Result<>(std::string_view)>& sink) const {
  Strings arguments{"logs", pod.address, "-c", run.container, "--timestamps"};
  if (run.previous) arguments.emplace_back("--previous");
  const Strings argv = command(pod.kube_namespace, std::move(arguments));
  trace_(argv);
  Process process = TRY(Process::start({.argv = argv, .isolation = Isolation::session}));
  process.input().close();
  std::string errors;
  Deadline silence = Deadline::after(selection_.timeout_seconds);
  for (bool more = true; more;) {
    if (interrupted()) return fail("kubectl logs: interrupted");
    if (silence.passed())
      return fail("kubectl logs: nothing came for {}", format_seconds(selection_.timeout_seconds));
    wait_readable(process.output().get(), Deadline::after(0.1));
    read_tail(process.errors(), errors);
    std::string text;
    more = TRY(read_some(process.output().get(), text));
    if (text.empty()) continue;
    TRY(sink(text));
    silence = Deadline::after(selection_.timeout_seconds);
  }
  const ProcessOutput rest = finish(process, silence);
  if (rest.exit_code != 0) return fail("kubectl logs: {}", last_line(errors + rest.errors));
  return {};
}

Strings Kubectl::exec_command(const Target& pod, const Strings& remote, bool with_stdin) const {
  Strings arguments{"exec"};
  if (with_stdin) arguments.emplace_back("-i");
  arguments.push_back(pod.address);
  if (!pod.container.empty()) append(arguments, {"-c", pod.container});
  arguments.emplace_back("--");
  append(arguments, remote);
  return command(pod.kube_namespace, arguments);
}

Result<std::string> Kubectl::start_debug_container(const Target& pod) const {
  // An ephemeral container cannot be removed, nor its name used again.
  std::string name = fmt::format("railcheck-{:x}", std::llround(monotonic_seconds() * 1e3) + unix_seconds());
  const std::string keeper = fmt::format(
      "n={}; until [ -s /tmp/railcheck.pid ] || [ $n -le 0 ]; do sleep 1; n=`expr $n - 1`; done; "
      "read -r pid </tmp/railcheck.pid && while [ -d /proc/$pid ]; do sleep 1; done; true",
      std::llround(selection_.timeout_seconds));
  // The general profile grants SYS_PTRACE, with which the serving process's environment and files can be
  // read.
  TRY(output_of(pod.kube_namespace,
                {"debug", pod.address, "--image", selection_.debug_image, "--profile=general", "--target",
                 pod.container, "-c", name, "--", "sh", "-c", keeper}));
  const Deadline deadline = Deadline::after(selection_.timeout_seconds);
  while (!deadline.passed() && pause_for(0.3)) {
    const std::string json = TRY(output_of(pod.kube_namespace, {"get", "pod", pod.address, "-o", "json"}));
    if (TRY(with_context("the debug container did not start", ephemeral_container_runs(json, name))))
      return name;
  }
  return fail("the debug container did not start within {} (--timeout)",
              format_seconds(selection_.timeout_seconds));
}

}  // namespace railcheck::fleet
