#include "control/fabric/run_tests.h"

#include <cmath>

#include "base/interrupt.h"
#include "base/text.h"
#include "base/units.h"
#include "control/fabric/pairwise_run.h"

namespace railcheck::fabric {
namespace {

using analysis::Symptom;

constexpr int kMostReplannings = 4;
constexpr size_t kMostRoundsListed = 40;

Paths first_plan(const PairwiseRun& pairwise) {
  const TestOptions& options = pairwise.context().options;
  return plan_matrix(pairwise.layout(), pairwise.runner().usable(),
                     options.pairs == Pairs::all ? analysis::kAllPartners : options.partners);
}

void note_plan(const PairwiseRun& pairwise, Report& report) {
  const Layout& layout = pairwise.layout();
  const PortMask& usable = pairwise.runner().usable();
  size_t all_rounds = 0;
  double seconds = pairwise.context().options.soak_seconds.value_or(0);
  Strings lines;
  const auto add_stage = [&](std::string_view stage, const Paths& paths, Exclusive exclusive,
                             size_t measurements) {
    for (const Round& round : pairwise.schedule(paths, exclusive)) {
      seconds += static_cast<double>(measurements) *
                 pairwise.context().options.seconds.value_or(pairwise.test().usual_seconds);
      if (++all_rounds > kMostRoundsListed) continue;
      Strings flows;
      for (const Path path : round) flows.push_back(layout.name(path.from) + " > " + layout.name(path.to));
      lines.push_back(fmt::format("Round {}{}: {}", all_rounds, stage, list_of(flows, 8)));
    }
  };
  const Paths matrix = first_plan(pairwise);
  add_stage("", matrix, Exclusive::port, pairwise.series().size());
  add_stage(", across rails", cross_rail_paths(pairwise, usable), Exclusive::port, 2);
  if (pairwise.load_series())
    add_stage(", all rails at once", plan_all_rails(layout, usable), Exclusive::node_pair, 2);

  Strings series;
  for (const Series& one : pairwise.series()) {
    const std::string verb = pairwise.test().verbs.empty() ? "" : fmt::format("{} ", name_of(one.verb));
    series.push_back(fmt::format("{}{} at {}", verb, name_of(one.metric), format_bytes(one.bytes)));
  }
  report.notes.push_back(fmt::format(
      "{} would measure {} on {} between {}: {}, about {}, and retests of what fails.", pairwise.name(),
      list_of(series), count_of(matrix.size(), "path"), count_of(layout.ports.size(), "NIC"),
      count_of(all_rounds, "round"), format_seconds(std::ceil(seconds))));
  append(report.notes, std::move(lines));
  if (all_rounds > kMostRoundsListed)
    report.notes.push_back(fmt::format("... and {} more", all_rounds - kMostRoundsListed));
}

// Between rails, a dead path may be the network's design; that is for the cross-rail stage to say.
bool is_unrouted(const Layout& layout, const Trial& trial) {
  return layout.crosses_rails(trial.path) &&
         std::all_of(trial.samples.begin(), trial.samples.end(),
                     [](const analysis::Sample& sample) { return sample.reading.error == FlowError::dead; });
}

bool is_complete(const Trial& trial) {
  const analysis::Sample& last = trial.samples.back();
  return trial.worst() != nullptr && (last.informative() || last.reading.error == FlowError::unavailable);
}

// Whoever loses a partner on the way gets another.
std::vector<Trial> measure_matrix(PairwiseRun& pairwise) {
  const Paths planned = first_plan(pairwise);
  const Job job{.series = [&](Path) { return pairwise.series(); },
                .watch_counters = pairwise.watches_counters()};
  std::vector<Trial> trials;
  Paths paths = planned;
  for (int pass = 0; pass <= kMostReplannings && !paths.empty() && !interrupted(); ++pass) {
    append(trials, pairwise.run(pairwise.schedule(paths, Exclusive::port), job));
    Paths done;
    Paths unrouted;
    const PortMask& usable = pairwise.runner().usable();
    for (const Trial& trial : trials) {
      if (!is_complete(trial) || !usable[trial.path.from] || !usable[trial.path.to]) continue;
      (is_unrouted(pairwise.layout(), trial) ? unrouted : done).push_back(trial.path);
    }
    if (pass == 0 && done.size() == planned.size()) break;
    paths = plan_replacements(pairwise.layout(), usable, planned, done, unrouted);
  }
  return trials;
}

// The ports that have both sent and received with nothing worse than `tolerated`.
PortMask sound_ports(const PairwiseRun& pairwise, const analysis::RetestPlanner& planner, Symptom tolerated) {
  PortMask sends(pairwise.layout().ports.size());
  PortMask sound(sends.size());
  for (const analysis::Observation& seen : planner.observations()) {
    if (seen.symptom <= tolerated) sends[seen.path.from] = sound[seen.path.to] = true;
  }
  for (size_t port = 0; port < sound.size(); ++port)
    sound[port] = sound[port] && sends[port] && pairwise.runner().usable()[port];
  return sound;
}

bool lies_behind(const Layout& layout, const std::vector<analysis::Cause>& causes, Path path) {
  return find_where(causes, [&](const analysis::Cause& cause) { return covers(layout, cause.part, path); }) !=
         nullptr;
}

// The stages after the matrix. Each leaves out what those before it have explained.
void follow_up(PairwiseRun& pairwise, analysis::RetestPlanner& planner, const analysis::Judge& judge,
               Report& report) {
  const Layout& layout = pairwise.layout();
  pairwise.confirm_causes(planner, judge, Stage::matrix);
  std::vector<analysis::Cause> causes = find_hashed_paths(pairwise, planner, judge, report);
  pairwise.confirm_causes(planner, judge, Stage::matrix);

  // A single bad path whose ends work with others may be the chance work of a port that comes and goes.
  std::vector<analysis::Cause> steady = causes;
  for (const analysis::Cause& cause : planner.causes()) {
    const bool by_chance = cause.part.scope == analysis::Scope::path && cause.alternatives.empty();
    if (!planner.confirmed(cause) || by_chance || cause.symptom < Symptom::slow) continue;
    steady.push_back(cause);
    // Such a NIC also loses the acknowledgements of flows the other way, which then stall now and then.
    const auto is_lossy = [&](size_t index) { return planner.history(index).decisive->worst()->grade.lossy; };
    if (cause.part.scope == analysis::Scope::nic && all_of(cause.observations, is_lossy))
      steady.back().part.direction = analysis::Direction::both;
  }
  const auto is_steady = [&](Path path) { return lies_behind(layout, steady, path); };
  Paths alive = first_plan(pairwise);
  std::erase_if(alive, [&](Path path) {
    return planner.symptom_on(path) > Symptom::slow || layout.crosses_rails(path);
  });
  soak(pairwise, alive, judge, report);
  auto intermittent = watch_ports(pairwise, judge, is_steady);
  // A port that comes and goes can fail in one direction often enough to pass for a steady fault.
  std::erase_if(steady, [&](const analysis::Cause& cause) {
    const auto is_it = [&](size_t port) { return layout.ports[port].physical == cause.part.first; };
    return cause.part.scope == analysis::Scope::nic && std::ranges::any_of(intermittent->pinned(), is_it);
  });
  planner.forget([&](Path path) { return intermittent->is_pinned(path) && !is_steady(path); });
  pairwise.confirm_causes(planner, judge, Stage::matrix);
  const std::vector<analysis::Cause> miswired = name_wiring_faults(pairwise, planner, judge, report);
  append(steady, miswired);
  append(causes, miswired);
  pairwise.report_causes(planner, Stage::matrix, pairwise.wording(), report);

  append(causes, planner.causes());
  for (const size_t port : intermittent->pinned())
    causes.push_back({{analysis::Scope::nic, layout.ports[port].physical}, Symptom::dead});
  try_cross_rail(pairwise, sound_ports(pairwise, planner, Symptom::slow), causes, report);
  load_all_rails(pairwise, sound_ports(pairwise, planner, Symptom::late), causes, report);

  if (intermittent->pinned().empty()) intermittent = watch_ports(pairwise, judge, is_steady);
  intermittent->report([&](Path path) { return planner.symptom_on(path) != Symptom::none; }, report);
  for (LoggedTrial& logged : pairwise.log()) {
    if (intermittent->is_pinned(logged.trial.path)) logged.if_bad = Status::fail;
  }
}

void run_test(const TestContext& context, const TestEntry& entry, Report& report) {
  if (entry.prepare != nullptr && !context.options.dry_run) {
    if (const Result<> ready = entry.prepare(context, report); !ready) {
      return report.unverified.push_back(
          fmt::format("{} could not run: {}", entry.name, ready.error().message));
    }
  }
  if (entry.whole != nullptr) return entry.whole(context, report);
  const PairwiseTest test = entry.pairwise();
  run_pairwise(context, entry.name, test, choose_participants(context, test, report), report);
  if (test.finish) test.finish(report);
}

}  // namespace

Result<std::vector<const TestEntry*>> find_tests(const Strings& names) {
  std::vector<const TestEntry*> tests;
  Strings known;
  for (const TestEntry& entry : all_tests()) known.emplace_back(entry.name);
  for (const std::string& name : names) {
    if (name != "all" && !has(known, name))
      return fail("no test is called '{}'; choose from {}, or all", name, join(known, ", "));
    for (const TestEntry& entry : all_tests()) {
      if (name == "all" || name == entry.name) add_unique(tests, &entry);
    }
  }
  return tests;
}

void run_tests(const TestContext& context, const std::vector<const TestEntry*>& tests, Report& report) {
  for (const TestEntry* entry : tests) {
    if (context.targets.empty() || interrupted()) break;
    const size_t before = report.measurements.size();
    run_test(context, *entry, report);
    const bool added = context.options.tests.empty() && entry != tests.front();  // it says why in a note
    const bool nothing_measured = report.measurements.size() == before && !context.options.dry_run && !added;
    if (nothing_measured && !interrupted() && exit_code(report, FailOn::fail) == ExitCode::ok)
      report.unverified.push_back(fmt::format("the {} test measured nothing", entry->name));
  }
  if (interrupted()) report.unverified.emplace_back("interrupted; these are the results so far");
  Strings unverified;  // each test gives its own reasons, and some are the same
  for (const std::string& reason : report.unverified) add_unique(unverified, reason);
  report.unverified = std::move(unverified);
}

size_t run_pairwise(const TestContext& context, std::string_view name, const PairwiseTest& test,
                    const Participants& participants, Report& report) {
  PairwiseRun pairwise(context, name, test, participants);
  if (participants.ends.empty()) return 0;
  if (pairwise.series().empty()) {
    report.unverified.push_back(fmt::format("{} measures none of the --metrics given", name));
    return 0;
  }
  if (context.options.bidirectional && !test.loads_both_ways) {
    report.unverified.push_back(
        fmt::format("{} loads one direction at a time, despite --bidirectional", name));
  }
  if (context.options.soak_seconds && !pairwise.load_series())
    report.unverified.push_back(fmt::format(
        "{} was not soaked: --soak needs the bandwidth of the rdma, ucx or libfabric test", name));
  if (context.options.dry_run) {
    note_plan(pairwise, report);
    return 0;
  }

  std::vector<Trial> trials = measure_matrix(pairwise);
  analysis::Judge judge = pairwise.new_judge();
  judge.learn_peers(trials);
  analysis::RetestPlanner planner(participants.layout, judge, pairwise.series());
  for (Trial& trial : trials) {
    const Stage stage = is_unrouted(participants.layout, trial) ? Stage::cross_rail : Stage::matrix;
    const Trial& kept = pairwise.keep(std::move(trial), judge, stage).trial;
    if (stage == Stage::matrix) planner.add(kept);
  }
  follow_up(pairwise, planner, judge, report);
  report_pairwise(pairwise, report);
  return pairwise.runner().rounds_run();
}

}  // namespace railcheck::fabric
