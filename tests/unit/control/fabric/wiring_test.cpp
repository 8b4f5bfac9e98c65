#include <gtest/gtest.h>

#include "base/text.h"
#include "unit/control/fabric/simulation.h"

namespace railcheck::test {
namespace {

using analysis::Reading;
using fabric::Flow;

// The rails are not routed, and NIC `i` of node 1 is plugged into the switch of rail `switches[i]`.
Fault plugged_into(const std::vector<size_t>& switches) {
  const auto switch_of = [=](Place place) { return place.node == 1 ? switches[place.rail] : place.rail; };
  return {[=](Place from, Place to) { return switch_of(from) != switch_of(to); }};
}

// Packets that meet `blocked` are lost, whether they are data or acknowledgements.
Report run_with_block(const std::function<bool(Place from, Place to)>& blocked, uint64_t other_traffic = 0) {
  Simulation simulation({});
  simulation.show_counters();
  simulation.faults = {{blocked}};
  simulation.meddle = [&](const Flow&, Place from, Place to, Reading&) {
    for (const auto& [sender, receiver] : {std::pair(from, to), std::pair(to, from)}) {
      simulation.count(sender, "tx_pkts", 5);
      if (receiver.node != 2) {
        simulation.count(receiver, "rx_pkts", other_traffic);
        simulation.count(receiver, "tx_pkts", other_traffic);
      }
      if (blocked(sender, receiver)) return;
      simulation.count(receiver, "rx_pkts", 5);
    }
  };
  return simulation.run();
}

bool is_n2_rail1(Place place) { return place.node == 2 && place.rail == 1; }

TEST(Wiring, SwappedCablesAreOneFinding) {
  Simulation simulation({.rails = 4});
  simulation.faults = {plugged_into({0, 3, 2, 1})};
  const Report report = simulation.run();
  ASSERT_EQ(suspects_of(report), Strings{"n1 mlx5_1 and mlx5_3 have their cables swapped"});
  EXPECT_EQ(report.suspects[0].evidence.at(0), "mlx5_1 reaches n2 mlx5_3 on rail 3, and nothing on rail 1");
  EXPECT_EQ(std::ranges::count(report.findings, Status::fail, &Finding::status), 1);
  EXPECT_EQ(std::ranges::count(report.findings, Status::warn, &Finding::status), 0);
  simulation.faults = {plugged_into({1, 2, 0, 3})};
  EXPECT_EQ(suspects_of(simulation.run()), Strings{"n1 mlx5_0, mlx5_1 and mlx5_2 have their cables swapped"});
}

TEST(Wiring, TwoNodesCannotTellWhoseCablesAreSwapped) {
  Simulation simulation({.nodes = 2});
  simulation.faults = {plugged_into({1, 0})};
  const Report report = simulation.run();
  ASSERT_EQ(suspects_of(report), Strings{"n0 mlx5_0 and mlx5_1 have their cables swapped"});
  EXPECT_EQ(report.suspects[0].alternatives, Strings{"n1"});
}

TEST(Wiring, ANodeThatIsUnpluggedHasNoSwappedCables) {
  Simulation simulation({});
  simulation.faults = {plugged_into({8, 9})};
  EXPECT_EQ(suspects_of(simulation.run()), Strings{"every NIC of n1 carries no traffic"});
}

TEST(Wiring, ADuplicateAddressIsNamedAndAnotherFaultIsStillFound) {
  Simulation simulation({.nodes = 6});
  (*(*simulation.hosts[2].rdma)[1].ports[0].gids)[0].address = "10.1.0.1";
  simulation.faults = {{[](Place, Place to) { return is_n2_rail1(to); }},
                       {[](Place, Place to) { return to.node == 4 && to.rail == 0; }}};
  EXPECT_EQ(suspects_of(simulation.run()), (Strings{"n0 mlx5_1 has the same address as n2 mlx5_1: 10.1.0.1",
                                                    "n4 mlx5_0 carries no traffic"}));
}

TEST(Wiring, PodsThatShareANicHaveNoDuplicateAddress) {
  Simulation simulation({.pods_per_node = 2});
  simulation.faults = {{[](Place, Place to) { return is_n2_rail1(to); }}};
  EXPECT_EQ(suspects_of(simulation.run()), Strings{"n2-0 mlx5_1 carries no traffic"});
}

TEST(Wiring, ABlockInOneDirectionIsNamedWithIt) {
  EXPECT_EQ(suspects_of(run_with_block([](Place from, Place) { return is_n2_rail1(from); })),
            Strings{"n2 mlx5_1 sends no traffic"});
  EXPECT_EQ(suspects_of(run_with_block([](Place, Place to) { return is_n2_rail1(to); })),
            Strings{"n2 mlx5_1 receives no traffic"});
  EXPECT_EQ(
      suspects_of(run_with_block([](Place from, Place to) { return is_n2_rail1(from) && to.node == 0; })),
      Strings{"the path from n2 mlx5_1 to n0 mlx5_1 on rail 1 carries no traffic"});
}

TEST(Wiring, ACutCableHasNoDirectionEvenIfItsPartnersAreBusy) {
  const auto cut = [](Place from, Place to) { return is_n2_rail1(from) || is_n2_rail1(to); };
  for (const uint64_t other_traffic : {0, 1000})
    EXPECT_EQ(suspects_of(run_with_block(cut, other_traffic)), Strings{"n2 mlx5_1 carries no traffic"});
}

}  // namespace
}  // namespace railcheck::test
