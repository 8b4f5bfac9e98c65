#include "analysis/checks/check.h"
#include "analysis/topology/essentials.h"
#include "cli/command.h"
#include "cli/gate.h"
#include "cli/install.h"
#include "cli/output.h"

namespace railcheck::cli {
namespace {

class CheckCommand final : public Command {
 public:
  void declare(Flags& flags) override {
    options_.declare_targets(flags);
    options_.declare_report(flags);
    install_.declare(flags);
    gate_.declare(flags);
  }

  Result<ExitCode> run() override {
    if (!gate_.wanted()) return judge();
    return gate_.run(options_, install_.wanted, [this] { return judge(); });
  }

 private:
  // The session ends with it, so the gate leaves no agent behind.
  Result<ExitCode> judge() const {
    const std::unique_ptr<Session> session =
        TRY(open_and_install(options_, install_, {.explain_verify = options_.explain_verify})).session;
    Report report = session->new_report("check");
    append(report.findings, checks::run_checks(session->topologies(), session->policy()));
    append(report.unverified, analysis::unseen_essentials(session->topologies()));
    return deliver(report, options_, session.get());
  }

  Options options_;
  InstallOptions install_;
  Gate gate_;
};

}  // namespace

std::unique_ptr<Command> make_check_command() { return std::make_unique<CheckCommand>(); }

}  // namespace railcheck::cli
