// The long measurements: a soak of the whole fabric, and the watch of ports whose flows were disturbed.

#include <cmath>

#include "base/clock.h"
#include "base/interrupt.h"
#include "base/units.h"
#include "control/fabric/pairwise_run.h"

namespace railcheck::fabric {
namespace {

using analysis::Setup;

constexpr int kMostWatches = 7;
constexpr double kWatchSeconds = 3;
constexpr double kShortestSoakFlowSeconds = 2;
constexpr double kMostSoakRounds = 60;  // which bounds the report, however long the soak

Setup setup_of(const LoggedTrial& logged) {
  if (logged.stage == Stage::soak) return Setup::soak;
  if (logged.stage == Stage::watch) return Setup::watched;
  return logged.visit == Visit::first || logged.stage == Stage::all_rails ? Setup::matrix : Setup::alone;
}

void add_to_timeline(PortSoak& port, const Trial& trial, double started) {
  const analysis::Sample* sample = trial.worst();
  if (sample == nullptr) return;
  const double worst = trial.worst_gbps().value_or(0);
  const bool stalled = sample->reading.error || trial.stall_seconds() > 0;
  port.worst_gbps = port.timeline.empty() ? worst : std::min(port.worst_gbps, worst);
  port.expected_gbps = sample->grade.expected ? sample->grade.expected : port.expected_gbps;
  port.stalls += stalled ? 1 : 0;
  port.packets += trial.packets;
  port.lost_packets += trial.gaps;
  port.timeline.push_back({trial.started - started, worst, stalled, trial.gaps});
}

}  // namespace

void soak(PairwiseRun& pairwise, const Paths& paths, const analysis::Judge& judge, Report& report) {
  const std::optional<Series> series = pairwise.load_series();
  const std::optional<double> seconds = pairwise.context().options.soak_seconds;
  const std::vector<Round> rounds = pairwise.schedule(paths, Exclusive::port);
  if (!series || !seconds || rounds.empty()) return;
  const Layout& layout = pairwise.layout();
  std::vector<PortSoak> ports;
  ports.reserve(layout.ports.size());
  for (const analysis::Port& port : layout.ports) ports.push_back({layout.targets[port.target], port.device});

  const double started = monotonic_seconds();
  const Deadline end = Deadline::after(*seconds);
  // Each path has its turn, even in a soak that is too short for that.
  for (size_t turn = 0; (!end.passed() || turn < rounds.size()) && !interrupted(); ++turn) {
    const Job job{
        .name = "soak, " + format_seconds(std::ceil(end.seconds_left())) + " left",
        .series = [&](Path) { return std::vector{*series}; },
        .watch_counters = true,
        .seconds = std::max(kShortestSoakFlowSeconds,
                            *seconds / std::max(kMostSoakRounds, static_cast<double>(rounds.size())))};
    for (Trial& trial : pairwise.run({rounds[turn % rounds.size()]}, job)) {
      const Trial& kept = pairwise.keep(std::move(trial), judge, Stage::soak).trial;
      add_to_timeline(ports[kept.path.from], kept, started);
      if (kept.path.to != kept.path.from) add_to_timeline(ports[kept.path.to], kept, started);
    }
    if (!has(pairwise.runner().usable(), true)) break;
  }
  std::erase_if(ports, [](const PortSoak& port) { return port.timeline.empty(); });
  append(report.soak, std::move(ports));
}

std::unique_ptr<analysis::IntermittentFaults> watch_ports(
    PairwiseRun& pairwise, const analysis::Judge& judge,
    const analysis::IntermittentFaults::PathFilter& explained) {
  const std::optional<Series> series = pairwise.load_series();
  for (int watches = 0;; ++watches) {
    std::vector<analysis::SeenTrial> seen;
    for (const LoggedTrial& logged : pairwise.log()) {
      if (series && logged.stage != Stage::cross_rail && logged.stage != Stage::lanes)
        seen.push_back({&logged.trial, setup_of(logged)});
    }
    auto faults = std::make_unique<analysis::IntermittentFaults>(pairwise.layout(), pairwise.context().policy,
                                                                 seen, explained);
    const auto [suspects, controls] = faults->next_watch(pairwise.runner().usable());
    if (suspects.empty() || watches == kMostWatches || interrupted()) return faults;

    Paths paths = suspects;
    append(paths, controls);
    const Job job{.name = "watching ports that were disturbed",
                  .series = [&](Path) { return std::vector{*series}; },
                  .watch_counters = true,
                  .together = true,
                  .seconds = kWatchSeconds};
    for (Trial& trial : pairwise.run(pairwise.schedule(paths, Exclusive::node_pair), job)) {
      const Visit visit = has(suspects, trial.path) ? Visit::retest : Visit::reference;
      pairwise.keep(std::move(trial), judge, Stage::watch, visit);
    }
  }
}

}  // namespace railcheck::fabric
