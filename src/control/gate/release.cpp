#include "base/parallel.h"
#include "base/quote.h"
#include "base/secrets.h"
#include "control/gate/gate.h"
#include "model/document.h"
#include "protocol/gate.h"

namespace railcheck::control {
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
  return target.error.empty() && !any_of(target.gates, still_holds);
}

}  // namespace

Result<bool> release_gates(const Targets& targets, bool list_only, const OutputOptions& output) {
  fleet::Fleet& fleet = *TRY(targets.connections.live_fleet("release"));
  const std::vector<Host>& hosts = targets.inspection.hosts();
  ReleaseDocument document{.targets = std::vector<TargetRelease>(hosts.size())};
  parallel_for(hosts.size(), fleet.capacity(), [&](size_t i) {
    document.targets[i] =
        release_on(fleet, hosts[i], {list_only}, targets.connections.selection.timeout_seconds);
  });
  TRY(write_text_or_json([&] { return release_text(document.targets, list_only); },
                         [&] { return to_json(document, JsonStyle::indented); }, output));
  return std::ranges::all_of(document.targets, is_released);
}

}  // namespace railcheck::control
