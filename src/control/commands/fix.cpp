#include "analysis/checks/wanted_state.h"
#include "base/clock.h"
#include "base/name_ranges.h"
#include "base/text.h"
#include "control/commands/commands.h"
#include "model/waivers.h"
#include "render/fix_script.h"

namespace railcheck::commands {
namespace {

// By target, for one target on each machine. A machine that no target shows the network of is unverified.
NameMap<Strings> settings_to_keep(const Inspection& inspection, const Report& report, Strings& unverified) {
  NameMap<std::vector<Finding>> faults;
  for (const Finding& finding : report.findings) {
    if (is_fault(finding.status)) faults[finding.target].push_back(finding);
  }
  std::vector<const analysis::Topology*> reached = inspection.reached();
  sort_by(reached, [](const analysis::Topology* each) { return each->host->target.kind == TargetKind::pod; });
  NameMap<Strings> settings;
  Strings without;
  for (const auto& [machine, targets] :
       group_by(reached, [](const analysis::Topology* each) { return each->host->machine_id(); })) {
    const bool found = any_of(targets, [&](const analysis::Topology* const* topology) {
      const std::string& name = (*topology)->host->target.name;
      Strings lines = analysis::checks::wanted_state(**topology, inspection.policy(), faults[name]);
      return !lines.empty() && settings.emplace(name, std::move(lines)).second;
    });
    if (!found) without.push_back((*targets.front())->host->target.name);
  }
  if (!without.empty()) {
    unverified.push_back(fmt::format(
        "no settings to keep were seen on {}: --persist needs the machine itself (--host), with its rails",
        list_of(fold_names(without))));
  }
  return settings;
}

}  // namespace

Result<ExitCode> Fix::run() const {
  if (persist && output.format == Format::json) return fail("--persist writes a script, not json");
  const Inspection inspection = TRY(open_targets()).inspection;
  Report report = inspection.checked_report("fix", control::Passes::one_of_each_check);
  Strings unverified = report.unverified;
  apply_policy(report, inspection.policy(), utc_timestamp(unix_seconds()));
  const auto findings = [&] {
    railcheck::conclude(report, false);
    std::erase_if(report.findings, [](const Finding& finding) { return !is_fault(finding.status); });
    return report_to_json(report);
  };
  if (persist) {
    const NameMap<Strings> settings = settings_to_keep(inspection, report, unverified);
    return finish([&] { return render::persist_script(report, inspection.hosts(), settings); }, findings,
                  unverified);
  }
  return finish([&] { return render::fix_script(report, inspection.hosts()); }, findings, unverified);
}

}  // namespace railcheck::commands
