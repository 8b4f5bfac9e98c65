#include "parsers/nixlbench.h"

#include "base/text.h"
#include "parsers/capture.h"

namespace railcheck::parsers {

NixlbenchRun& NixlbenchReader::fresh_run() {
  if (runs_.empty() || !runs_.back().rows.empty() || !runs_.back().error.empty()) runs_.emplace_back();
  return runs_.back();
}

bool NixlbenchReader::feed(std::string_view line, std::string_view /*sender*/) {
  if (runs_.size() > kMaxRuns) return false;
  const bool is_error =
      contains_any(line, {"Failed to connect to ETCD", "greater than or equal to global size",
                          "Unsupported configuration for NVSHMEM"}) ||
      (!runs_.empty() && contains_any(line, {"Failed to acquire lock", "Timeout waiting for",
                                             "Invalid runtime", "Failed to synchronize", "what():",
                                             "Consistency check failed", "Incorrect buffer size"}));
  if (is_error) {
    NixlbenchRun& run = runs_.empty() ? fresh_run() : runs_.back();
    if (run.error.empty()) run.error = excerpt(line);
    return true;
  }
  if (contains(line, "NIXLBench Configuration")) {
    fresh_run();
    columns_.clear();
  } else if (const size_t header = line.find("Block Size (B)"); header != std::string_view::npos) {
    read_header(line.substr(header));
  } else if (!columns_.empty()) {
    read_row(line);
  } else if (!runs_.empty()) {
    read_configuration(line);
  }
  return false;
}

// The columns have moved between releases. Each name ends in its unit, but for "Batch Size".
void NixlbenchReader::read_header(std::string_view header) {
  columns_ = {""};
  for (const std::string_view word : split_words(header)) {
    columns_.back() += word;
    if (word.ends_with(')') || columns_.back() == "BatchSize") columns_.emplace_back();
  }
  columns_.pop_back();
  fresh_run().columns = static_cast<int>(columns_.size());
}

// Op type (--op_type=[READ,WRITE])     : WRITE
void NixlbenchReader::read_configuration(std::string_view line) {
  NixlbenchRun& run = runs_.back();
  const std::string_view value = trim(line.substr(line.rfind(':') + 1));
  if (contains(line, "(--op_type=") && (value == "READ" || value == "WRITE")) run.operation = lower(value);
  if (contains(line, "(--backend=")) run.backend = excerpt(value);
  if (contains(line, "(--initiator_seg_type=")) run.segment = excerpt(value);
  if (contains(line, "(--max_block_size=")) run.max_block_bytes = parse_uint(value);
}

void NixlbenchReader::read_row(std::string_view line) {
  const std::vector<double> numbers = numbers_in(line);
  const bool all_numbers = !numbers.empty() && numbers.size() == split_words(line).size();
  if (all_numbers) runs_.back().ends_inside_row = numbers.size() < columns_.size();
  if (numbers.size() != columns_.size() || runs_.back().rows.size() >= kMaxRows) return;
  NixlbenchRow row{.block_bytes = to_count(numbers.front())};
  bool has_bandwidth = false;
  for (size_t i = 0; i < columns_.size(); ++i) {
    if (columns_[i] == "BatchSize") row.batch = to_count(numbers[i]);
    if (columns_[i] == "AvgLat.(us)") row.usec = numbers[i];
    if (columns_[i] == "B/W(GB/Sec)") {
      row.gbs = numbers[i];
      has_bandwidth = true;
    }
  }
  if (has_bandwidth) runs_.back().rows.push_back(row);
}

void NixlbenchReader::finish(Capture& capture, const std::string& label) {
  append(capture.nixlbench, label_runs(take(), label, capture.left_out));
}

}  // namespace railcheck::parsers
