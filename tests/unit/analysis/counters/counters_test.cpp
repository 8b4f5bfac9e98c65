#include "analysis/counters/counters.h"

#include <gtest/gtest.h>

#include "base/text.h"
#include "support/hosts.h"

namespace railcheck::analysis {
namespace {

constexpr uint64_t kBusyWords = 10'000'000'000;
constexpr uint64_t kBusyPackets = 10'000'000;

// Ten seconds in which all eight rails of a healthy host send on priority 3.
class Counting : public testing::Test {
 protected:
  Counting() {
    for (const Nic* nic : topologies[0].rails()) {
      before.ports.push_back({nic->ref(), CounterValues{}, CounterValues{{"rx_write_requests", 0}}});
      before.interfaces.push_back({nic->physical_interfaces[0]->name, CounterValues{}});
    }
    after = before;
    after.monotonic_seconds = 10;
    for (size_t rail = 0; rail < before.ports.size(); ++rail) {
      standard(rail, "port_xmit_data", kBusyWords);
      standard(rail, "port_xmit_packets", kBusyPackets);
      standard(rail, "port_rcv_packets", kBusyPackets / 16);
      ethtool(rail, "tx_prio3_bytes", 4 * kBusyWords);
    }
  }

  void standard(size_t rail, const std::string& name, uint64_t to, uint64_t from = 0) {
    (*before.ports[rail].standard)[name] = from;
    (*after.ports[rail].standard)[name] = to;
  }
  void hardware(size_t rail, const std::string& name, uint64_t to, uint64_t from = 0) {
    (*before.ports[rail].hardware)[name] = from;
    (*after.ports[rail].hardware)[name] = to;
  }
  void ethtool(size_t rail, const std::string& name, uint64_t to) {
    (*before.interfaces[rail].values)[name] = 0;
    (*after.interfaces[rail].values)[name] = to;
  }

  NicActivity activity(size_t rail) const {
    return compare_counters(*topologies[0].rails()[rail], before, after);
  }

  std::vector<Finding> findings() const {
    std::vector<NicActivity> nics;
    nics.reserve(before.ports.size());
    for (size_t rail = 0; rail < before.ports.size(); ++rail) nics.push_back(activity(rail));
    return judge_counters("gpu-1", nics, policy);
  }

  std::string alarms() const {
    Strings lines;
    for (const Finding& finding : findings()) {
      if (finding.status == Status::pass || finding.status == Status::info) continue;
      lines.push_back(fmt::format("{} {}: {}", name_of(finding.status), finding.check, finding.summary));
    }
    return join(lines, "\n");
  }

  bool says(std::string_view summary) const {
    const std::vector<Finding> all = findings();
    return find_where(all, [&](const Finding& finding) { return finding.summary == summary; }) != nullptr;
  }

