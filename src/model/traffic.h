#pragma once

// What the controller and the built-in engines tell each other.

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/reflect.h"

namespace railcheck {

RAILCHECK_ENUM(Verb, write, read, send);

// reach  only whether one message of the given size arrives intact; there is no figure
RAILCHECK_ENUM(Metric, bandwidth, latency, reach);

// Why a flow gave no figure.
//   setup        one end could not open its device or make a queue pair: the workload would fail there too
//   gpu_memory   one end could not register GPU memory
//   dead         nothing got through, the address did not resolve, or the retries ran out
//   corrupt      what arrived is not what was sent
//   unavailable  the test cannot run at one end, which says nothing of the fabric: a missing tool or library,
//                a verb that the device lacks, a limit too small for the buffers
//   lost         the stream to one end's target is gone
RAILCHECK_ENUM(FlowError, setup, gpu_memory, dead, corrupt, unavailable, lost, interrupted);

struct FlowFault {
  FlowError error = FlowError::setup;
  bool at_peer = false;  // the other end is the cause, not the one that reports it
  std::string message;
  RAILCHECK_FIELDS(error, at_peer, message)
};

struct Figures {
  uint64_t bytes = 0;  // of one message, as really sent
  std::optional<double> gbps;
  std::optional<double> usec;  // the median
  std::optional<double> p99_usec;
  std::optional<double> worst_gbps;  // of its slowest interval
  double stall_seconds = 0;          // the longest time in which nothing completed, if that was long
  uint64_t sent_bytes = 0;
  std::vector<double> lane_gbps;  // by queue pair
  RAILCHECK_FIELDS(bytes, gbps, usec, p99_usec, worst_gbps, stall_seconds, sent_bytes, lane_gbps)
};

struct GpuRef {
  std::string pci;
  bool amd = false;
  RAILCHECK_FIELDS(pci, amd)
  bool operator==(const GpuRef&) const = default;
};

// The same at both ends.
struct RdmaFlow {
  Verb verb = Verb::write;
  Metric metric = Metric::bandwidth;
  uint64_t bytes = 0;
  bool keep_size = false;  // the user chose the size: shrink it only where a message would take too long
  int queue_pairs = 1;
  int depth = 128;                // messages in flight on each queue pair, at most
  std::optional<double> seconds;  // empty: until the figure is steady
  bool software = false;          // a CPU does the work of one end's NIC
  RAILCHECK_FIELDS(verb, metric, bytes, keep_size, queue_pairs, depth, seconds, software)
};

// RoCE v2 makes the UDP source port from the flow label. Below this limit, the port is the label above 49152.
inline constexpr uint32_t kFlowLabels = 0x4000;
inline constexpr int kFirstRocePort = 0xc000;

struct RdmaEnd {
  std::string device;
  int port = 1;
  int gid_index = 0;
  int pkey_index = 0;
  int tos = 0;
  int service_level = 0;
  std::optional<int> numa_node;
  std::optional<GpuRef> gpu;  // empty for host memory
  int neighbours = 1;         // ends that may share the target's CPUs and memory, this one included
  bool requester = false;     // it posts the work
  uint32_t first_label = 1;   // the flow label of the first queue pair; the others count on from it
  bool data_direct = false;   // the NIC reaches the GPU through its Data Direct function
  RAILCHECK_FIELDS(device, port, gid_index, pkey_index, tos, service_level, numa_node, gpu, neighbours,
                   requester, first_label, data_direct)
};

RAILCHECK_ENUM(Registration, host, dmabuf, peer_memory, data_direct);

// What one end needs to know of the other.
struct RdmaAddress {
  std::string gid;
  uint32_t lid = 0;
  bool needs_grh = false;
  int mtu = 0;
  std::vector<uint32_t> queue_pairs;
  uint32_t first_psn = 0;
  int reads_served = 0;  // outstanding reads that it can answer
  int reads_issued = 0;  // and ask for
  Registration registration = Registration::host;
  uint32_t rkey = 0;
  uint64_t source = 0;  // the address of a buffer that holds the pattern of `seed`
  uint64_t sink = 0;    // and of one that starts as zeros
  uint64_t buffer_bytes = 0;
  uint64_t max_message_bytes = 0;
  uint64_t seed = 0;
  RAILCHECK_FIELDS(gid, lid, needs_grh, mtu, queue_pairs, first_psn, reads_served, reads_issued, registration,
                   rkey, source, sink, buffer_bytes, max_message_bytes, seed)
};

struct RdmaResult {
  Figures figures;
  std::vector<uint64_t> filled;  // for each slot of the sink, the bytes that were sent into it
  RAILCHECK_FIELDS(figures, filled)
};

struct TcpEnd {
  std::string address;
  std::string interface;  // the scope of a link-local IPv6 address
  std::optional<int> numa_node;
  RAILCHECK_FIELDS(address, interface, numa_node)
};

struct TcpFlow {
  Metric metric = Metric::bandwidth;
  uint64_t bytes = 0;
  int streams = 1;
  std::optional<double> seconds;
  uint64_t token = 0;  // a connection that does not open with it is a stranger's
  RAILCHECK_FIELDS(metric, bytes, streams, seconds, token)
};

// An empty end is pinned host memory.
struct GpuCopy {
  std::optional<GpuRef> from;
  std::optional<GpuRef> to;
  std::optional<int> numa_node;  // of the host memory
  uint64_t bytes = 0;
  RAILCHECK_FIELDS(from, to, numa_node, bytes)
};

struct GpuCopyResult {
  Figures figures;     // the bandwidth of large copies, and the latency of tiny ones
  bool direct = true;  // false where two GPUs have no peer access, and copy through the host
  RAILCHECK_FIELDS(figures, direct)
};

RAILCHECK_ENUM(Collective, all_reduce, all_gather, all_to_all);

struct NcclRank {
  std::string library;  // the workload's copy; empty for the one that the loader finds
  GpuRef gpu;
  std::optional<int> numa_node;
  std::string host_id;    // if set, the rank poses as being on this host
  bool loopback = false;  // all ranks are on one target, whatever they pose as
  RAILCHECK_FIELDS(library, gpu, numa_node, host_id, loopback)
};

struct NcclRankInfo {
  std::string library;
  std::string version;
  uint64_t free_bytes = 0;  // of GPU memory
  RAILCHECK_FIELDS(library, version, free_bytes)
};

// How one rank's connections were made, as NCCL's debug log tells it.
struct NcclTransport {
  std::string network;              // "IB", "Socket", "AWS Libfabric"
  std::vector<std::string> routes;  // "P2P", "SHM", "NVLS", "NET"
  int network_connections = 0;
  int gpudirect_connections = 0;
  RAILCHECK_FIELDS(network, routes, network_connections, gpudirect_connections)
};

struct CollectiveResult {
  double seconds = 0;  // of one operation
  uint64_t wrong = 0;  // elements
  RAILCHECK_FIELDS(seconds, wrong)
};

}  // namespace railcheck
