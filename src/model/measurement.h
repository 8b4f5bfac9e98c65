#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "model/finding.h"
#include "model/traffic.h"

namespace railcheck {

struct Endpoint {
  std::string target;
  std::string device;  // an RDMA device, an interface, a GPU's PCI address, or "host"
  std::optional<std::string> rail;
  RAILCHECK_FIELDS(target, device, rail)
  bool operator==(const Endpoint&) const = default;
};

// Written as "rdma.write-bw", "tcp.lat" or "nccl.all-reduce".
struct TestName {
  std::string tool;
  std::string operation;  // a verb or a collective; may be empty
  std::optional<Metric> metric;

  static TestName parse(std::string_view text);
  std::string text() const;
  auto operator<=>(const TestName&) const = default;
};

// Why a measurement was made, if it is not one of the main matrix.
//   reference        a healthy path, beside a retest
//   sweep            a row of a tool's table that is not the one judged
//   both_directions  the sum of the two
//   queue_pair       one queue pair of a bad flow, alone
RAILCHECK_ENUM(Purpose, retest, reference, cross_rail, all_rails, sweep, both_directions, queue_pair, soak,
               incast);
std::string purpose_text(Purpose purpose);  // with dashes

// Data flows from `from` to `to`, whichever end asked for it.
struct Measurement {
  TestName test;
  uint64_t bytes = 0;
  Endpoint from;
  Endpoint to;
  Status status = Status::pass;
  std::optional<double> gbps;
  std::optional<double> expected_gbps;
  std::optional<double> usec;  // the median
  std::optional<double> p99_usec;
  std::optional<double> expected_usec;
  std::optional<double> busbw_gbs;
  std::optional<double> expected_busbw_gbs;
  std::optional<std::string> basis;
  std::optional<std::string> error;  // why there is no figure
  std::optional<Purpose> purpose;
  std::optional<std::string> memory;  // host or gpu
  std::optional<std::string> transport;
  std::optional<std::string> command;  // of a standard tool, as it is typed on the controller
  std::optional<double> worst_gbps;    // of its slowest interval
  std::optional<double> stall_seconds;
  std::optional<double> loss;      // the share of its packets that were lost, if any were
  std::optional<int> source_port;  // UDP, of a single queue pair
  RAILCHECK_FIELDS(test, bytes, from, to, status, gbps, expected_gbps, usec, p99_usec, expected_usec,
                   busbw_gbs, expected_busbw_gbs, basis, error, purpose, memory, transport, command,
                   worst_gbps, stall_seconds, loss, source_port)
};

// One flow that a port sent or received during a soak.
struct SoakPoint {
  double seconds = 0;  // from the start of the soak
  double worst_gbps = 0;
  bool stalled = false;
  uint64_t lost_packets = 0;
  RAILCHECK_FIELDS(seconds, worst_gbps, stalled, lost_packets)
};

struct PortSoak {
  std::string target;
  std::string device;
  int stalls = 0;
  uint64_t packets = 0;  // 0 where loss could not be counted
  uint64_t lost_packets = 0;
  double worst_gbps = 0;
  std::optional<double> expected_gbps;
  std::vector<SoakPoint> timeline;
  RAILCHECK_FIELDS(target, device, stalls, packets, lost_packets, worst_gbps, expected_gbps, timeline)
};

RAILCHECK_ENUM(SuspectKind, nic, node, rail, boundary, path, fabric);

struct Suspect {
  SuspectKind kind = SuspectKind::nic;
  std::string target;
  std::string subject;
  std::string summary;
  Strings alternatives;  // other parts that would explain the same data
  Strings evidence;      // confirmations, and counters that moved with what they mean
  RAILCHECK_FIELDS(kind, target, subject, summary, alternatives, evidence)
};

}  // namespace railcheck