  Policy policy;
  std::vector<Host> hosts{test::roce_host()};
  std::vector<Topology> topologies = survey(hosts, policy);
  Details before;
  Details after;
};

TEST_F(Counting, OldCountsCongestionControlAndTheOddResendAreHealthy) {
  standard(0, "link_downed", 3, 3);
  hardware(0, "req_transport_retries_exceeded", 7, 7);
  hardware(1, "np_cnp_sent", 90000);
  hardware(1, "rp_cnp_handled", 90000);
  hardware(2, "local_ack_timeout_err", 2);
  hardware(3, "roce_slow_restart", 5000);
  hardware(3, "req_cqe_flush_error", 5000);
  ethtool(4, "rx_corrected_bits_phy", 1'000'000);
  standard(5, "port_xmit_wait", 900'000'000);  // means nothing on Ethernet
  EXPECT_EQ(alarms(), "");
  EXPECT_TRUE(says("mlx5_1 met congestion, and congestion control acted"));
  EXPECT_TRUE(says("mlx5_0 carries its RDMA traffic on priority 3"));
}

TEST_F(Counting, DataIsCountedInWordsAndGaugesAreLeftOut) {
  hardware(0, "active_qps", 2, 900);
  ethtool(0, "outbound_pci_stalled_rd", 40);
  const std::vector<CounterChange> changes = counter_changes("gpu-1", activity(0), false);
  ASSERT_EQ(changes.size(), 4);
  EXPECT_EQ(fmt::format("{} {} {}", changes[1].counter, changes[1].delta, changes[1].unit),
            "port_xmit_data 40000000000 bytes");
  EXPECT_EQ(activity(0).reset, Strings{});
}

TEST_F(Counting, AWrapIsNoResetAndAResetIsNoWrap) {
  hardware(0, "packet_seq_err", 5, 4294967290);
  EXPECT_EQ(activity(0).total(Signal::gap_reported), 11);
  EXPECT_EQ(alarms(), "");
  hardware(0, "some_drivers_level", 10, 5000);
  EXPECT_EQ(activity(0).total(Signal::other), 0);
  EXPECT_EQ(alarms(), "");
  hardware(0, "np_cnp_sent", 10, 5000);
  EXPECT_EQ(activity(0).total(Signal::gap_reported), 5);
  EXPECT_EQ(
      alarms(),
      "unknown counters.readable: mlx5_0 had its counters reset meanwhile, so the changes are lower bounds");
}

TEST_F(Counting, SaturatedAndHiddenCountersAreNotCalledHealthy) {
  standard(0, "symbol_error", 65535, 65535);
  standard(1, "symbol_error", 255, 255);
  after.ports[2].hardware = denied("no permission");
  EXPECT_EQ(
      alarms(),
      "unknown counters.readable: mlx5_0 has counters that are saturated and cannot rise: symbol_error\n"
      "unknown counters.readable: mlx5_2's counters cannot be read: no permission");
  EXPECT_FALSE(says("mlx5_2 had no errors, and no loss that matters"));
  EXPECT_TRUE(says("mlx5_1 had no errors, and no loss that matters"));
}

TEST_F(Counting, OnlyTheRootOfAChainOfErrorsIsReported) {
  hardware(4, "out_of_buffer", 9000);
  EXPECT_EQ(alarms(), "warn counters.application: mlx5_4 has work requests that failed or found no buffer");
  hardware(4, "packet_seq_err", 9000);
  EXPECT_EQ(alarms(), "warn counters.loss: mlx5_4 has to send packets again");
  ethtool(4, "rx_prio3_discards", 9000);
  EXPECT_EQ(alarms(), "warn counters.drops: mlx5_4 drops packets");
  hardware(4, "req_transport_retries_exceeded", 1);
  EXPECT_EQ(alarms(), "fail counters.retries: mlx5_4 ran out of retries, and a queue pair failed");
  ethtool(4, "rx_crc_errors_phy", 12);
  EXPECT_EQ(alarms(), "fail counters.link: mlx5_4 has errors on its link");
  ethtool(4, "link_down_events_phy", 1);
  EXPECT_EQ(alarms(), "fail counters.link: mlx5_4 lost its link");
}

TEST_F(Counting, ResendsThatNothingAnswersAreFoundThoughNoQueuePairGivesUp) {
  after.ports[0] = before.ports[0];
  hardware(0, "sent_pkts", 28000);
  hardware(0, "rcvd_pkts", 900);
  hardware(0, "completer_retry_err", 440);
  const NicActivity lossy = activity(0);
  EXPECT_EQ(alarms(), "warn counters.loss: mlx5_0 has to send packets again");
  hardware(0, "rcvd_pkts", 0);
  EXPECT_EQ(alarms(), "warn counters.retries: mlx5_0 sends again and again, and gets no answer");

  NicActivity total{.nic = lossy.nic};
  for (const NicActivity& interval : {lossy, activity(0), lossy}) total.extend(interval);
  EXPECT_EQ(judge_counters("gpu-1", {total}, policy).front().check, "counters.retries");

  hardware(0, "completer_retry_err", 3);
  EXPECT_EQ(alarms(), "warn counters.loss: mlx5_0 has to send packets again");
}

TEST_F(Counting, OneRailPausedMoreThanTheRestStandsOutButNotAmongIdleOnes) {
  for (size_t rail = 0; rail < 8; ++rail) ethtool(rail, "rx_prio3_pause_duration", 300'000);
  EXPECT_EQ(alarms(), "");
  ethtool(6, "rx_prio3_pause_duration", 1'800'000);
  EXPECT_EQ(alarms(), "warn counters.pause: mlx5_6 is paused far more than the other rails");
  for (const size_t rail : {0U, 1U, 2U, 3U, 4U, 5U, 7U}) standard(rail, "port_xmit_data", 0);
  EXPECT_EQ(alarms(), "");
  ethtool(6, "rx_prio3_pause_duration", 5'000'000);
  EXPECT_EQ(alarms(), "warn counters.pause: mlx5_6 is paused by the switch for much of the time");
}

TEST_F(Counting, ASlowHostAndIgnoredNoticesWarn) {
  ethtool(1, "tx_prio3_pause_duration", 4'000'000);
  hardware(2, "rp_cnp_ignored", 1);
  EXPECT_EQ(alarms(),
            "warn counters.pause: mlx5_1 cannot drain what it receives, and pauses the switch\n"
            "warn counters.congestion: mlx5_2 ignores congestion notices");
}

TEST_F(Counting, RdmaOnALossyPriorityWarnsButTcpThereDoesNot) {
  ethtool(0, "tx_prio0_bytes", 40 * kBusyWords);
  EXPECT_EQ(alarms(), "");
  EXPECT_TRUE(says("mlx5_0 carries its RDMA traffic on priority 3"));
  ethtool(0, "tx_prio3_bytes", 0);
  EXPECT_EQ(alarms(),
            "warn counters.priority: mlx5_0 carries its RDMA traffic on priority 0, which has no PFC");
  policy.lossless = false;
  EXPECT_EQ(alarms(), "");
}

TEST_F(Counting, CountersThatStandStillAreNoted) {
  EXPECT_FALSE(says("no RDMA traffic passed"));
  after = before;
  EXPECT_TRUE(says("no RDMA traffic passed"));
}

TEST_F(Counting, IntervalsAddUp) {
  NicActivity total{.nic = topologies[0].rails()[0]};
  total.extend(activity(0));
  total.extend(activity(0));
  EXPECT_TRUE(total.readable);
  EXPECT_EQ(total.seconds, 20);
  EXPECT_EQ(total.total(Signal::packets_sent), 2 * kBusyPackets);
}

}  // namespace
}  // namespace railcheck::analysis
