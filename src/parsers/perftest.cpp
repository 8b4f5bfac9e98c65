#include "parsers/perftest.h"

#include <cmath>

#include "base/text.h"
#include "parsers/capture.h"
#include "parsers/log_errors.h"

namespace railcheck::parsers {
namespace {

// perftest's MB is a MiB, whichever it prints.
constexpr double kGbpsPerMibs = 0.008388608;

// Its bandwidth column has two decimals; the message rate has six, which says more on a slow link.
double precise_gbps(double printed_gbps, uint64_t bytes, double mpps) {
  const double from_rate = mpps * static_cast<double>(bytes) * 8e-3;
  const double rate_step = 1e-6 * static_cast<double>(bytes) * 8e-3;
  constexpr double kPrintedStep = 0.01;
  const bool better = printed_gbps < 1 && rate_step < kPrintedStep;
  return better && std::abs(from_rate - printed_gbps) <= kPrintedStep ? from_rate : printed_gbps;
}

// Words that show by themselves that this is perftest.
bool is_perftest_error(std::string_view line) {
  return contains_any(
             line,
             {"Did not detect devices", "Unable to find the Infiniband", "Couldn't allocate MR",
              "Couldn't listen to port", "Couldn't read remote address", "Incompatibility issue with GID",
              "Unexpected CM event", "Couldn't get context for the device", "Failed to complete run_iter",
              "Unable to init the socket connection", "Unable to Connect the HCA's",
              "Couldn't create IB resources", "Failed to exchange data between server"}) ||
         (contains(line, "Failed status") && contains(line, "wr_id")) ||
         (contains(line, "Couldn't connect to") && parse_uint(line.substr(line.rfind(':') + 1))) ||
         (contains(line, "Port number ") && contains(line, "state is")) ||
         (contains(line, "IB device ") && line.ends_with(" not found"));
}

bool is_perftest_heading(std::string_view line) {
  const bool names_test = line.ends_with(" BW Test") || line.ends_with(" Latency Test") ||
                          contains_any(line, {"_BW_Test", "_Latency_Test"});
  return names_test && contains_any(line, {"RDMA_Write", "RDMA_Read", "Send", "Atomic"});
}

std::optional<int> setting(std::string_view line, std::string_view name) {
  const std::optional<double> value = number_after(line, name);
  return value ? std::optional(to_index(*value)) : std::nullopt;
}

}  // namespace

PerftestRun& PerftestReader::current() { return runs_.empty() ? runs_.emplace_back() : runs_.back(); }

// A server and its client that share one stream print every heading twice.
void PerftestReader::begin_run() {
  const bool has_ended = !runs_.empty() && (!runs_.back().rows.empty() || !runs_.back().error.empty());
  if (runs_.empty() || has_ended) runs_.emplace_back();
  columns_.clear();
  in_json_ = false;
}

bool PerftestReader::feed(std::string_view line, std::string_view /*sender*/) {
  if (runs_.size() > kMaxRuns) return false;
  if (is_perftest_heading(line)) read_heading(line);
  if (line.starts_with("* Waiting for client to connect") && runs_.empty()) begin_run();
  if (contains(line, "#bytes") && contains(line, "#iterations")) {
    read_header(line);
    return false;
  }
  if (read_error(line)) return true;
  if (runs_.empty()) return false;
  if (in_json_ || (columns_.empty() && current().rows.empty())) read_settings(line);
  if (in_json_) {
    read_json_results(line);
  } else if (!columns_.empty()) {
    read_row(line);
  }
  return false;
}

void PerftestReader::read_heading(std::string_view line) {
  const std::string text = lower(line);
  for (const std::string_view verb : {"write", "read", "send", "atomic"}) {
    if (!contains(text, verb)) continue;
    begin_run();
    current().verb = verb;
    current().latency = contains(text, "latency");
    current().bidirectional = contains(text, "bidirectional");
    in_json_ = contains(line, "_Test");
    return;
  }
}

void PerftestReader::read_settings(std::string_view line) {
  if (!contains(line, ":")) return;
  PerftestRun& run = current();
  const std::string text = replace_all(replace_all(line, "_of_", " of "), "_type", " type");
  if (run.device.empty()) run.device = word_after(line, "Device");
  if (run.link_type.empty()) run.link_type = word_after(text, "Link type");
  if (!run.mtu) run.mtu = setting(text, "Mtu");
  if (!run.queue_pairs) run.queue_pairs = setting(text, "Number of qps");
  if (!run.gid_index) run.gid_index = setting(text, in_json_ ? "GID_index" : "GID index");
}

void PerftestReader::read_header(std::string_view line) {
  begin_run();
  PerftestRun& run = current();
  // Leave one word for each column.
  std::string header = replace_all(excerpt(line.substr(line.find("#bytes"))), "tps average", "tps");
  header = replace_all(replace_all(header, "BW ", ""), " percentile", "");
  for (const std::string_view word : split_words(header)) {
    const size_t bracket = word.find('[');
    columns_.emplace_back(word.substr(0, bracket));
    if (bracket != std::string_view::npos &&
        (columns_.back() == "average" || columns_.back() == "t_avg" || columns_.back() == "t_typical")) {
      run.unit = replace_all(word.substr(bracket + 1), "]", "");
    }
  }
  run.latency = !has(columns_, "average");
  if (!has(run.latency ? Strings{"usec"} : Strings{"Gb/sec", "MB/sec", "MiB/sec"}, run.unit))
    columns_.clear();
}

void PerftestReader::read_row(std::string_view line) {
  PerftestRun& run = current();
  if (contains(line, "----------") && !run.rows.empty()) run.complete = true;
  // The row is flushed before its newline, so a warning can follow it directly.
  const std::vector<double> numbers = numbers_in(line.substr(0, line.find("Conflicting CPU")));
  if (numbers.size() != columns_.size() || numbers.front() < 1 || run.rows.size() >= kMaxRows) return;
  const auto column = [&](std::string_view name) -> std::optional<double> {
    const auto found = std::find(columns_.begin(), columns_.end(), name);
    if (found == columns_.end()) return std::nullopt;
    return numbers[static_cast<size_t>(found - columns_.begin())];
  };
  PerftestRow row{.bytes = to_count(numbers.front()),
                  .average = column("average"),
                  .typical_usec = column("t_typical"),
                  .mean_usec = column("t_avg"),
                  .p99_usec = column("99%")};
  if (row.average) {
    row.gbps = run.unit == "Gb/sec" ? precise_gbps(*row.average, row.bytes, column("MsgRate").value_or(0))
                                    : *row.average * kGbpsPerMibs;
  }
  run.rows.push_back(row);
}

void PerftestReader::read_json_results(std::string_view line) {
  PerftestRun& run = current();
  if (const auto bytes = number_after(line, "MsgSize"); bytes && run.rows.size() < kMaxRows) {
    run.rows.push_back({.bytes = to_count(*bytes)});
  }
  if (run.rows.empty()) return;
  PerftestRow& row = run.rows.back();
  const auto figure = [&](std::string_view key) { return as_figure(number_after(line, key)); };
  if (const auto value = figure("BW_average")) row.average = value;
  if (const auto value = figure("t_typical")) row.typical_usec = value;
  if (const auto value = figure("t_avg")) row.mean_usec = value;
  if (const auto value = figure("percentile_99\"")) row.p99_usec = value;
  if (row.typical_usec || row.mean_usec) {
    run.unit = "usec";
    run.complete = true;
  }
  // The file names no unit: it is whichever agrees with the message rate.
  if (const auto mpps = figure("MsgRate"); mpps && row.average) {
    const double from_rate = *mpps * static_cast<double>(row.bytes) * 8e-3;
    const double if_mibs = *row.average * kGbpsPerMibs;
    const bool mibs = std::abs(if_mibs - from_rate) < std::abs(*row.average - from_rate);
    run.unit = mibs ? "MiB/sec" : "Gb/sec";
    row.gbps = mibs ? if_mibs : *row.average;
    run.complete = true;
  }
}

bool PerftestReader::read_error(std::string_view line) {
  const bool in_run = !runs_.empty() && contains_any(line, {"Failed to modify QP", "Unsupported memory type",
                                                            "mismatch: local="});
  if (!in_run && !is_perftest_error(line)) return false;
  PerftestRun& run = current();
  if (run.error.empty() || (match_error_line(run.error) == nullptr && match_error_line(line) != nullptr))
    run.error = excerpt(line);
  return true;
}

std::vector<PerftestRun> PerftestReader::take() {
  for (PerftestRun& run : runs_) {
    std::erase_if(run.rows, [&](const PerftestRow& row) {  // JSON that stops inside a result
      return run.latency ? !row.typical_usec && !row.mean_usec : !row.gbps;
    });
    if (run.rows.empty() || !run.error.empty()) {
      run.complete = false;
      continue;
    }
    // Only a sweep has more to come: it runs from 2 bytes to 8 MiB.
    const uint64_t first = run.rows.front().bytes;
    const uint64_t last = run.rows.back().bytes;
    const bool sweep = first != last || (first == 2 && !run.latency);
    run.complete = run.complete || !sweep || last == 8 * kMiB;
  }
  return std::move(runs_);
}

std::string perftest_program(std::string_view verb, bool latency) {
  return fmt::format("ib_{}_{}", verb, latency ? "lat" : "bw");
}

void PerftestReader::finish(Capture& capture, const std::string& label) {
  append(capture.perftest, label_runs(take(), label, capture.left_out));
}

}  // namespace railcheck::parsers
