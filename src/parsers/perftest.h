#pragma once

// perftest: ib_write_bw and its kin.

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/containers.h"
#include "base/reflect.h"

namespace railcheck::parsers {

struct PerftestRow {
  uint64_t bytes = 0;
  std::optional<double> average;  // bandwidth, in the run's unit
  std::optional<double> gbps;     // the same; the sum of both directions in a bidirectional run
  std::optional<double> typical_usec;
  std::optional<double> mean_usec;
  std::optional<double> p99_usec;
  RAILCHECK_FIELDS(bytes, average, gbps, typical_usec, mean_usec, p99_usec)
};

struct PerftestRun {
  std::string label;  // its host or rank, in a text that has several
  std::string verb;   // write, read, send or atomic; empty if the heading is missing
  bool latency = false;
  bool bidirectional = false;
  std::string device;
  std::string link_type;
  std::optional<int> mtu;
  std::optional<int> gid_index;
  std::optional<int> queue_pairs;
  std::string unit;
  std::vector<PerftestRow> rows;
  std::string error;  // the line that says the most
  bool complete = false;
  RAILCHECK_FIELDS(label, verb, latency, bidirectional, device, link_type, mtu, gid_index, queue_pairs, unit,
                   rows, error, complete)
};

// Reads the text and the JSON forms, including the JSON of old builds whose keys have no quotes.
class PerftestReader {
 public:
  // True if the line was an error of perftest's.
  bool feed(std::string_view line);
  bool empty() const { return runs_.empty(); }
  std::vector<PerftestRun> take();

 private:
  PerftestRun& current();
  void begin_run();
  void read_heading(std::string_view line);
  void read_settings(std::string_view line);
  void read_header(std::string_view line);
  void read_row(std::string_view line);
  void read_json_results(std::string_view line);
  bool read_error(std::string_view line);

  std::vector<PerftestRun> runs_;
  Strings columns_;
  bool in_json_ = false;
};

// One side's command line. Both sides must agree on everything above `device`.
struct PerftestCommand {
  std::string verb = "write";
  bool latency = false;
  int tcp_port = 0;
  uint64_t bytes = 0;
  std::optional<int> seconds;  // or else `iterations`
  int iterations = 1000;
  int queue_pairs = 1;
  std::optional<int> depth;
  std::optional<int> ack_timeout;  // 4 us x 2^n
  bool bidirectional = false;
  bool rdma_cm = false;
  bool ipv6 = false;  // of the addresses below
  std::optional<int> traffic_class;
  int service_level = 0;

  std::string device;
  int device_port = 1;
  std::optional<int> gid_index;
  std::string source_address;  // to bind, where the build can
  Strings gpu_flags;
  std::string server_address;  // empty on the server
};

std::string perftest_program(std::string_view verb, bool latency);
// `help` is that build's --help, which shows what it can do.
Strings perftest_arguments(const PerftestCommand& command, std::string_view help);
// The flags that put the buffer on a GPU; empty if the build has none for this vendor.
Strings perftest_gpu_flags(std::string_view help, bool amd, int index, std::string_view pci, bool dmabuf);

}  // namespace railcheck::parsers
