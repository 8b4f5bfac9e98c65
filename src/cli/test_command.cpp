#include <unistd.h>

#include <cstdio>
#include <mutex>

#include "base/clock.h"
#include "base/name_ranges.h"
#include "base/quote.h"
#include "base/secrets.h"
#include "base/text.h"
#include "base/units.h"
#include "cli/command.h"
#include "cli/install.h"
#include "cli/output.h"
#include "control/fabric/idle_targets.h"
#include "control/fabric/run_tests.h"

namespace railcheck::cli {
namespace {

constexpr uint64_t kLargestMessage = kGiB;
constexpr double kLongestMeasurementSeconds = 3600;

// On a terminal one line, written over; in a log, a new line now and then.
class ProgressLine {
 public:
  ProgressLine() = default;
  ProgressLine(const ProgressLine&) = delete;
  ProgressLine& operator=(const ProgressLine&) = delete;
  ~ProgressLine() {
    if (terminal_) overwrite("");
  }

  void show(std::string_view line) {
    const std::lock_guard lock(mutex_);
    if (terminal_) return overwrite(printable(without_secrets(line).substr(0, kColumns)));
    if (!quiet_until_.passed()) return;
    tell(line);
    quiet_until_ = Deadline::after(kSecondsBetweenLines);
  }

 private:
  static constexpr size_t kColumns = 78;
  static constexpr double kSecondsBetweenLines = 2;

  static void overwrite(const std::string& line) { std::fputs(("\r\x1b[K" + line).c_str(), stderr); }

  std::mutex mutex_;
  bool terminal_ = isatty(STDERR_FILENO) != 0;
  Deadline quiet_until_ = Deadline::after(0);
};

Result<uint64_t> message_size(std::string_view text) {
  const uint64_t bytes = TRY(parse_bytes(text));
  if (bytes == 0 || bytes > kLargestMessage)
    return fail("a message has from 1 byte to {}", format_bytes(kLargestMessage));
  return bytes;
}

Result<uint64_t> buffer_size(std::string_view text) {
  const uint64_t bytes = TRY(parse_bytes(text));
  if (bytes < kMiB) return fail("a buffer has 1 MiB or more");
  return bytes;
}

Result<double> measurement_seconds(std::string_view text) {
  const double seconds = TRY(parse_seconds(text));
  if (seconds <= 0 || seconds > kLongestMeasurementSeconds)
    return fail("a measurement takes more than 0 s, and at most 1 h");
  return seconds;
}

Result<double> positive_gbps(std::string_view text) {
  const double gbps = TRY(parse_gbps(text));
  if (gbps <= 0) return fail("the rate must be above 0");
  return gbps;
}

Result<double> ratio_of_margin(std::string_view text) {
  const double percent = parse_double(text).value_or(-1);
  if (percent <= 0 || percent >= 100) return fail("'{}' is not a percentage between 0 and 100", text);
  return 1 - percent / 100;
}

Result<Metric> figure_metric(std::string_view text) {
  if (text == "bandwidth" || text == "bw") return Metric::bandwidth;
  if (text == "latency" || text == "lat") return Metric::latency;
  return fail("'{}' is neither bandwidth nor latency", text);
}

Result<std::string> as_given(std::string_view text) { return std::string(text); }

// Takes a list with commas, and may be repeated.
template <typename T, typename Parser>
Flags::Setter list_into(std::vector<T>& values, Parser parse) {
  return [&values, parse](const std::string& given) -> Result<> {
    const Strings pieces = split_names(given);
    if (pieces.empty()) return fail("the list is empty");
    for (const std::string& piece : pieces) add_unique(values, TRY(parse(piece)));
    return {};
  };
}

std::string tests_help() {
  std::string help = "What to run (default: rdma), or all";
  for (const fabric::TestEntry& entry : fabric::all_tests())
    help += fmt::format("\n{}: {}", entry.name, entry.summary);
  return help;
}

class TestCommand final : public Command {
 public:
  void declare(Flags& flags) override {
    declare_schedule(flags);
    declare_traffic(flags);
    declare_standard_tools(flags);
    install_.declare(flags);
    flags.flag("--install-only", install_only_, "Install as --install-deps does, and run no test");
    options_.declare_targets(flags);
    options_.declare_report(flags);
  }

  Result<ExitCode> run() override {
    if (names_.empty()) names_ = {"rdma"};
    const std::vector<const fabric::TestEntry*> tests = TRY(fabric::find_tests(names_));
    TRY(check_destinations(options_));
    const auto [session, installed] = TRY(open_session(tests));
    fleet::Fleet* fleet = TRY(session->live_fleet("test"));
    if (install_only_) return installed && session->unreached().empty() ? ExitCode::ok : ExitCode::unverified;
    if (fleet->capacity() < 2 && session->hosts().size() > 1) {
      return fail("--parallel must be at least 2, since a flow has two ends");
    }
    Policy policy = session->policy();
    if (expect_gbps_) policy.expect_gbps = expect_gbps_;
    if (peer_ratio_) policy.peer_ratio = *peer_ratio_;

    Report report = session->new_report("test");
    fabric::BusyTargets busy;
    if (!test_.force)
      busy = fabric::serving_targets(*fleet, session->hosts(), options_.selection.timeout_seconds);
    const std::vector<const analysis::Topology*> targets =
        fabric::idle_targets(session->topologies(), std::move(busy), test_.force, report);
    {
      ProgressLine progress;
      fabric::run_tests({*fleet, targets, policy, test_, [&](std::string_view line) { progress.show(line); }},
                        tests, report);
    }
    if (test_.dry_run) report.notes.emplace_back("Nothing was sent (--dry-run).");
    return deliver(report, options_, session.get());
  }

