#include "analysis/blame/plan.h"

#include <gtest/gtest.h>

#include <set>

#include "unit/control/fabric/simulation.h"

namespace railcheck::test {
namespace {

using fabric::Exclusive;
using fabric::Path;
using fabric::Paths;
using fabric::Round;

struct Plan {
  explicit Plan(const Shape& shape, int partners = 3, size_t most_targets = 4096)
      : layout(Simulation(shape).participants().layout),
        paths(analysis::plan_matrix(layout, everything(), partners)),
        rounds(analysis::schedule(layout, paths, most_targets, Exclusive::port)) {}

  fabric::PortMask everything() const { return fabric::PortMask(layout.ports.size(), true); }

  size_t fewest_partners() const {
    std::vector<size_t> sent(layout.ports.size());
    std::vector<size_t> received(layout.ports.size());
    for (const Path path : paths) {
      ++sent[path.from];
      ++received[path.to];
    }
    EXPECT_EQ(sent, received);
    return *std::min_element(sent.begin(), sent.end());
  }

  // Each path once, and each physical port in one role at a time.
  void expect_sound(size_t most_targets = 4096) const {
    std::multiset<Path> scheduled;
    for (const Round& round : rounds) {
      std::set<size_t> ports;
      std::set<size_t> targets;
      for (const Path path : round) {
        ports.insert({layout.ports[path.from].physical, layout.ports[path.to].physical});
        targets.insert({layout.ports[path.from].target, layout.ports[path.to].target});
        scheduled.insert(path);
        EXPECT_TRUE(layout.leaves_node(path) && !layout.crosses_rails(path));
      }
      EXPECT_EQ(ports.size(), 2 * round.size());
      EXPECT_LE(targets.size(), most_targets);
    }
    EXPECT_EQ(scheduled.size(), paths.size());
    EXPECT_EQ(std::set<Path>(scheduled.begin(), scheduled.end()).size(), paths.size());
  }

  fabric::Layout layout;
  Paths paths;
  std::vector<Round> rounds;
};

TEST(Plan, RoundsDoNotGrowWithTheFleet) {
  for (size_t nodes = 4; nodes <= 41; ++nodes) {
    const Plan plan({.nodes = nodes});
    plan.expect_sound();
    EXPECT_LE(plan.rounds.size(), nodes % 2 == 0 ? 6 : 8) << nodes;
    EXPECT_GE(plan.fewest_partners(), nodes % 2 == 0 ? 3 : 2) << nodes;
  }
}

TEST(Plan, ThePathsOfARailConnectAllItsNodes) {
  for (size_t nodes = 2; nodes <= 33; ++nodes) {
    const Plan plan({.nodes = nodes, .rails = 1});
    std::set<size_t> reached{0};
    for (size_t pass = 0; pass < nodes; ++pass) {
      for (const Path path : plan.paths) {
        if (reached.contains(path.from)) reached.insert(path.to);
      }
    }
    EXPECT_EQ(reached.size(), nodes);
  }
}

TEST(Plan, AllPairsIsTheFullRoundRobin) {
  for (size_t nodes = 2; nodes <= 9; ++nodes) {
    const Plan plan({.nodes = nodes, .prefill_nodes = 1}, analysis::kAllPartners);
    plan.expect_sound();
    EXPECT_EQ(plan.paths.size(), 2 * nodes * (nodes - 1));
    EXPECT_LE(plan.rounds.size(), 2 * (nodes - 1 + nodes % 2));
  }
}

TEST(Plan, PodsThatShareANicTakeTurnsAndMeetOtherNodes) {
  const Plan plan({.nodes = 4, .pods_per_node = 4});
  plan.expect_sound();
  EXPECT_GE(plan.fewest_partners(), 1);
  EXPECT_LE(plan.rounds.size(), 12);
}

TEST(Plan, PrefillMeetsDecode) {
  const Plan plan({.nodes = 10, .prefill_nodes = 3});
  plan.expect_sound();
  EXPECT_GE(plan.fewest_partners(), 2);
  for (const Path path : plan.paths)
    EXPECT_NE(plan.layout.ports[path.from].role, plan.layout.ports[path.to].role);

  const Plan lopsided({.nodes = 100, .prefill_nodes = 1});
  EXPECT_GE(lopsided.fewest_partners(), 1);
  EXPECT_LE(lopsided.rounds.size(), 24);
}

TEST(Plan, CohortsKeepToTheStreamsAllowed) {
  for (const size_t streams : {2U, 3U, 8U}) {
    Plan({.nodes = 21}, 3, streams).expect_sound(streams);
    Plan({.nodes = 11}, analysis::kAllPartners, streams).expect_sound(streams);
  }
}

TEST(Plan, CrossRailTriesEachPairOfRailsOrEveryPairOfNics) {
  const Plan plan({.nodes = 4, .rails = 4});
  const auto across = [&](bool required) {
    const Paths paths =
        analysis::plan_cross_rail(plan.layout, plan.everything(), std::vector<bool>(4, required));
    return std::count_if(paths.begin(), paths.end(), [&](Path path) {
      return plan.layout.crosses_rails(path) && plan.layout.leaves_node(path);
    });
  };
  EXPECT_EQ(across(false), 6);
  EXPECT_EQ(across(true), 2 * 4 * 3);
}

TEST(Plan, WithAllRailsLoadedANodeOnlySendsOrOnlyReceives) {
  const Plan plan({.nodes = 6, .rails = 4});
  const std::vector<Round> rounds = analysis::schedule(
      plan.layout, analysis::plan_all_rails(plan.layout, plan.everything()), 64, Exclusive::node_pair);
  ASSERT_EQ(rounds.size(), 2);
  for (const Round& round : rounds) {
    std::set<size_t> senders;
    for (const Path path : round) senders.insert(plan.layout.ports[path.from].node);
    EXPECT_EQ(senders.size(), 3);
    EXPECT_EQ(round.size(), 12);
  }
}

}  // namespace
}  // namespace railcheck::test
