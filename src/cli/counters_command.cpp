#include <unistd.h>

#include <csignal>

#include "base/clock.h"
#include "base/fd.h"
#include "base/interrupt.h"
#include "base/process.h"
#include "base/text.h"
#include "base/units.h"
#include "cli/command.h"
#include "cli/output.h"
#include "control/fabric/counter_log.h"
#include "protocol/inspection.h"
#include "render/matrix.h"
#include "target/collect/collect.h"

namespace railcheck::cli {
namespace {

constexpr double kUsualSeconds = 5;
constexpr double kUsualWatchSeconds = 2;
// Samples in between catch a counter that wraps twice, and are what is left of a target that is lost.
constexpr double kQuietSampleSeconds = 5;
constexpr double kShortestInterval = 0.1;  // drivers cache their counters
constexpr double kForEver = 1e9;
constexpr double kCommandGraceSeconds = 3;

Result<double> counting_seconds(std::string_view text) {
  const double seconds = TRY(parse_seconds(text));
  if (seconds < kShortestInterval) return fail("it must be at least {}", format_seconds(kShortestInterval));
  return seconds;
}

bool is_program(const std::string& name) {
  return contains(name, "/") ? access(name.c_str(), X_OK) == 0
                             : find_program(name, own_environment()).has_value();
}

class CountersCommand final : public Command {
 public:
  void declare(Flags& flags) override {
    flags.group("Counters");
    flags.parsed("--duration", "TIME", seconds_, counting_seconds, "For how long (default: 5s)");
    flags.optional_value(
        "--watch", "INTERVAL",
        [this](const std::string& given) -> Result<> {
          watch_seconds_ = given.empty() ? kUsualWatchSeconds : TRY(counting_seconds(given));
          return {};
        },
        "Print what moves, every 2s or INTERVAL; alone, until Ctrl-C");
    flags.repeated("-r,--device", "GLOB", devices_, "Only these RDMA devices or interfaces");
    flags.trailing_command(command_, "Count while this command runs, here");
    options_.declare_targets(flags);
    options_.declare_report(flags);
  }

  Result<ExitCode> run() override {
    TRY(check_usage());
    const std::unique_ptr<Session> session = TRY(Session::open(options_));
    fabric::CounterLog log(session->topologies(), split_list(join(devices_, ",")), TRY(reader(*session)),
                           options_.selection.parallel);
    Report report = session->new_report("counters");
    // More targets than streams would have to be connected anew for each sample.
    const bool cheap = session->hosts().size() <= options_.selection.parallel;
    const double interval = watch_seconds_.value_or(cheap ? kQuietSampleSeconds : kForEver);
    log.sample();
    if (command_.empty()) {
      count_for_a_time(log, interval);
    } else {
      TRY(count_around_command(log, interval, report));
    }
    log.conclude(session->policy(), report);
    return deliver(report, options_, session.get());
  }

 private:
  Result<> check_usage() const {
    if (seconds_ && !command_.empty()) return fail("give --duration or a command, not both");
    if (!options_.snapshots.empty())
      return fail("counters do not move in a snapshot; `railcheck diff` compares two");
    if (!command_.empty() && !is_program(command_.front())) {
      return fail("{}: no such program", command_.front());
    }
    return check_destinations(options_);
  }

  // A tree can be a host's own /sys, mounted into a container, so its counters move too.
  Result<fabric::CounterLog::Reader> reader(const Session& session) const {
    const bool only_trees = !options_.selection.roots.empty() && !options_.selection.names_remote_targets();
    fleet::Fleet* fleet = only_trees ? nullptr : TRY(session.live_fleet("counters"));
    const double seconds = options_.selection.timeout_seconds;
    return [fleet, seconds](const Target& target, const DetailQuery& query) -> Result<Details> {
      if (target.kind == TargetKind::root) return collect::read_details(target.address, query);
      const fleet::Worker worker{.name = "counters", .as_workload = false, .outlasts_interrupt = true};
      return TRY(fleet->connect(target))->call(worker, protocol::ReadDetails{.query = query}, seconds);
    };
  }

  // Anything but a text report on standard output has to be alone there.
  bool shares_output() const { return options_.format.value_or(Format::text) == Format::text; }

  void sample(fabric::CounterLog& log) const {
    const std::vector<CounterChange> changes = log.sample();
    if (!watch_seconds_ || interrupted()) return;
    const std::string table = render::render_counter_changes(changes, options_.verbose);
    const std::string text =
        utc_timestamp(unix_seconds()) + (table.empty() ? "  nothing moved\n" : "\n" + table + "\n");
    // A reader that has gone away shows again when the report is written.
    std::ignore = write_all(shares_output() ? 1 : 2, text);
  }

  void count_for_a_time(fabric::CounterLog& log, double interval) const {
    const Deadline end = Deadline::after(seconds_.value_or(watch_seconds_ ? kForEver : kUsualSeconds));
    do {
      pause_for(std::min(interval, end.seconds_left()));
      sample(log);
    } while (!end.passed() && !interrupted());
  }

  Result<> count_around_command(fabric::CounterLog& log, double interval, Report& report) const {
    Strings argv = shares_output() ? Strings{} : Strings{"sh", "-c", R"(exec "$@" >&2)", "sh"};
    append(argv, command_);
    Process process = TRY(Process::start({.argv = argv, .streams = Streams::inherited}));
    std::optional<int> code;
    while (!code && !interrupted()) {
      const Deadline next = Deadline::after(interval);
      while (!code && !next.passed() && !interrupted())
        code = process.wait(Deadline::after(kShortestInterval));
      if (!code && interrupted()) {
        process.signal(SIGTERM);
        code = process.wait(Deadline::after(kCommandGraceSeconds));
      }
      sample(log);
    }
    if (code != 0) {
      report.unverified.push_back(interrupted() || !code
                                      ? command_.front() + " was interrupted"
                                      : fmt::format("{} exited with {}", command_.front(), *code));
    }
    return {};
  }

  Options options_;
  std::optional<double> seconds_;
  std::optional<double> watch_seconds_;
  Strings devices_;
  Strings command_;
};

}  // namespace

std::unique_ptr<Command> make_counters_command() { return std::make_unique<CountersCommand>(); }

}  // namespace railcheck::cli
