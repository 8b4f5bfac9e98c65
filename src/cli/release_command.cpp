#include "base/parallel.h"
#include "base/quote.h"
#include "base/secrets.h"
#include "cli/command.h"
#include "cli/output.h"
#include "model/document.h"
#include "protocol/gate.h"

namespace railcheck::cli {
namespace {

struct TargetRelease {
  std::string name;
  std::vector<protocol::HeldGate> gates;
  std::string error;
  RAILCHECK_FIELDS(name, gates, error)
};

struct ReleaseDocument {
  int schema = kSchema;
  std::vector<TargetRelease> targets;
  RAILCHECK_FIELDS(schema, targets)
};

TargetRelease release_on(fleet::Fleet& fleet, const Host& host, const protocol::ReleaseGates& request,
                         double seconds) {
  if (host.unreachable) return {.name = host.target.name, .error = *host.unreachable};
  Result<std::vector<protocol::HeldGate>> gates = fleet.connect(host.target).and_then([&](const auto& agent) {
    return agent->call({.name = "files", .as_workload = false}, request, seconds);
  });
  if (!gates) return {.name = host.target.name, .error = gates.error().message};
  return {.name = host.target.name, .gates = *std::move(gates)};
}

std::string release_text(const std::vector<TargetRelease>& targets, bool list_only) {
  std::string text;
  const auto say = [&](const TargetRelease& target, const std::string& what) {
    text += printable(target.name + ": " + without_secrets(what)) + "\n";
  };
  for (const TargetRelease& target : targets) {
    if (target.gates.empty())
      say(target, target.error.empty() ? "no gate is held" : "not reached: " + target.error);
    for (const auto& [pid, error] : target.gates) {
      const std::string_view state = !error.empty() ? "cannot release" : list_only ? "holding:" : "released";
      say(target, fmt::format("{} process {}{}{}", state, pid, error.empty() ? "" : ": ", error));
    }
  }
  return text;
}

bool is_released(const TargetRelease& target) {
  const auto still_holds = [](const protocol::HeldGate& gate) { return !gate.error.empty(); };
  return target.error.empty() && find_where(target.gates, still_holds) == nullptr;
}

class ReleaseCommand final : public Command {
 public:
  void declare(Flags& flags) override {
    flags.flag("--status", request_.list_only, "List the held gates, and release none");
    options_.declare_output(flags);
    options_.declare_targets(flags);
  }

  Result<ExitCode> run() override {
    const std::unique_ptr<Session> session = TRY(Session::open(options_));
    fleet::Fleet* fleet = TRY(session->live_fleet("release"));
    ReleaseDocument document;
    document.targets.resize(session->hosts().size());
    parallel_for(document.targets.size(), fleet->capacity(), [&](size_t i) {
      document.targets[i] =
          release_on(*fleet, session->hosts()[i], request_, options_.selection.timeout_seconds);
    });
    const ExitCode code =
        TRY(deliver([&] { return release_text(document.targets, request_.list_only); },
                    [&] { return to_json(document, JsonStyle::indented); }, options_, nullptr));
    return std::all_of(document.targets.begin(), document.targets.end(), is_released) ? code
                                                                                      : ExitCode::unverified;
  }

 private:
  Options options_;
  protocol::ReleaseGates request_;
};

}  // namespace

std::unique_ptr<Command> make_release_command() { return std::make_unique<ReleaseCommand>(); }

}  // namespace railcheck::cli
