#include "analysis/grading/judge.h"

#include <gtest/gtest.h>

#include "base/units.h"

namespace railcheck::analysis {
namespace {

// One path between two 400G RoCE ports on Gen5 x16.
class Judging : public testing::Test {
 protected:
  Judging() {
    const Ceiling ceiling{.link_gbps = 400, .pcie_gbps = 451.2, .header_bytes = 82, .mtu = 4096};
    layout.ports = {{.node = 0, .ceiling = ceiling}, {.node = 1, .ceiling = ceiling}};
  }

  Grade grade(Series series, Reading reading) {
    Judge judge(layout, policy, conditions);
    judge.learn_peers(peers);
    Trial trial{{0, 1}, {{series, std::move(reading)}}};
    judge.grade(trial);
    return trial.samples[0].grade;
  }
  Grade bandwidth(double gbps, uint64_t bytes = kMiB) {
    return grade({Verb::write, Metric::bandwidth, bytes}, {.gbps = gbps});
  }
  Symptom latency(double usec, Verb verb = Verb::write) {
    return grade({verb, Metric::latency, 8}, {.usec = usec}).symptom;
  }

  void peers_measure(double gbps, uint64_t bytes = kMiB) {
    const Sample sample{{Verb::write, Metric::bandwidth, bytes}, {.gbps = gbps}};
    peers = {{{0, 1}, {sample}}, {{1, 0}, {sample}}};
  }

  Layout layout;
  Policy policy;
  Conditions conditions;
  std::vector<Trial> peers;
};

TEST_F(Judging, ExpectsTheLineRateLessHeadersAndPassesAtNineTenths) {
  EXPECT_NEAR(*bandwidth(0).expected, 392.1, 0.1);
  EXPECT_EQ(bandwidth(353).symptom, Symptom::none);
  EXPECT_EQ(bandwidth(352).symptom, Symptom::slow);
  policy.pass_ratio = 0.8;
  EXPECT_EQ(bandwidth(352).symptom, Symptom::none);
}

TEST_F(Judging, TheLowerEndSetsTheRateAndTheMtu) {
  layout.ports[1].ceiling.mtu = 1024;
  EXPECT_NEAR(*bandwidth(0).expected, 370.3, 0.1);
  layout.ports[0].ceiling.link_gbps = 200;
  EXPECT_NEAR(*bandwidth(0).expected, 185.2, 0.1);
}

TEST_F(Judging, PcieCapsABondAndOneQueuePairFillsOneMember) {
  for (Port& port : layout.ports) {
    port.ceiling.link_gbps = 800;
    port.ceiling.bond_members = 2;
  }
  EXPECT_NEAR(*bandwidth(0).expected, 451.2, 0.1);
  EXPECT_EQ(bandwidth(0).basis, "the PCIe path to the buffer");
  conditions.queue_pairs = 1;
  EXPECT_NEAR(*bandwidth(0).expected, 392.1, 0.1);
}

TEST_F(Judging, SlowPeersExcuseNothingAndFastOnesRaiseTheBar) {
  peers_measure(200);
  EXPECT_EQ(bandwidth(200).symptom, Symptom::slow);
  peers_measure(780);  // a bond hides behind the reported rate
  EXPECT_EQ(bandwidth(390).symptom, Symptom::slow);
  EXPECT_EQ(bandwidth(2000).symptom, Symptom::none);
}

TEST_F(Judging, SmallMessagesAndTcpAreJudgedByPeersAlone) {
  peers_measure(20, 512);
  EXPECT_EQ(bandwidth(17, 512).symptom, Symptom::none);
  EXPECT_EQ(bandwidth(15, 512).symptom, Symptom::slow);
  conditions.tcp = true;
  peers_measure(30);
  policy.expect_gbps = 390;
  EXPECT_EQ(bandwidth(28).symptom, Symptom::none);
  policy.tcp_gbps = 50;
  EXPECT_EQ(bandwidth(28).symptom, Symptom::slow);
}

TEST_F(Judging, LatencyHasALimitThatSoftwareDevicesAreExemptFrom) {
  EXPECT_EQ(latency(9.9), Symptom::none);
  EXPECT_EQ(latency(10.1), Symptom::late);
  EXPECT_EQ(latency(15, Verb::read), Symptom::none);
  layout.ports[1].software = true;
  EXPECT_EQ(latency(5000), Symptom::none);
}

TEST_F(Judging, HeavyLossIsAFaultWhateverTheFigure) {
  const auto with_loss = [&](double loss) {
    Trial trial{
        .path = {0, 1}, .samples = {{{Verb::write, Metric::bandwidth, kMiB}, {.gbps = 390}}}, .loss = loss};
    Judge(layout, policy, conditions).grade(trial);
    return trial.worst()->grade;
  };
  EXPECT_EQ(with_loss(1e-4).symptom, Symptom::none);
  EXPECT_EQ(with_loss(0.01).symptom, Symptom::slow);
  EXPECT_TRUE(with_loss(0.01).lossy);
}

TEST_F(Judging, ABlackHolePassesSmallMessagesAndNoLargeOnes) {
  const Sample small{{Verb::write, Metric::latency, 8}, {.usec = 2}};
  const Sample large{{Verb::write, Metric::bandwidth, kMiB}, {.gbps = 390}};
  const Sample died{{Verb::read, Metric::bandwidth, kMiB}, {.error = FlowError::dead}};
  const auto symptom_of = [&](std::vector<Sample> samples) {
    Trial trial{{0, 1}, std::move(samples)};
    Judge(layout, policy, conditions).grade(trial);
    return trial.worst()->grade.symptom;
  };
  EXPECT_EQ(symptom_of({small, died}), Symptom::black_hole);
  EXPECT_EQ(symptom_of({small, large, died}), Symptom::dead);
  EXPECT_EQ(symptom_of({died}), Symptom::dead);
}

}  // namespace
}  // namespace railcheck::analysis
