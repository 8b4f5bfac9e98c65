#include <limits>

#include "base/units.h"
#include "cli/command.h"
#include "cli/common_flags.h"

namespace railcheck::cli {
namespace {

constexpr double kUsualProbeSeconds = 300;
// A target that hangs holds up the others for this long, once.
constexpr double kWatchTimeoutSeconds = 20;

Result<double> period_seconds(std::string_view text) {
  constexpr double kShortest = 0.01;  // the kernel caches a port's counters for this long
  const double seconds = TRY(parse_seconds(text));
  if (seconds < kShortest) return fail("it must be at least {}", format_seconds(kShortest));
  return seconds;
}

}  // namespace

void declare(Flags& flags, commands::Watch& command) {
  const auto set_probe = [&command](const std::string& given) -> Result<> {
    command.probe_seconds = given.empty() ? kUsualProbeSeconds : TRY(period_seconds(given));
    return {};
  };
  flags.group("Watching");
  flags.parsed("--interval", "TIME", command.interval_seconds, period_seconds, "How often to look (30s)");
  flags.parsed("--count", "N", command.count, whole_number(1, std::numeric_limits<int>::max()),
               "End after this many intervals");
  flags.optional_value("--probe", "TIME", set_probe, "Also run `test -t ping` this often (5m)");
  flags.text("--on-node", "NAME", command.connect.selection.own_node,
             "In the DaemonSet's pod: the name of its node");
  flags.parsed("--listen", "ADDRESS:PORT", command.listen, watch::parse_listen_address,
               "Serve /metrics and /healthz there");
  declare_output(flags, command, "prometheus:FILE", "Rewrite this file of metrics at each interval");
  command.connect.selection.timeout_seconds = kWatchTimeoutSeconds;
  command.connect.selection.node_facts.clear();
  declare_targets(flags, command);
}

}  // namespace railcheck::cli
