#pragma once

// Causes, in an operator's words.

#include <string>

#include "analysis/blame/retest_planner.h"
#include "model/finding_id.h"

namespace railcheck::analysis {

inline constexpr FindingId kTestReachability{
    "test.reachability", "Every rail carries traffic",
    "One dead path stops a whole collective, and shows only as a retry error minutes into the job."};
inline constexpr FindingId kTestMtu{
    "test.mtu", "Full-size packets pass",
    "A hop with a smaller MTU passes ping and the handshake, and then drops every packet that carries data."};
inline constexpr FindingId kTestBandwidth{
    "test.bandwidth", "Bandwidth is what the hardware and the peers promise",
    "A collective runs at the pace of its slowest rail, and a NIC can be slow while its link looks right."};
inline constexpr FindingId kTestLoss{
    "test.loss", "No packets are lost",
    "RDMA resends everything after a lost packet, so a loss of 1% can cost most of the bandwidth."};
inline constexpr FindingId kTestIntermittent{
    "test.intermittent", "A path that worked once always works",
    "A path that fails and then passes its retest will fail again in the middle of a long job."};
inline constexpr FindingId kTestLatency{
    "test.latency", "Small messages arrive quickly",
    "Expert-parallel decoding sends small messages in every layer, and waits for them."};
inline constexpr FindingId kTestCrossRail{
    "test.cross-rail", "NICs on different rails reach each other",
    "DeepEP, NIXL between different GPU positions and NCCL without PXN all send from one rail to another."};

struct Wording {
  std::string test;  // "rdma", "tcp"
  bool tcp = false;
  std::string why_rails_cross;  // set for paths between rails
};

// Adds a finding for each cause, and a suspect for each that a retest confirmed. The others leave the report
// unverified. Paths that failed and then passed are reported too.
void report_causes(RetestPlanner& planner, const Wording& wording, Report& report);

// "9.86 Mb/s", "2.1 us".
std::string figure_text(const Series& series, double figure);
// "node3 rxe0", "rail 2", "the boundary of leaf-4".
std::string part_name(const Layout& layout, const Part& part);

}  // namespace railcheck::analysis
