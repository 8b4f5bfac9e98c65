#include "parsers/benchmarks.h"

#include "base/text.h"

namespace railcheck::parsers {
namespace {

constexpr size_t kMostHosts = 1024;
constexpr size_t kMostLabelledRows = kMaxRuns * kMaxRows;
constexpr size_t kLongestLabel = 320;

std::string without_digits(std::string name) {
  std::erase_if(name, [](char c) { return contains("0123456789[],-", {&c, 1}); });
  return name;
}

template <typename Run>
void add_runs(std::vector<Run>& all, std::vector<Run> runs, const std::string& label, Strings& left_out) {
  if (runs.size() > kMaxRuns) add_unique(left_out, fmt::format("only the first {} runs were read", kMaxRuns));
  for (Run& run : runs) {
    run.label = parse_uint(label) ? "rank " + label : label;
    if constexpr (requires { run.rows; }) {
      if (run.rows.size() >= kMaxRows)
        add_unique(left_out, fmt::format("only the first {} rows of a run were read", kMaxRows));
    }
  }
  append(all, std::move(runs));
}

// Rank 0 prints the table, and every rank its own error.
void join_errors_to_their_run(std::vector<NcclTestsRun>& runs) {
  std::vector<NcclTestsRun> joined;
  for (NcclTestsRun& run : runs) {
    NcclTestsRun* open = find_where(joined, [](const NcclTestsRun& each) { return !each.average_busbw_gbs; });
    if (open == nullptr || run.error.empty() || run.ranks > 0 || !run.rows.empty()) {
      joined.push_back(std::move(run));
    } else if (open->error.empty()) {
      open->error = run.error;
      open->error_host = run.error_host;
    }
  }
  runs = std::move(joined);
}

}  // namespace

bool BenchmarkReader::feed(const LabelledLine& labelled, std::string_view line) {
  const auto& [label, text] = labelled;
  // These begin lines of iperf3's own, and of perftest's unquoted JSON.
  if (label.empty() || label == "iperf3" || label == "test" || label.size() > kLongestLabel)
    return unlabelled_.feed(line);
  const std::optional<size_t>* known = lookup(labels_, label);
  if (known != nullptr && *known) {
    if (!text.empty() && std::isdigit(static_cast<unsigned char>(text.front())) != 0) ++labelled_rows_;
    return labelled_rows_ <= kMostLabelledRows && hosts_[**known].feed(text);
  }
  if (known == nullptr && labels_.size() < 4 * kMostHosts) labels_[std::string(label)];
  // It is a host's label only if a benchmark begins behind it.
  Readers readers;
  const bool is_error = readers.feed(text);
  if (readers.empty()) return !unlabelled_.empty() && unlabelled_.feed(line);
  overflowed_ = overflowed_ || hosts_.size() >= kMostHosts;
  if (overflowed_) return is_error;
  readers.label = label;
  labels_[readers.label] = hosts_.size();
  hosts_.push_back(std::move(readers));
  return is_error;
}

// A host that is named like those that ran perftest, and printed something else, gave no result.
void BenchmarkReader::add_silent_hosts(Capture& capture) const {
  Strings stems;
  for (const PerftestRun& run : capture.perftest) add_unique(stems, without_digits(run.label));
  for (const auto& [label, place] : labels_) {
    const std::string stem = without_digits(label);
    if (!place && !stem.empty() && has(stems, stem)) capture.perftest.push_back({.label = label});
  }
}

void BenchmarkReader::take(Capture& capture) {
  if (!unlabelled_.empty()) hosts_.insert(hosts_.begin(), std::move(unlabelled_));
  for (Readers& host : hosts_) {
    std::vector<NcclTestsRun> collectives = host.nccl_tests.take();
    for (NcclTestsRun& run : collectives) {
      if (!run.error.empty() && run.error_host.empty()) run.error_host = host.label;
    }
    add_runs(capture.nccl_tests, std::move(collectives), host.label, capture.left_out);
    add_runs(capture.perftest, host.perftest.take(), host.label, capture.left_out);
    add_runs(capture.iperf3, host.iperf3.take(), host.label, capture.left_out);
    add_runs(capture.nixlbench, host.nixlbench.take(), host.label, capture.left_out);
  }
  join_errors_to_their_run(capture.nccl_tests);
  add_silent_hosts(capture);
  // One label tells nothing apart.
  const auto drop_lone_label = [](auto& runs) {
    if (std::any_of(runs.begin(), runs.end(), [&](const auto& run) { return run.label != runs[0].label; }))
      return;
    for (auto& run : runs) run.label.clear();
  };
  drop_lone_label(capture.perftest);
  drop_lone_label(capture.iperf3);
  drop_lone_label(capture.nccl_tests);
  drop_lone_label(capture.nixlbench);
  if (overflowed_ || labelled_rows_ > kMostLabelledRows)
    capture.left_out.emplace_back("there are more hosts or rows than can be read at once");
}

}  // namespace railcheck::parsers
