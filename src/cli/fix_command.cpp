#include "analysis/checks/check.h"
#include "analysis/topology/essentials.h"
#include "base/clock.h"
#include "cli/command.h"
#include "cli/output.h"
#include "model/waivers.h"
#include "render/fix_script.h"

namespace railcheck::cli {
namespace {

class FixCommand final : public Command {
 public:
  void declare(Flags& flags) override {
    options_.declare_targets(flags);
    options_.declare_output(flags);
  }

  Result<ExitCode> run() override {
    const std::unique_ptr<Session> session = TRY(Session::open(options_));
    Report report = session->new_report("fix");
    append(report.findings, checks::run_checks(session->topologies(), session->policy()));
    const Strings unseen = analysis::unseen_essentials(session->topologies());
    append(report.unverified, unseen);
    apply_policy(report, session->policy(), utc_timestamp(unix_seconds()));
    const auto script = [&] { return render::fix_script(report, session->hosts()); };
    const auto findings = [&] {
      conclude(report, false);
      std::erase_if(report.findings, [](const Finding& finding) { return !is_fault(finding.status); });
      return report_to_json(report);
    };
    const ExitCode code = TRY(deliver(script, findings, options_, session.get()));
    for (const std::string& reason : unseen) tell("railcheck: " + reason);
    return unseen.empty() ? code : ExitCode::unverified;
  }

 private:
  Options options_;
};

}  // namespace

std::unique_ptr<Command> make_fix_command() { return std::make_unique<FixCommand>(); }

}  // namespace railcheck::cli
