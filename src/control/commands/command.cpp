#include "control/commands/command.h"

#include "base/file.h"
#include "base/interrupt.h"
#include "base/quote.h"
#include "base/text.h"
#include "control/commands/finding_ids.h"
#include "model/env_file.h"
#include "model/policy_file.h"
#include "model/subset.h"
#include "parsers/capture.h"

namespace railcheck::commands {
namespace {

Result<> check_combination(const Command& command) {
  const fleet::Selection& selection = command.connect.selection;
  if (!selection.names_pods() && !selection.container.empty())
    return fail("--container needs pods: -n, -l or --pod");
  if (!selection.names_pods() && !selection.debug_image.empty()) {
    return fail("--debug-image needs pods: -n, -l or --pod");
  }
  if (!selection.own_node.empty() && selection.names_targets())
    return fail("--on-node names the machine that railcheck runs on, so it takes no other targets");
  if (command.connect.workload.pid && !selection.snapshots.empty()) {
    return fail("--pid cannot be used with --from: a snapshot holds one process");
  }
  if (command.conclude.verify && selection.names_saved_targets()) {
    return fail("--explain-verify needs live targets, not --from or --root");
  }
  if (const std::string& folder = command.install.source_dir; !folder.empty()) {
    if (!command.install.wanted) return fail("--source-dir needs --install-deps");
    if (!is_directory(folder)) return fail("--source-dir: {} is not a folder", folder);
  }
  return {};
}

}  // namespace

Result<Policy> Command::load_policy() const {
  Policy policy;
  if (!policy_file.empty()) {
    policy = TRY(read_policy(policy_file, to_strings(transformed(all_finding_ids(), &FindingId::id))));
  }
  for (const Stack stack : stacks) add_unique(policy.stacks, stack);
  if (profile) policy.profile = *profile;
  return policy;
}

Result<Targets> Command::open_targets() const {
  TRY(control::check_destinations(output));
  return open_targets(TRY(load_policy()));
}

Result<Targets> Command::open_targets(const Policy& policy) const {
  TRY(check_combination(*this));
  fleet::ConnectOptions options = connect;
  if (!env_file.empty()) {
    EnvFile file = TRY(read_env_file(env_file));
    options.workload.environment = std::move(file.variables);
    options.workload.command = std::move(file.command);
  }
  if (!ibnetdiscover_file.empty()) {
    options.selection.cabling.infiniband = TRY(parsers::read_capture(ibnetdiscover_file)).infiniband_cables;
    if (options.selection.cabling.infiniband.empty())
      return fail("--ibnetdiscover: {} lists no switch with a host on it", ibnetdiscover_file);
  }
  if (output.verbose) options.trace = [](const Strings& argv) { tell("+ " + shell_join(argv)); };
  return control::connect_and_inspect(std::move(options), policy);
}

Result<ExitCode> Command::finish(Report& report, const Targets& targets,
                                 const control::OnVerdict& on_verdict) const {
  TRY(control::conclude_report(report, targets, conclude));
  if (!only.empty()) {
    TRY(keep_only(report, only));
    railcheck::conclude(report, conclude.strict);
  }
  const ExitCode code = exit_code(report, output.fail_on);
  if (on_verdict) on_verdict(report, code);
  control::OutputOptions shown = output;
  shown.commands = output.commands || conclude.verify;
  TRY(control::write_report(report, shown));
  return code;
}

Result<ExitCode> Command::finish(const control::Renderer& text, const control::Renderer& json,
                                 const Strings& unverified) const {
  TRY(control::write_text_or_json(text, json, output));
  return exit_after_telling(unverified);
}

ExitCode exit_after_telling(const Strings& unverified) {
  for (const std::string& reason : unverified) tell("railcheck: " + reason);
  return unverified.empty() && !interrupted() ? ExitCode::ok : ExitCode::unverified;
}

}  // namespace railcheck::commands
