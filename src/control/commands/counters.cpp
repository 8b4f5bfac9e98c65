#include <unistd.h>
#include <csignal>
#include "base/clock.h"
#include "base/interrupt.h"
#include "base/process.h"
#include "base/text.h"
#include "control/commands/commands.h"
#include "control/fabric/counter_log.h"
#include "protocol/inspection.h"
#include "render/matrix.h"

namespace railcheck::commands {
namespace {

constexpr double kUsualSeconds = 5;
// Samples between the first and the last catch a counter that wraps twice, and keep some data of a target
// that is lost.
constexpr double kQuietSampleSeconds = 5;
constexpr double kForEver = 1e9;
constexpr double kCommandPollSeconds = 0.1;
constexpr double kCommandGraceSeconds = 3;

bool is_program(const std::string& name) {
  return contains(name, "/") ? access(name.c_str(), X_OK) == 0
                             : find_program(name, own_environment()).has_value();
}

// A tree can be a host's own /sys, mounted into a container, so its counters move too.
Result<fabric::CounterLog::Reader> counter_reader(const fleet::Connections& connections) {
  if (connections.selection.names_remote_targets()) TRY(connections.live_fleet("counters"));
  return [&connections](const Target& target, const DetailQuery& query) -> Result<Details> {
    const fleet::Worker worker{.name = "counters", .as_workload = false, .outlasts_interrupt = true};
    const protocol::ReadDetails request{control::root_of(target), query};
    return TRY(connections.fleet->connect(target))
        ->call(worker, request, connections.selection.timeout_seconds);
  };
}

// A report in any format but text must have standard output to itself.
bool shares_output(const Counters& options) {
  return options.output.format.value_or(Format::text) == Format::text;
}

void take_sample(const Counters& options, fabric::CounterLog& log) {
  const std::vector<CounterChange> changes = log.sample();
  if (!options.watch_seconds || interrupted()) return;
  const std::string table = render::render_counter_changes(changes, options.output.verbose);
  const std::string text =
      utc_timestamp(unix_seconds()) + (table.empty() ? "  nothing moved\n" : "\n" + table + "\n");
  // If the reader has gone away, writing the report fails too, and that error is reported.
  std::ignore = write_all(shares_output(options) ? 1 : 2, text);
}

void count_for_a_time(const Counters& options, fabric::CounterLog& log, double interval) {
  const Deadline end =
      Deadline::after(options.seconds.value_or(options.watch_seconds ? kForEver : kUsualSeconds));
  do {
    pause_for(std::min(interval, end.seconds_left()));
    take_sample(options, log);
  } while (!end.passed() && !interrupted());
}

Result<> count_around_command(const Counters& options, fabric::CounterLog& log, double interval,
                              Report& report) {
  Strings argv = shares_output(options) ? Strings{} : Strings{"sh", "-c", R"(exec "$@" >&2)", "sh"};
  append(argv, options.command);
  Process process = TRY(Process::start({.argv = argv, .streams = Streams::inherited}));
  std::optional<int> code;
  while (!code && !interrupted()) {
    const Deadline next = Deadline::after(interval);
    while (!code && !next.passed() && !interrupted())
      code = process.wait(Deadline::after(kCommandPollSeconds));
    if (!code && interrupted()) {
      process.signal(SIGTERM);
      code = process.wait(Deadline::after(kCommandGraceSeconds));
    }
    take_sample(options, log);
  }
  if (code != 0) {
    report.unverified.push_back(interrupted() || !code
                                    ? options.command.front() + " was interrupted"
                                    : fmt::format("{} exited with {}", options.command.front(), *code));
  }
  return {};
}

}  // namespace

Result<ExitCode> Counters::run() const {
  if (seconds && !command.empty()) return fail("give --duration or a command, not both");
  if (!connect.selection.snapshots.empty())
    return fail("counters do not move in a snapshot; `railcheck diff` compares two");
  if (!command.empty() && !is_program(command.front())) return fail("{}: no such program", command.front());
  const Targets targets = TRY(open_targets());
  const Inspection& inspection = targets.inspection;
  fabric::CounterLog log(inspection.topologies(), split_list(join(devices, ",")),
                         TRY(counter_reader(targets.connections)), connect.selection.parallel);
  Report report = inspection.new_report("counters");
  // With more targets than streams, each sample would have to connect again.
  const bool cheap = inspection.hosts().size() <= connect.selection.parallel;
  const double interval = watch_seconds.value_or(cheap ? kQuietSampleSeconds : kForEver);
  log.sample();
  if (command.empty()) {
    count_for_a_time(*this, log, interval);
  } else {
    TRY(count_around_command(*this, log, interval, report));
  }
  log.conclude(inspection.policy(), report);
  return finish(report, targets);
}

}  // namespace railcheck::commands
