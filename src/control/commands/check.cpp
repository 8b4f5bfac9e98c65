#include "base/file.h"
#include "base/interrupt.h"
#include "base/process.h"
#include "control/commands/commands.h"
#include "control/commands/unstarted_pods.h"
#include "control/gate/placement.h"
#include "model/env_file.h"
#include "model/variables.h"

namespace railcheck::commands {
namespace {

// The script may have changed the directory since the gate was started.
void resume_in_script(Check& check) {
  const auto resolve = [&](std::string& path, size_t start) {
    if (path.size() > start && path[start] != '/' && path.substr(start) != "-")
      path.insert(start, check.script_folder + "/");
  };
  for (std::string* path : {&check.policy_file, &check.ibnetdiscover_file, &check.install.source_dir})
    resolve(*path, 0);
  for (std::string& root : check.connect.selection.roots) resolve(root, 0);
  for (std::string& file : check.output.files)
    resolve(file, enum_named<Format>(file.substr(0, file.find(':'))) ? file.find(':') + 1 : 0);
  // The shell has been given the file's variables, and has had its say since.
  WorkloadChoice& workload = check.connect.workload;
  if (!std::exchange(check.env_file, "").empty()) workload.environment = own_environment();
  if (workload.environment || (check.connect.selection.roots.empty() && !workload.pid)) return;
  for (const auto& [name, value] : fabric_variables(own_environment()))
    workload.command.insert(workload.command.begin(), {"env", fmt::format("{}={}", name, value)});
}

// Finds wrong usage before a hold rather than after it. Each file is read once, because it may be a pipe, and
// because the command must get the environment that was judged.
Result<> prepare_gate(Check& check) {
  if (check.command.empty()) return fail("--hold needs a command after --");
  if (check.connect.selection.names_remote_targets() || !check.connect.selection.snapshots.empty())
    return fail("the gate judges the machine that it runs on, so it takes no pods, hosts or snapshots");
  CablingOptions& cabling = check.connect.selection.cabling;
  if (cabling.listen_seconds > 0) return fail("the gate does not wait for a switch, so it takes no --listen");
  cabling.all_ports = false;
  WorkloadChoice& workload = check.connect.workload;
  workload.own = true;
  workload.command = check.command;
  if (!check.script_folder.empty()) resume_in_script(check);
  if (!check.env_file.empty())
    workload.environment = TRY(read_env_file(std::exchange(check.env_file, ""), own_environment())).variables;
  return {};
}

control::GatePlacement placement_of(const Check& check) {
  Environment environment = control::command_environment(check.connect.workload);
  // The shell that this gate was started by has read that file already.
  if (!check.script_folder.empty()) environment.erase("BASH_ENV");
  const Result<std::string> self = real_path("/proc/self/exe");
  Strings gate;
  if (self) {
    gate = {*self, "check"};
    gate.insert(gate.end(), check.arguments.begin(),
                std::find(check.arguments.begin(), check.arguments.end(), "--"));
    if (check.script_folder.empty())
      append(gate, {std::string(control::kScriptFolderFlag), real_path(".").value_or("/")});
  }
  return control::place_gate(check.command, environment, gate);
}

// The connections close when this returns, so the gate leaves no agent behind.
Result<ExitCode> check_targets(const Check& check, Targets targets, const control::OnVerdict& on_verdict,
                               const std::string& doubt = "") {
  TRY(control::install_tools(targets, check.install, {.explain_verify = check.conclude.verify}));
  const bool each_pass = control::lists_passes(check.output) || check.conclude.verify || !check.only.empty();
  const auto passes = each_pass ? control::Passes::of_each_target : control::Passes::one_of_each_check;
  Report report = doubt.empty() ? targets.inspection.checked_report("check", passes)
                                : control::report_without_settings(targets.inspection, doubt);
  append(report.findings, diagnose_pods(targets));
  return check.finish(report, targets, on_verdict);
}

Result<ExitCode> gate_command(Check& check) {
  TRY(prepare_gate(check));
  const control::GatePlacement placement = placement_of(check);
  if (!placement.command.empty())
    return control::start_gated_script(placement.command, check.connect.workload);
  const Policy policy = TRY(check.load_policy());
  return control::run_gate(
      {check.command, check.hold_seconds, check.conclude.strict, check.install.wanted, check.verdict_only},
      check.connect, [&](const control::OnVerdict& on_verdict) -> Result<ExitCode> {
        return check_targets(check, TRY(check.open_targets(policy)), on_verdict, placement.doubt);
      });
}

}  // namespace

Result<ExitCode> Check::run() {
  if (!manifests.empty()) return check_manifests();
  if (command.empty() && !hold_seconds) return check_targets(*this, TRY(open_targets()), nullptr);
  Result<ExitCode> code = gate_command(*this);
  if (!code) control::write_termination_log({"railcheck: " + code.error().message});
  return code;
}

Result<ExitCode> Release::run() {
  connect.selection.node_facts.clear();
  const Targets targets = TRY(open_targets());
  const bool released = TRY(control::release_gates(targets, list_only, output));
  return released && !interrupted() ? ExitCode::ok : ExitCode::unverified;
}

}  // namespace railcheck::commands
