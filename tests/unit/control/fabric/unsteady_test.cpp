// Faults that not every measurement meets: those that come and go, and those on some equal-cost paths.

#include <gtest/gtest.h>

#include <map>

#include "base/text.h"
#include "unit/control/fabric/simulation.h"

namespace railcheck::test {
namespace {

using analysis::Reading;
using analysis::Symptom;
using fabric::Flow;

constexpr Shape kTwoLeaves{.nodes = 8, .rails = 2, .nodes_per_group = 4, .uplinks = 4};

bool touches_n2_rail1(Place from, Place to) {
  return (from.node == 2 || to.node == 2) && from.rail == 1 && to.rail == 1;
}
bool on_rail0(Place from, Place to) { return from.rail == 0 && to.rail == 0; }

TEST(Intermittent, APortThatStopsOrSlowsHalfTheTimeIsPinned) {
  for (const Symptom symptom : {Symptom::dead, Symptom::slow}) {
    Simulation simulation({.software = true});
    simulation.faults = {{.touches = touches_n2_rail1, .symptom = symptom, .comes_and_goes = true}};
    Strings wrong;
    for (uint64_t seed = 1; seed <= 20; ++seed) {
      const Strings suspects = suspects_of(simulation.run(seed));
      if (suspects.size() != 1 || !suspects.front().starts_with("n2 mlx5_1 "))
        wrong.push_back(fmt::format("seed {}: {}", seed, join(suspects, "; ")));
    }
    EXPECT_LE(wrong.size(), 2) << join(wrong, "\n");
  }
}

TEST(Intermittent, StallsAndDipsCountAlthoughEveryFigurePasses) {
  Simulation simulation({});
  simulation.meddle = [](const Flow&, Place from, Place to, Reading& reading) {
    if (touches_n2_rail1(from, to)) reading.stall_seconds = 1;
  };
  EXPECT_EQ(suspects_of(simulation.run()), Strings{"n2 mlx5_1 stops carrying traffic now and then"});
  simulation.meddle = [](const Flow&, Place from, Place to, Reading& reading) {
    reading.worst_gbps = *reading.gbps * (touches_n2_rail1(from, to) ? 0.5 : 0.9);
  };
  EXPECT_EQ(suspects_of(simulation.run()), Strings{"n2 mlx5_1 is slow some of the time"});
}

TEST(Intermittent, LostAcknowledgementsDoNotHideASteadyLoss) {
  Simulation simulation({});
  simulation.meddle = [](const Flow&, Place from, Place to, Reading& reading) {
    if (!touches_n2_rail1(from, to) || !reading.gbps) return;
    if (from.node == 2) reading.delivery = {.sent = 1000, .arrived = 980, .answered = 980};
    if (to.node == 2) reading.stall_seconds = 0.5;
  };
  EXPECT_EQ(suspects_of(simulation.run()), Strings{"n2 mlx5_1 loses packets that it sends"});
}

TEST(Intermittent, ABusyMachineDisturbsAllItsRailsAtOnceAndIsNoFault) {
  Simulation simulation({.software = true});
  simulation.meddle = [](const Flow&, Place from, Place to, Reading& reading) {
    if (from.node == 2 || to.node == 2) reading.stall_seconds = 1;
  };
  EXPECT_EQ(simulation.run().verdict, Status::pass);
}

TEST(Intermittent, ABusyMachineThatSlowsOneRailByChanceIsNoFault) {
  Simulation simulation({.software = true});
  // Until a watch runs both rails side by side, only one of them happens to dip.
  // No path is slow every time, which would be a steady fault.
  std::map<size_t, int> flows_from;
  simulation.meddle = [&](const Flow&, Place from, Place to, Reading& reading) {
    if (to.node != 2 || !reading.gbps) return;
    if (contains(simulation.stage, "watching")) {
      reading.worst_gbps = *reading.gbps / 2;
    } else if (to.rail == 1) {
      reading.worst_gbps = *reading.gbps / 2;
      if (++flows_from[from.node] % 2 != 0) reading.gbps = reading.worst_gbps;
    }
  };
  EXPECT_EQ(suspects_of(simulation.run()), Strings{});
}

TEST(Intermittent, OneStallOfAHardwareNicWarnsWithoutASuspect) {
  Simulation simulation({});
  bool stalled = false;
  simulation.meddle = [&](const Flow&, Place, Place, Reading& reading) {
    reading.stall_seconds = std::exchange(stalled, true) ? 0 : 1;
  };
  const Report report = simulation.run();
  EXPECT_EQ(report.verdict, Status::warn);
  EXPECT_EQ(report.findings.front().check, "test.intermittent");
  EXPECT_EQ(suspects_of(report), Strings{});
}

TEST(Soak, GivesEachPortItsStallsAndWorstInterval) {
  Simulation simulation({});
  simulation.options.soak_seconds = 0.001;
  simulation.meddle = [&](const Flow&, Place from, Place to, Reading& reading) {
    if (contains(simulation.stage, "soak") && touches_n2_rail1(from, to))
      reading = {.gbps = 390, .worst_gbps = 7, .stall_seconds = 1};
  };
  const Report report = simulation.run();
  EXPECT_EQ(suspects_of(report), Strings{"n2 mlx5_1 stops carrying traffic now and then"});
  ASSERT_EQ(report.soak.size(), 8);
  EXPECT_EQ(report.soak[4].stalls, 0);
  EXPECT_EQ(report.soak[5].stalls, report.soak[5].timeline.size());
  EXPECT_EQ(report.soak[5].worst_gbps, 7);
}

TEST(HashedPaths, ABadSpineIsPathsBetweenTheLeavesAndNoNic) {
  for (const Symptom symptom : {Symptom::dead, Symptom::slow}) {
    Simulation simulation(kTwoLeaves);
    simulation.faults = {{.touches = on_rail0, .symptom = symptom, .share = 0.2, .uplink = 1}};
    for (uint64_t seed = 1; seed <= 10; ++seed) {
      const Report report = simulation.run(seed);
      ASSERT_EQ(report.suspects.size(), 1) << seed << ": " << join(suspects_of(report), "; ");
      EXPECT_EQ(report.suspects[0].summary,
                fmt::format("some of the paths between the leaves g0 and g1 on rail 0 {}",
                            symptom == Symptom::dead ? "carry no traffic" : "are slow"));
      EXPECT_TRUE(contains(report.suspects[0].evidence.at(0), "is bad with source port "));
    }
  }
}

TEST(HashedPaths, ABadNicIsStillPinnedBesideABadSpine) {
  Simulation simulation(kTwoLeaves);
  simulation.faults = {{[](Place, Place to) { return to.node == 5 && to.rail == 0; }, Symptom::slow}};
  ASSERT_EQ(suspects_of(simulation.run()).size(), 1);
  simulation.faults.push_back({.touches = on_rail0, .symptom = Symptom::slow, .share = 0.2, .uplink = 1});
  const Strings suspects = suspects_of(simulation.run());
  ASSERT_EQ(suspects.size(), 2);
  EXPECT_TRUE(suspects[0].starts_with("some of the paths")) << suspects[0];
  EXPECT_TRUE(suspects[1].starts_with("n5 mlx5_0 receives")) << suspects[1];
}

}  // namespace
}  // namespace railcheck::test
