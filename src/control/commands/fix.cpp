#include "base/clock.h"
#include "control/commands/commands.h"
#include "model/waivers.h"
#include "render/fix_script.h"

namespace railcheck::commands {

Result<ExitCode> Fix::run() const {
  const Inspection inspection = TRY(open_targets()).inspection;
  Report report = inspection.checked_report("fix");
  const Strings unverified = report.unverified;
  apply_policy(report, inspection.policy(), utc_timestamp(unix_seconds()));
  const auto findings = [&] {
    railcheck::conclude(report, false);
    std::erase_if(report.findings, [](const Finding& finding) { return !is_fault(finding.status); });
    return report_to_json(report);
  };
  return finish([&] { return render::fix_script(report, inspection.hosts()); }, findings, unverified);
}

}  // namespace railcheck::commands
