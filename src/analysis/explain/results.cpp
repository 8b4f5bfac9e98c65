// Turns each benchmark's run into measurements, and picks the row that is judged.

#include "analysis/explain/figures.h"
#include "base/text.h"

namespace railcheck::analysis {
namespace {

// The smallest size for latency. For bandwidth the best of the large ones, or else the largest. Of a size
// that comes again and again, as under --run_infinitely, the middle row.
const parsers::PerftestRow* decisive_row(const parsers::PerftestRun& run) {
  std::map<uint64_t, std::vector<const parsers::PerftestRow*>> by_size;
  for (const parsers::PerftestRow& row : run.rows) by_size[row.bytes].push_back(&row);
  const parsers::PerftestRow* best = nullptr;
  for (auto& [bytes, rows] : by_size) {
    std::stable_sort(rows.begin(), rows.end(),
                     [](const auto* a, const auto* b) { return a->gbps < b->gbps; });
    const parsers::PerftestRow* middle = rows[(rows.size() - 1) / 2];
    if (best == nullptr || (!run.latency && (best->bytes < kLinkBoundBytes || middle->gbps > best->gbps)))
      best = middle;
  }
  return best;
}

class ResultJudge {
 public:
  ResultJudge(const parsers::Capture& capture, const Background& background, Report& report)
      : figures_(capture, background), background_(background), report_(report) {}

  void judge(const parsers::PerftestRun& run) {
    const std::string program =
        run.verb.empty() ? "perftest" : parsers::perftest_program(run.verb, run.latency);
    add_note(program, run);
    const parsers::PerftestRow* judged = decisive_row(run);
    for (const parsers::PerftestRow& row : run.rows) {
      Measurement measurement = measure(
          fmt::format("perftest.{}{}{}", run.verb, run.verb.empty() ? "" : "-", run.latency ? "lat" : "bw"),
          row.bytes, &row == judged);
      measurement.from.device = run.device;
      measurement.gbps = row.gbps;
      measurement.usec = row.typical_usec ? row.typical_usec : row.mean_usec;
      measurement.p99_usec = row.p99_usec;
      if (run.bidirectional && &row == judged) measurement.purpose = "both-directions";
      if (&row == judged && run.error.empty()) {
        conclude(run.latency ? figures_.judge_latency(program, run, measurement)
                             : figures_.judge_link(program, measurement, run.device, run.mtu,
                                                   run.bidirectional ? 2 : 1),
                 measurement);
      }
      keep(std::move(measurement));
    }
    if (!run.error.empty()) {
      add_failure(program, run.error, "", run.device);
    } else if (!run.complete) {
      cut_off(program, run.rows.empty() ? 0 : run.rows.back().bytes);
    }
  }

  void judge(const parsers::NixlbenchRun& run) {
    const parsers::NixlbenchRow* best = nullptr;
    for (const parsers::NixlbenchRow& row : run.rows)
      best = best == nullptr || row.gbs > best->gbs ? &row : best;
    report_.notes.push_back(
        fmt::format("nixlbench: {} of {} columns", count_of(run.rows.size(), "result row"), run.columns));
    for (const parsers::NixlbenchRow& row : run.rows) {
      Measurement measurement =
          measure(fmt::format("nixlbench.{}{}bw", run.operation, run.operation.empty() ? "" : "-"),
                  row.block_bytes, &row == best);
      measurement.gbps = row.gbs * 8;
      if (!run.segment.empty()) measurement.memory = run.segment == "VRAM" ? "gpu" : "host";
      if (&row == best && run.error.empty()) {
        // A block waits for the one before it unless they are batched, so small ones show the round trip.
        const bool loads_link = row.block_bytes * row.batch >= 16 * kMiB;
        Finding finding = loads_link ? figures_.judge_link("nixlbench", measurement, "", std::nullopt, 1)
                                     : figures_.too_small("nixlbench", measurement, "16 MiB in a batch");
        finding.observed = fmt::format("{} GB/s", row.gbs);
        finding.summary += fmt::format(" ({} GB/s)", format_number(row.gbs));
        conclude(std::move(finding), measurement);
      }
      keep(std::move(measurement));
    }
    if (!run.error.empty()) {
      add_failure("nixlbench", run.error);
    } else if (!run.complete()) {
      cut_off("nixlbench", run.rows.empty() ? 0 : run.rows.back().block_bytes);
    }
  }

  void judge(const parsers::Iperf3Run& run) {
    if (!run.error.empty()) return add_failure("iperf3", run.error);
    if (!run.gbps) return add_cut_off(report_, background_.source, "iperf3", "before its totals");
    report_.notes.push_back(
        fmt::format("{}: {}, {}, {}{}", run.version.empty() ? "iperf3" : run.version, run.udp ? "UDP" : "TCP",
                    count_of(static_cast<size_t>(run.streams), "stream"),
                    count_of(static_cast<size_t>(run.intervals), "interval"),
                    run.retransmits ? ", " + count_of(*run.retransmits, "retransmit") : ""));
    Measurement measurement = measure(run.udp ? "iperf3.udp-bw" : "iperf3.bw", 0, true);
    measurement.from.target = run.reverse ? run.server : run.client;
    measurement.to.target = run.reverse ? run.client : run.server;
    measurement.gbps = run.gbps;
    measurement.transport = run.udp ? "udp" : "tcp";
    conclude(run.udp ? figures_.judge_udp(run) : figures_.judge_tcp(run, measurement), measurement);
    keep(std::move(measurement));
  }

