#pragma once

// What NCCL, RCCL, UCX, NIXL and NVSHMEM wrote into a log, such as vLLM's.

#include <cstdint>
#include <string>
#include <vector>

#include "base/containers.h"
#include "parsers/symptoms.h"

namespace railcheck::parsers {

// Every line with one symptom.
struct LogEvent {
  LogSymptom symptom = LogSymptom::other_warning;
  std::string library;  // empty if the line does not say
  uint64_t line = 0;    // the first
  std::string text;
  uint64_t count = 0;
  Strings hosts;    // in order of appearance
  Strings devices;  // local RDMA devices that the lines name
  Strings peers;    // addresses of the far ends
  RAILCHECK_FIELDS(symptom, library, line, text, count, hosts, devices, peers)
};

struct LibraryLog {
  Strings libraries;
  std::string version;  // NCCL's or RCCL's
  Strings hosts;
  // From NCCL_DEBUG=INFO.
  Strings networks;      // "IB", "IBext", "AWS Libfabric", "Socket"
  Strings socket_hosts;  // those that chose Socket
  Strings hcas;          // "mlx5_0:1/IB": the longest list that a process printed
  size_t fewest_hcas = 0;
  bool no_ib_device = false;
  uint64_t net_channels = 0;
  uint64_t gdr_channels = 0;
  uint64_t socket_channels = 0;
  uint64_t garbled_channels = 0;  // cut into by other output, so that they show neither
  uint64_t local_channels = 0;
  uint64_t nccl_warnings = 0;
  std::vector<LogEvent> events;  // by first line
  RAILCHECK_FIELDS(libraries, version, hosts, networks, socket_hosts, hcas, fewest_hcas, no_ib_device,
                   net_channels, gdr_channels, socket_channels, garbled_channels, local_channels,
                   nccl_warnings, events)

  bool empty() const { return libraries.empty() && events.empty(); }
};

// Its memory does not grow with the log.
class LibraryLogReader {
 public:
  void feed(std::string_view line);
  // Counts a line that another reader has dealt with.
  void skip() { ++lines_; }
  LibraryLog take() { return std::move(log_); }

 private:
  void read_nccl_info(std::string_view line, std::string_view message);
  void read_channel(std::string_view route);
  void record(LogSymptom symptom, std::string_view library, std::string_view host, std::string_view message);

  LibraryLog log_;
  uint64_t lines_ = 0;
  uint64_t last_error_line_ = 0;  // where PyTorch is about to quote NCCL's last warning
};

}  // namespace railcheck::parsers