 private:
  void declare_schedule(Flags& flags) {
    flags.group("Tests");
    flags.option("-t,--tests", "LIST", list_into(names_, as_given), tests_help());
    flags.parsed("--pairs", "few|all", test_.pairs, one_of<fabric::Pairs>,
                 "Whether each NIC meets a few partners (default) or all");
    flags.parsed("--partners", "N", test_.partners, whole_number(1, 12), "How many a few are (default: 3)");
    flags.option(
        "-r,--device", "LIST", list_into(test_.devices, as_given),
        "Only these RDMA devices or interfaces, as globs (default: those that the workload will use)");
    flags.parsed("--expect-gbps", "RATE", expect_gbps_, positive_gbps,
                 "Expect this RDMA bandwidth, such as 390 or 40Mb/s, instead of the hardware's");
    flags.parsed("--margin", "PERCENT", peer_ratio_, ratio_of_margin,
                 "How far below its peers a path may be (default: 20)");
    flags.flag("--dry-run", test_.dry_run, "Print the plan, and send nothing");
    flags.flag("--force", test_.force, "Also load targets that run a server, or whose GPUs are at work");
  }

  void declare_traffic(Flags& flags) {
    flags.group("Traffic");
    flags.option("--verbs", "LIST", list_into(test_.verbs, one_of<Verb>),
                 "Of write (default), read and send");
    flags.option("--metrics", "LIST", list_into(test_.metrics, figure_metric),
                 "Of bandwidth and latency (default: both)");
    flags.option("-b,--sizes", "LIST", list_into(test_.sizes, message_size),
                 "Message sizes for bandwidth, such as 4K,1M (default: 1M)");
    flags.parsed("-s,--latency-size", "SIZE", test_.latency_bytes, message_size,
                 "Message size for latency (default: 8)");
    flags.parsed("-q,--queue-pairs", "N", test_.queue_pairs, whole_number(1, 256),
                 "Queue pairs or TCP streams of a flow (default: enough to fill the link)");
    flags.parsed("--depth", "N", test_.depth, whole_number(1, 8192), "Messages in flight on a queue pair");
    flags.flag("--bidirectional", test_.bidirectional, "Load both directions at once");
    flags.parsed("--duration", "TIME", test_.seconds, measurement_seconds,
                 "Of each measurement (default: until the figure is steady)");
    flags.parsed("-g,--gid-index", "N", test_.gid_index, whole_number(0, 255),
                 "One GID index for all ports (default: the workload's on each)");
    flags.parsed("--tos", "N", test_.tos, whole_number(0, 255),
                 "The traffic class, as a whole ToS byte (default: the workload's)");
    flags.parsed("--memory", "auto|gpu|host", test_.memory, one_of<fabric::MemoryChoice>,
                 "Where the buffers are (auto: on the NIC's own GPU, if it has one)");
    flags.flag("--rdma-cm", test_.rdma_cm, "Let perftest connect through the RDMA connection manager");
    flags.parsed("--ranks-per-gpu", "N", test_.ranks_per_gpu, whole_number(1, 8),
                 "Ranks of the nccl test on each GPU (default: 1)");
  }

  void declare_standard_tools(Flags& flags) {
    fabric::NixlbenchOptions& nixlbench = test_.nixlbench;
    const auto segment = [](std::string_view text) { return one_of<fabric::NixlSegment>(lower(text)); };
    flags.group("Standard tools");
    flags.parsed("--iterations", "N", test_.iterations, whole_number(5, 100'000'000),
                 "Of perftest's latency tests and of nixlbench (default: about 1000)");
    flags.parsed("--port", "N", test_.port, whole_number(1024, 60000),
                 "The first TCP port that their servers try (default: each tool's own)");
    flags.parsed("--nixlbench-worker", "nixl|nvshmem", nixlbench.worker, one_of<fabric::NixlWorker>,
                 "The library that moves the data (default: nixl)");
    flags.text("--nixlbench-backend", "NAME", nixlbench.backend, "NIXL's back end (default: UCX)");
    flags.parsed("--nixlbench-seg-type", "DRAM|VRAM", nixlbench.segment, segment,
                 "Where its buffers are (default: VRAM, where both ends have a GPU)");
    flags.parsed("--nixlbench-buffer-size", "SIZE", nixlbench.buffer_bytes, buffer_size,
                 "The most that its buffer may take (default: 256M)");
  }

  Result<InstalledSession> open_session(const std::vector<const fabric::TestEntry*>& tests) {
    options_.selection.node_labels = true;
    install_.plan_only = test_.dry_run;
    install_.wanted = install_.wanted || install_only_;
    test_.install_deps = install_.wanted;
    external::InstallPurpose purpose{.gpu_memory = test_.memory == fabric::MemoryChoice::gpu,
                                     .explain_verify = options_.explain_verify};
    for (const fabric::TestEntry* entry : tests) purpose.tests.emplace_back(entry->name);
    return open_and_install(options_, install_, purpose);
  }

  Options options_;
  InstallOptions install_;
  Strings names_;
  fabric::TestOptions test_;
  std::optional<double> expect_gbps_;
  std::optional<double> peer_ratio_;
  bool install_only_ = false;
};

}  // namespace

std::unique_ptr<Command> make_test_command() { return std::make_unique<TestCommand>(); }

}  // namespace railcheck::cli
