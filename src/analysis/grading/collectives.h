#pragma once

// Judges what one NCCL communicator did.

#include <optional>
#include <string>
#include <vector>

#include "analysis/grading/expected_rate.h"
#include "analysis/topology/topology.h"
#include "model/finding_id.h"
#include "model/traffic.h"

namespace railcheck::analysis {

inline constexpr FindingId kTestCollectives{
    "test.collectives", "NCCL's collectives run, and as fast as the links promise",
    "This is the workload's own library with its own settings: what fails here fails the model."};
inline constexpr FindingId kTestNcclTransport{
    "test.nccl-transport", "NCCL really uses RDMA between nodes",
    "NCCL falls back to TCP, or to copies through the host, without a word at its usual log level."};

struct GroupRank {
  const Topology* topology = nullptr;
  const Gpu* gpu = nullptr;
};

struct CollectiveReading {
  Collective collective = Collective::all_reduce;
  uint64_t bytes = 0;
  double seconds = 0;  // of one operation, on the slowest rank
  std::vector<size_t> wrong_ranks;
};

struct GroupRun {
  std::vector<GroupRank> ranks;
  bool shares_gpus = false;  // its rates then say nothing of any link
  std::string library;       // "NCCL 2.28.9"
  std::vector<CollectiveReading> readings;
  std::vector<NcclTransport> transports;  // by rank; empty if it did not end well
  std::optional<FlowFault> fault;
  std::optional<size_t> faulty_rank;  // the first to report it; empty after a time-out, which all ranks share

  Strings targets() const;
};

// As nccl-tests has it: comparable with a link's rate, whatever the number of ranks.
double bus_bandwidth_gbs(const CollectiveReading& reading, size_t ranks);

// Whether the ranks are on several targets, and all in one multi-node NVLink domain.
bool span_one_nvlink_domain(const std::vector<GroupRank>& ranks);

// The bus bandwidth of a large all-reduce or all-gather. Empty where the links do not show it, as over PCIe.
std::optional<ExpectedRate> expected_ring_rate(const std::vector<GroupRank>& ranks);

struct GroupVerdict {
  std::vector<Measurement> measurements;
  std::vector<Finding> findings;  // one at least
  Strings unverified;

  // It failed, computed wrongly or was slow. The transport that NCCL chose is another matter.
  bool faulty() const;
  bool failed() const;
  void add_to(Report& report) &&;
};

GroupVerdict judge_group(const GroupRun& run, const Policy& policy);

}  // namespace railcheck::analysis