  void judge(const parsers::NcclTestsRun& run) {
    const std::string program =
        run.collective.empty() ? "nccl-tests" : parsers::nccl_tests_program(run.collective);
    add_note(program, run);
    const bool wrong = run.out_of_bounds || run.wrong_values() > 0;
    const parsers::NcclTestsRow* largest = run.largest();
    for (const parsers::NcclTestsRow& row : run.rows) {
      const bool judged = &row == largest;
      Measurement measurement =
          measure("nccl-rccl." + (run.collective.empty() ? "collective" : run.collective), row.bytes, judged);
      measurement.busbw_gbs = row.busbw_gbs;
      if (judged && run.error.empty() && !wrong)
        conclude(figures_.judge_collective(program, run, measurement), measurement);
      keep(std::move(measurement));
    }
    if (wrong) {
      add_error(parsers::LogSymptom::wrong_data, program,
                fmt::format("{} wrong values", std::max<uint64_t>(1, run.wrong_values())));
    } else if (!run.error.empty()) {
      add_failure(program, run.error, run.error_host);
    } else if (!run.average_busbw_gbs) {
      cut_off(program, run.rows.empty() ? 0 : run.rows.back().bytes);
    } else if (run.rows.empty()) {
      Finding finding = figures_.about(
          program, fmt::format("{} gives only its average, {} GB/s", program, *run.average_busbw_gbs));
      finding.status = Status::unknown;
      finding.consequence =
          "That is a mean over all sizes, so it says more about the sweep than about the fabric";
      finding.fix = "give the table, whose largest size is the one to judge";
      add(std::move(finding));
    }
  }

 private:
  Measurement measure(std::string test, uint64_t bytes, bool judged) const {
    return {.test = std::move(test),
            .bytes = bytes,
            .from = {background_.source},
            .status = Status::info,
            .purpose = judged ? std::nullopt : std::optional("sweep")};
  }

  void keep(Measurement measurement) {
    constexpr size_t kMostSweepRows = 20'000;
    if (measurement.purpose == "sweep" && report_.measurements.size() >= kMostSweepRows) return;
    report_.measurements.push_back(std::move(measurement));
  }

  void conclude(Finding finding, Measurement& measurement) {
    measurement.status = finding.status;
    if (!finding.basis.empty()) measurement.basis = finding.basis;
    add(std::move(finding));
  }

  void add(Finding finding) {
    if (finding.status == Status::unknown)
      add_unique(report_.unverified, finding.subject + " has no figure that can be judged");
    report_.findings.push_back(std::move(finding));
  }

  void add_error(parsers::LogSymptom symptom, const std::string& program, const std::string& text,
                 const std::string& host = "", const std::string& device = "") {
    parsers::LogEvent event{.symptom = symptom, .library = program, .text = text, .count = 1};
    if (!host.empty()) event.hosts = {host};
    if (!device.empty()) event.devices = {device};
    report_.findings.push_back(explain_error(event, background_));
    report_.findings.back().status = Status::fail;
  }

  void add_failure(const std::string& program, const std::string& text, const std::string& host = "",
                   const std::string& device = "") {
    add_error(parsers::symptom_of_error(text).value_or(parsers::LogSymptom::other_error), program, text, host,
              device);
  }

  void cut_off(const std::string& program, uint64_t last_bytes) {
    add_cut_off(report_, background_.source, program,
                last_bytes == 0 ? "before its first result" : "after the size " + format_bytes(last_bytes));
  }

  void add_note(const std::string& program, const parsers::PerftestRun& run) {
    Strings facts{count_of(run.rows.size(), "result row") + (run.unit.empty() ? "" : " in " + run.unit)};
    if (!run.device.empty()) facts.push_back("device " + run.device);
    if (!run.link_type.empty()) facts.push_back("link type " + run.link_type);
    if (run.mtu) facts.push_back(fmt::format("MTU {}", *run.mtu));
    if (run.gid_index) facts.push_back(fmt::format("GID index {}", *run.gid_index));
    if (run.queue_pairs) facts.push_back(count_of(static_cast<size_t>(*run.queue_pairs), "queue pair"));
    report_.notes.push_back(fmt::format("{}: {}", program, join(facts, ", ")));
  }

  void add_note(const std::string& program, const parsers::NcclTestsRun& run) {
    Strings facts{count_of(run.rows.size(), "result row")};
    if (run.ranks > 0) {
      facts.push_back(fmt::format("{} on {} ({})", count_of(static_cast<size_t>(run.ranks), "rank"),
                                  count_of(run.hosts.size(), "host"), run.gpu));
    }
    if (run.average_busbw_gbs)
      facts.push_back(fmt::format("{} GB/s on average over all sizes", *run.average_busbw_gbs));
    if (!run.rows.empty() && !run.rows.back().wrong) facts.emplace_back("no count of wrong values");
    report_.notes.push_back(fmt::format("{}: {}", program, join(facts, ", ")));
  }

  FigureJudge figures_;
  const Background& background_;
  Report& report_;
};

}  // namespace

void explain_results(const parsers::Capture& capture, const Background& background, Report& report) {
  ResultJudge judge(capture, background, report);
  for (const auto& run : capture.perftest) judge.judge(run);
  for (const auto& run : capture.iperf3) judge.judge(run);
  for (const auto& run : capture.nccl_tests) judge.judge(run);
  for (const auto& run : capture.nixlbench) judge.judge(run);
}

}  // namespace railcheck::analysis
