#include <gtest/gtest.h>

#include "base/text.h"
#include "unit/control/fabric/simulation.h"

namespace railcheck::test {
namespace {

using analysis::Reading;
using fabric::Flow;

// Each flow sends a million packets. Those to one port share it equally, and then `congested` has its say.
struct Congested : Simulation {
  explicit Congested(const Shape& shape = {}, bool counters = true) : Simulation(shape) {
    noise = 0.005;
    if (counters) show_counters();
    meddle = [this, counters, senders = std::min<double>(4, static_cast<double>(shape.nodes - 1))](
                 const Flow&, Place from, Place to, Reading& reading) {
      if (counters) count(from, "tx_pkts", 1'000'000);
      if (always) always(from, to, reading);
      if (!contains(stage, "many to one")) return;
      *reading.gbps /= senders;
      if (congested) congested(from, to, reading);
    };
  }

  void drop(uint64_t packets) {
    congested = [this, packets](Place from, Place, Reading&) { count(from, "packet_seq_err", packets); };
  }

  std::function<void(Place from, Place to, Reading&)> always;
  std::function<void(Place from, Place to, Reading&)> congested;
};

Finding only_finding(const Report& report) {
  EXPECT_EQ(report.findings.size(), 1) << join(report.unverified, "; ");
  return report.findings.empty() ? Finding{.status = Status::skip} : report.findings.front();
}

TEST(Incast, ALosslessFabricPassesAndSaysWhatSlowedTheSenders) {
  for (const auto& [counter, words] : {std::pair("rx_prio3_pause", "that pauses slowed"),
                                       std::pair("rp_cnp_handled", "that ECN marks slowed")}) {
    Congested fabric;
    fabric.congested = [&, name = counter](Place from, Place, Reading&) { fabric.count(from, name, 500); };
    const Report report = fabric.run_incast();
    EXPECT_EQ(report.verdict, Status::pass);
    EXPECT_EQ(only_finding(report).summary,
              "incast: 8 NICs kept their rate with several senders, and nothing was dropped");
    EXPECT_TRUE(contains(only_finding(report).consequence, words));
    EXPECT_EQ(std::ranges::count(report.measurements, Purpose::incast, &Measurement::purpose), 24);
  }
}

TEST(Incast, OnePortThatDropsIsNamedThoughPairsPass) {
  Congested fabric;
  fabric.congested = [&](Place from, Place to, Reading&) {
    if (to.node == 2 && to.rail == 1) fabric.count(from, "packet_seq_err", 10'000);
  };
  const Report report = fabric.run_incast();
  EXPECT_EQ(only_finding(report).status, Status::fail);
  EXPECT_TRUE(contains(only_finding(report).consequence, "that drops slowed"));
  EXPECT_EQ(suspects_of(report), Strings{"packets are dropped when several nodes send to n2 mlx5_1"});
  EXPECT_EQ(fabric.run().verdict, Status::pass);
}

TEST(Incast, ThePolicySaysWhatAFewDropsMean) {
  Congested fabric;
  fabric.drop(10);
  EXPECT_EQ(only_finding(fabric.run_incast()).status, Status::warn);
  fabric.policy.lossless = true;
  const Finding finding = only_finding(fabric.run_incast());
  EXPECT_EQ(finding.status, Status::fail);
  EXPECT_EQ(finding.summary, "packets are dropped when several nodes send to one NIC, at 8 of 8 NICs");
  fabric.policy.lossless = false;
  fabric.drop(10'000);
  EXPECT_EQ(fabric.run_incast().verdict, Status::pass);
}

TEST(Incast, ACollapseFailsEvenOnALossyFabricAndStarvationWarns) {
  Congested fabric;
  fabric.policy.lossless = false;
  fabric.congested = [](Place, Place, Reading& reading) { *reading.gbps /= 2; };
  EXPECT_EQ(only_finding(fabric.run_incast()).status, Status::fail);
  fabric.congested = [](Place, Place, Reading& reading) { reading.error = FlowError::dead; };
  EXPECT_TRUE(only_finding(fabric.run_incast()).summary.starts_with("connections fail"));
  fabric.congested = [](Place from, Place to, Reading& reading) {
    if (to.node == 0) *reading.gbps *= from.node == 1 ? 0.1 : 1.45;
  };
  const Report report = fabric.run_incast();
  EXPECT_EQ(report.verdict, Status::warn);
  EXPECT_EQ(suspects_of(report).at(0), "one sender is starved when several nodes send to n0 mlx5_0");
}

TEST(Incast, APathThatLosesPacketsAloneIsNotBlamedOnCongestion) {
  for (const size_t receiver : {1, 2}) {  // on the first visit's ring, and off it
    Congested fabric;
    fabric.always = [&](Place from, Place to, Reading&) {
      if (from.node == 0 && to.node == receiver && to.rail == 0) fabric.count(from, "packet_seq_err", 10'000);
    };
    const Report report = fabric.run_incast();
    EXPECT_EQ(suspects_of(report), Strings{});
    EXPECT_TRUE(contains(join(report.unverified, "; "), "-t rdma finds the cause"));
  }
}

TEST(Incast, WhatProvesNothingEarnsNoPass) {
  const auto expect_unverified = [](Simulation& fabric, std::string_view why) {
    const Report report = fabric.run_incast();
    EXPECT_EQ(report.findings.size(), 0) << why;
    EXPECT_TRUE(contains(join(report.unverified, "; "), why)) << join(report.unverified, "; ");
  };
  Congested two_nodes({.nodes = 2});
  expect_unverified(two_nodes, "needs three nodes");
  Congested unreadable({}, false);
  expect_unverified(unreadable, "counters cannot be read");
  Congested roomy;
  roomy.congested = [](Place, Place, Reading& reading) { *reading.gbps *= 3; };
  expect_unverified(roomy, "did not congest");
}

TEST(Incast, DropsThatDoNotRecurNeitherPassNorBlame) {
  Congested fabric({.rails = 1});
  uint64_t drops = 10'000;
  fabric.congested = [&](Place from, Place, Reading&) {
    fabric.count(from, "packet_seq_err", std::exchange(drops, 0));
  };
  const Report report = fabric.run_incast();
  EXPECT_EQ(suspects_of(report), Strings{});
  EXPECT_EQ(report.unverified,
            Strings{"incast proves nothing for n0 mlx5_0: packets were lost in only one of two tries"});
}

TEST(Incast, CorruptionUnderCongestionFails) {
  Congested fabric;
  fabric.congested = [](Place, Place, Reading& reading) { reading.error = FlowError::corrupt; };
  EXPECT_EQ(only_finding(fabric.run_incast()).check, "test.integrity");
}

TEST(Incast, RoundsDoNotGrowWithTheFleetAndCohortsKeepToTheirStreams) {
  for (const size_t nodes : {8, 61, 128}) {
    Congested fabric({.nodes = nodes, .rails = 1});
    EXPECT_EQ(fabric.run_incast().verdict, Status::pass);
    EXPECT_LE(fabric.rounds, 11);
  }
  Congested fabric({.nodes = 32, .pods_per_node = 2});
  fabric.fleet.most_streams = 16;
  EXPECT_EQ(fabric.run_incast().verdict, Status::pass);
  EXPECT_EQ(fabric.fleet.refused, 0);
}

TEST(Incast, ADryRunSendsNothing) {
  Congested fabric;
  fabric.options.dry_run = true;
  EXPECT_TRUE(contains(fabric.run_incast().notes.at(0), "each of 8 NICs"));
  EXPECT_EQ(fabric.rounds, 0);
}

}  // namespace
}  // namespace railcheck::test
