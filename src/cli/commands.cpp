#include "base/text.h"
#include "base/units.h"
#include "cli/common_flags.h"
#include "cli/parser.h"
#include "cli/run.h"
#include "control/gate/placement.h"
#include "render/inventory/inventory.h"

namespace railcheck::cli {
namespace {

constexpr double kDefaultHoldSeconds = 3600;
constexpr double kUsualWatchSeconds = 2;
constexpr double kShortestInterval = 0.1;  // drivers cache their counters

Result<double> counting_seconds(std::string_view text) {
  const double seconds = TRY(parse_seconds(text));
  if (seconds < kShortestInterval) return fail("it must be at least {}", format_seconds(kShortestInterval));
  return seconds;
}

// For a flag whose value may be left out.
Flags::Setter seconds_into(std::optional<double>& seconds, double usual,
                           Result<double> (*parse)(std::string_view)) {
  return [&seconds, usual, parse](const std::string& given) -> Result<> {
    seconds = given.empty() ? usual : TRY(parse(given));
    return {};
  };
}

Result<analysis::SmRevision> revision_named(std::string_view name) {
  return one_of<analysis::SmRevision>(lower(name));
}

void declare(Flags& flags, commands::Check& command) {
  declare_targets(flags, command);
  declare_cabling(flags, command);
  declare_report(flags, command);
  declare_only(flags, command);
  declare_install(flags, command);
  flags.group("Before applying");
  flags.repeated(
      "--manifest", "FILE", command.manifests,
      "Judge these rendered Kubernetes manifests; any targets are the nodes that they will run on");
  flags.group("");  // left out of --help: the gate passes these to itself
  flags.text(std::string(control::kScriptFolderFlag), "DIR", command.script_folder, "");
  flags.flag(std::string(control::kVerdictOnlyFlag), command.verdict_only, "");
  flags.group("The gate");
  flags.optional_value("--hold", "DURATION",
                       seconds_into(command.hold_seconds, kDefaultHoldSeconds, parse_seconds),
                       "Wait first, until `railcheck release` or this long (1h)");
  flags.text("--on-node", "NAME", command.connect.selection.own_node,
             "The pod's node, for waivers that name it");
  flags.trailing_command(command.command, "Become this command if the verdict allows");
}

void declare(Flags& flags, commands::Inject& command) {
  control::InjectOptions& gate = command.gate;
  flags.text("FILE", "FILE", command.input, "Rendered Kubernetes manifests; - for standard input");
  flags.text("--image", "IMAGE", gate.image, "railcheck's image, from which an init container copies it");
  flags.text("-c,--container", "NAME", gate.container, "The container to gate; by default the serving one");
  flags.text("--entrypoint", "COMMAND", gate.entrypoint,
             "The image's own, for a container without `command`");
  flags.repeated("-o,--output", "FILE", command.output.files, "Write to this file");
  flags.group("The gate");
  declare_stacks(flags, command);
  flags.text("--policy", "FILE", command.policy_file, "Mount this policy in the pods");
  const auto set_hold = [&gate](const std::string& given) -> Result<> {
    if (!given.empty()) TRY(parse_seconds(given));
    gate.hold = given;
    return {};
  };
  flags.optional_value("--hold", "DURATION", set_hold,
                       "Wait first, until `railcheck release` or this long (1h)");
  flags.flag("--warn-only", gate.warn_only, "Report a fault, and start the server all the same");
  flags.flag("--strict", command.conclude.strict, "Do not start the server unless all could be seen");
}

void declare(Flags& flags, commands::Release& command) {
  flags.flag("--status", command.list_only, "List the held gates, and release none");
  declare_output(flags, command);
  declare_targets(flags, command);
}

void declare(Flags& flags, commands::Show& command) {
  flags.text("SECTION", "SECTION", command.section,
             "One of " + join(render::section_names(), ", ") + "; if left out, all but counters");
  declare_cabling(flags, command);
  declare_output(flags, command);
  declare_targets(flags, command);
}

void declare(Flags& flags, commands::Counters& command) {
  flags.group("Counters");
  flags.parsed("--duration", "TIME", command.seconds, counting_seconds, "For how long (default: 5s)");
  flags.optional_value("--watch", "INTERVAL",
                       seconds_into(command.watch_seconds, kUsualWatchSeconds, counting_seconds),
                       "Print what moves, every 2s or INTERVAL; alone, until Ctrl-C");
  flags.repeated("-r,--device", "GLOB", command.devices, "Only these RDMA devices or interfaces");
  flags.trailing_command(command.command, "Count while this command runs, here");
  declare_targets(flags, command);
  declare_report(flags, command);
}

void declare(Flags& flags, commands::Env& command) {
  const auto set_format = [&command](const std::string& name) -> Result<> {
    command.kubernetes = name == "kubernetes" || name == "k8s" || name == "yaml";
    if (!command.kubernetes && !has(Strings{"shell", "text", "json"}, name))
      return fail("'{}' is not shell, kubernetes or json", name);
    command.output.format = name == "json" ? control::Format::json : control::Format::text;
    return {};
  };
  flags.parsed("--gpu", "N", command.gpu, whole_number(0, 1023), "For the rank on this GPU alone");
  flags.group("Output");
  flags.option("--format", "FORMAT", set_format, "shell, kubernetes or json (shell)");
  flags.repeated("-o,--output", "FILE", command.output.files, "Write to this file");
  declare_targets(flags, command);
}

void declare(Flags& flags, commands::DeepEp& command) {
  analysis::SmFlags& model = command.model;
  flags.group("The model (what is left out comes from the targets)");
  flags.parsed("--nodes", "N", model.nodes, whole_number(1, 4096), "NVLink domains (2)");
  flags.parsed("--gpus", "N", model.gpus, whole_number(1, 1024), "GPUs in each (8)");
  flags.parsed("--experts", "N", model.experts, whole_number(1, 1 << 20), "Routed experts (256)");
  flags.parsed("--topk", "N", model.topk, whole_number(1, 4096), "Experts for each token (8)");
  flags.parsed("--rdma-gbs", "GB/S", model.rdma_gbs, positive_number,
               "RDMA bandwidth of each GPU: 50 for 400 Gb/s. With this, no target is needed");
  flags.parsed("--nvlink-gbs", "GB/S", model.nvlink_gbs, positive_number,
               "NVLink bandwidth of each GPU (860.6)");
  flags.parsed("--sms", "N", model.sms, whole_number(2, 4096), "SMs of each GPU (148)");
  flags.parsed("--revision", "A|B", model.revision, revision_named, "Of DeepEP's model (B)");
  flags.flag("--no-hybrid", model.no_hybrid, "Ranks send directly, not through a GPU of the far node");
  flags.flag("--no-overlap", model.no_overlap, "Communication does not overlap with computation");
  declare_output(flags, command);
  declare_targets(flags, command);
}

void declare(Flags& flags, commands::Fix& command) {
  flags.flag("--persist", command.persist, "Print all wanted settings, with a systemd unit for every boot");
  declare_targets(flags, command);
  declare_output(flags, command);
}

void declare(Flags& flags, commands::TakeSnapshot& command) {
  flags.flag("--redact", command.redacted,
             "Replace names, addresses and serial numbers; the findings stay the same");
  declare_only(flags, command);
  declare_cabling(flags, command);
  declare_output(flags, command);
  declare_targets(flags, command);
}

void declare(Flags& flags, commands::Diff& command) {
  flags.text("A", "FILE", command.before, "The earlier, or the good, snapshot or report");
  flags.text("B", "FILE", command.after, "The later, or the bad, one");
  flags.parsed("--fail-on", "LEVEL", command.fail_on, one_of<FailOn>,
               "Exit 1 not on every change for the worse, but only on a new failure (fail), on any change "
               "but an improvement (warn), or never");
  declare_output(flags, command);
}

void declare(Flags& flags, commands::Explain& command) {
  flags.repeated("FILE", "FILE...", command.inputs,
                 "Logs, tools' output, folders or globs; a saved report; a check's id; - for standard input");
  flags.flag("--logs", command.logs, "Fetch the pods' logs, those of their previous containers too");
  flags.parsed("--expect-gbps", "RATE", command.expect_gbps, parse_gbps,
               "The rate that a benchmark's link should reach");
  flags.flag("--parsed", command.parsed, "Print what was read, as JSON, and judge nothing");
  declare_only(flags, command);
  declare_targets(flags, command);
  declare_report(flags, command);
}

template <typename C>
Result<ExitCode> run_as(const CommandEntry& entry, const Strings& arguments) {
  C command;
  command.connect.local_agent = run_local_agent;
  if constexpr (requires { command.arguments; }) command.arguments = arguments;
  const std::string help = TRY(parse_flags(entry, arguments, [&](Flags& flags) { declare(flags, command); }));
  return help.empty() ? command.run() : print_help(help);
}

}  // namespace

std::vector<CommandEntry> all_commands() {
  return {
      {"check",
       "Read-only verdict on the fabric; with -- COMMAND, the gate before it",
       run_as<commands::Check>,
       {"-n llm -l llm-d.ai/role --for nixl", "-n llm lws/decode deploy/prefill",
        "--host 'gpu[01-16]' -o html:report.html", "--manifest rendered.yaml",
        "--for nccl -- vllm serve MODEL"}},
      {"inject",
       "Add the gate to Kubernetes manifests",
       run_as<commands::Inject>,
       {"decode.yaml --image REGISTRY/railcheck:TAG", "- --warn-only --policy policy.toml"}},
      {"release", "Let held gates go on", run_as<commands::Release>, {"-n llm -l llm-d.ai/role"}},
      {"show",
       "Inventory: host, NICs, cables, topology, drivers, GIDs, QoS, routes, workload, counters",
       run_as<commands::Show>,
       {"topo", "drivers --host 'gpu[01-16]'"}},
      {"test",
       "Send traffic on every rail, judge it, and name the part at fault",
       run_as<commands::Test>,
       {"--host 'gpu[01-16]' --dry-run", "-n llm -l llm-d.ai/role -t rdma,nccl"}},
      {"counters",
       "What moved in the NICs' counters, and what it means",
       run_as<commands::Counters>,
       {"--host gpu01,gpu02 --duration 30s", "--watch=5s"}},
      {"watch",
       "Keep judging the fabric, report what changes, and export metrics",
       run_as<commands::Watch>,
       {"--listen 127.0.0.1:9747", "-n llm -l llm-d.ai/role --probe --format json"}},
      {"env",
       "The NCCL, NVSHMEM, UCX and DeepEP variables that a target needs",
       run_as<commands::Env>,
       {"--for nccl,nixl", "-n llm --pod decode-0 --for deepep --format kubernetes"}},
      {"deepep",
       "DeepEP's SM count as it will be chosen, and as it should be",
       run_as<commands::DeepEp>,
       {"-n llm --pod decode-0 --nodes 4", "--nodes 2 --rdma-gbs 50"}},
      {"fix",
       "Print a shell script that mends the findings; it is never run",
       run_as<commands::Fix>,
       {"--host 'gpu[01-16]' -o fix.sh", "--host 'gpu[01-16]' --persist -o install.sh"}},
      {"snapshot",
       "Save the facts of all targets",
       run_as<commands::TakeSnapshot>,
       {"--host 'gpu[01-16]' -o good.json", "--from good.json --only gpu07 --redact -o for-the-vendor.json"}},
      {"diff",
       "What changed between two snapshots or two reports",
       run_as<commands::Diff>,
       {"good.json today.json"}},
      {"explain",
       "Find the first cause in a job's logs, judge a tool's output, or describe a check",
       run_as<commands::Explain>,
       {"--logs -n llm -l llm-d.ai/role", "logs/ 'slurm-812*.out'", "pcie.link-width"}},
  };
}

}  // namespace railcheck::cli
