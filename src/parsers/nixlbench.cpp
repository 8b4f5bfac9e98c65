#include "parsers/nixlbench.h"

#include "base/text.h"
#include "parsers/lines.h"

namespace railcheck::parsers {

NixlbenchRun& NixlbenchReader::fresh_run() {
  if (runs_.empty() || !runs_.back().rows.empty() || !runs_.back().error.empty()) runs_.emplace_back();
  return runs_.back();
}

bool NixlbenchReader::feed(std::string_view line) {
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

Strings nixlbench_arguments(const NixlbenchCommand& command, std::string_view help) {
  Strings words{"nixlbench"};
  const auto add = [&](std::string_view flag, const auto& value) {
    words.push_back(fmt::format("--{}={}", flag, value));
  };
  if (command.etcd_endpoint.empty()) {
    add("runtime_type", "ASIO");
    add("asio_address", command.address);
    add("asio_port", command.port);
  } else {
    add("etcd_endpoints", command.etcd_endpoint);
    if (contains(help, "benchmark_group")) add("benchmark_group", command.group);
  }
  add("worker_type", command.worker);
  if (command.worker == "nixl") add("backend", command.backend);
  add("op_type", command.operation);
  add("initiator_seg_type", command.segment);
  add("target_seg_type", command.segment);
  add("total_buffer_size", command.buffer_bytes);
  add("start_block_size", command.block_bytes);
  add("max_block_size", command.block_bytes);
  add("start_batch_size", command.batch);
  add("max_batch_size", command.batch);
  add("num_iter", command.iterations);
  if (!command.device.empty()) add("device_list", command.device);
  return words;
}

std::string http_url(std::string_view address, int port) {
  return contains(address, ":") ? fmt::format("http://[{}]:{}", address, port)
                                : fmt::format("http://{}:{}", address, port);
}

Strings etcd_arguments(std::string_view address, int port, std::string_view directory) {
  const std::string clients = http_url(address, port);
  const std::string peers = http_url("127.0.0.1", port + 1);
  return {"etcd",
          fmt::format("--data-dir={}", directory),
          "--listen-client-urls=" + clients,
          "--advertise-client-urls=" + clients,
          "--listen-peer-urls=" + peers,
          "--initial-advertise-peer-urls=" + peers,
          "--initial-cluster=default=" + peers};
}

}  // namespace railcheck::parsers
