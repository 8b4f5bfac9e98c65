#pragma once

// One interval of `railcheck watch`: look, judge, and say what changed.

#include "control/watch/counter_rates.h"
#include "control/watch/finding_tracker.h"
#include "control/watch/host_reader.h"
#include "control/watch/probe_results.h"
#include "control/watch/rail_history.h"

namespace railcheck::watch {

inline constexpr FindingId kWatchTargets{"watch.targets", "The pods can be listed, and there are some",
                                         "A pod that watch does not know of is not judged."};
inline constexpr FindingId kWatchProbe{"watch.probe", "The probe reaches a verdict",
                                       "A probe that measured nothing says nothing about the paths."};

struct WatchOptions {
  double interval_seconds = 30;
  std::optional<double> probe_seconds;
  bool in_daemonset = false;
};

struct Interval {
  Report report;  // concluded, with the faults that have not cleared yet
  std::vector<render::RailSeries> rails;
  std::vector<Event> events;
};

class Watcher {
 public:
  Watcher(control::Targets targets, WatchOptions options);

  // The first call judges the inspection that the targets came with. The last one waits for a probe that
  // is under way.
  Result<Interval> next(bool is_last);

 private:
  std::vector<Host> read_hosts(std::vector<Finding>& findings);
  void add_history(Interval& interval, double now);
  void add_probe(Report& report, bool is_last);
  Report probe(std::vector<Host> hosts) const;

  control::Targets targets_;
  const Policy policy_;
  const WatchOptions options_;
  bool started_ = false;
  HostReader reader_;
  CounterRates rates_;
  NameMap<RailHistory> histories_;
  FindingTracker tracker_;
  ProbeResults probed_;
  Deadline next_probe_ = Deadline::after(0);
  Background<Report> probing_;
};

}  // namespace railcheck::watch
