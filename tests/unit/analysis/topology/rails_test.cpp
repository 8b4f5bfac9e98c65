#include <fmt/core.h>
#include <gtest/gtest.h>

#include <functional>

#include "surveyed.h"

namespace railcheck::test {
namespace {

using Addressing = std::function<std::string(int host, int rail)>;

std::vector<Host> addressed_fleet(int count, const Addressing& address) {
  std::vector<Host> hosts = fleet_of(count);
  for (int host = 0; host < count; ++host) {
    for (int rail = 0; rail < 8; ++rail) {
      set_address(hosts[static_cast<size_t>(host)], fmt::format("rail{}", rail), address(host, rail));
    }
  }
  return hosts;
}

std::string by_leaf(int host, int rail) {
  return fmt::format("10.{}.{}.{}/24", 100 + rail, host / 2, 10 + host);
}
std::string by_port(int host, int rail) { return fmt::format("10.{}.0.{}/31", 100 + rail, (2 * host) + 1); }
std::string all_in_one(int host, int rail) { return fmt::format("10.100.{}.{}/16", rail, 1 + host); }

// The digit of each rail's name, in PCI order.
std::string rail_order(const Surveyed& surveyed, size_t target) {
  std::string digits;
  for (const analysis::Nic* nic : surveyed.topology(target).rails()) digits += nic->rail.back();
  return digits;
}

Strings asked_from(const Surveyed& surveyed, size_t target, const std::string& device) {
  Strings questions;
  const std::vector<DetailQuery> queries = analysis::detail_queries(surveyed.fleet());
  for (const RouteQuery& query : queries[target].routes) {
    if (query.source != surveyed.nic(device, target).subnet.value_or(Subnet{}).address.text()) continue;
    questions.emplace_back(trim(query.destination + " " + query.interface));
  }
  return questions;
}

TEST(Rails, MatchUnderEveryAddressPlan) {
  for (const Addressing& plan : {Addressing(by_leaf), Addressing(by_port), Addressing(all_in_one)}) {
    const Surveyed surveyed(addressed_fleet(4, plan));
    for (size_t target = 0; target < 4; ++target) EXPECT_EQ(rail_order(surveyed, target), "01234567");
  }
}

TEST(Rails, NamesPlayNoPart) {
  std::vector<Host> hosts = fleet_of(2, infiniband_host);
  std::swap(device_of(hosts[1], "mlx5_0").pci, device_of(hosts[1], "mlx5_5").pci);
  EXPECT_EQ(Surveyed(hosts).nic("mlx5_5", 1).rail, "rail 0");
}

TEST(Rails, TheSubnetOutranksThePosition) {
  std::vector<Host> hosts = fleet_of(3);
  set_address(hosts[0], "rail0", "10.101.0.1/16");
  set_address(hosts[0], "rail1", "10.100.0.1/16");
  const Surveyed surveyed(hosts);
  EXPECT_EQ(rail_order(surveyed, 0), "10234567");
  EXPECT_EQ(rail_order(surveyed, 1), "01234567");
}

TEST(Rails, TwoPortsPutInOneSubnetKeepTheirPositions) {
  std::vector<Host> hosts = fleet_of(2);
  set_address(hosts[0], "rail1", "10.100.1.1/16");
  EXPECT_EQ(rail_order(Surveyed(hosts), 0), "01234567");
}

TEST(Rails, ThePolicyOutranksBoth) {
  Policy policy;
  policy.nics = {{"10.100.0.1", NicRole::rail, "red"}, {"10.103.0.2", NicRole::rail, "red"}};
  const Surveyed surveyed(fleet_of(2), policy);
  EXPECT_EQ(surveyed.nic("mlx5_0", 0).rail, "red");
  EXPECT_EQ(surveyed.nic("mlx5_3", 1).rail, "red");
  EXPECT_NE(surveyed.nic("mlx5_0", 1).rail, "red");
  EXPECT_NE(surveyed.nic("mlx5_3", 0).rail, "red");
  EXPECT_EQ(surveyed.nic("mlx5_5", 0).rail, surveyed.nic("mlx5_5", 1).rail);
}

TEST(Rails, AMissingCardShiftsNothing) {
  std::vector<Host> hosts = fleet_of(2, infiniband_host);
  remove_device(hosts[0], "mlx5_2");
  EXPECT_EQ(rail_order(Surveyed(hosts), 0), "0134567");
}

TEST(Rails, MachinesThatNumberTheirBusesDifferentlyMatchByOrder) {
  std::vector<Host> hosts = fleet_of(3, flat_guest);
  for (PciDevice& device : *hosts[2].pci) device.address[3] = '7';
  for (RdmaDevice& device : *hosts[2].rdma) (*device.pci)[3] = '7';
  EXPECT_EQ(rail_order(Surveyed(hosts), 2), "01234567");
}

TEST(Rails, PodsWithDifferentSubsetsMatchWhereTheyOverlap) {
  for (const auto make : {roce_host, infiniband_host}) {
    std::vector<Host> pods = {macvlan_pod(make(1), 1, {0, 1, 2}), macvlan_pod(make(2), 2, {2, 3})};
    for (Host& pod : pods) {
      std::erase_if(*pod.rdma, [](const RdmaDevice& device) { return device.can_open.is(false); });
    }
    EXPECT_EQ(rail_order(Surveyed(pods), 0), "012");
    EXPECT_EQ(rail_order(Surveyed(pods), 1), "23");
  }
}

TEST(Rails, PodsOfOneNodeShareAPortsIdentity) {
  const Host node = roce_host();
  const Surveyed surveyed(
      std::vector{macvlan_pod(node, 1), macvlan_pod(node, 2), macvlan_pod(roce_host(2), 3)});
  EXPECT_EQ(surveyed.nic("mlx5_3", 0).identity, surveyed.nic("mlx5_3", 1).identity);
  EXPECT_NE(surveyed.nic("mlx5_3", 0).identity, surveyed.nic("mlx5_3", 2).identity);
  EXPECT_EQ(rail_order(surveyed, 1), "01234567");
}

TEST(RouteQueries, GoToARealPeerAndAcrossRails) {
  EXPECT_EQ(asked_from(Surveyed(fleet_of(3)), 2, "mlx5_0"),
            (Strings{"10.100.0.1 rail0", "10.100.0.1", "10.101.0.1 rail0"}));
}

TEST(RouteQueries, GoToANeighbourThatIsNotLocalWithoutAPeer) {
  Host host = soft_roce_guest();
  EXPECT_EQ(asked_from(Surveyed(host), 0, "rxe0"),
            (Strings{"10.100.0.2 rail0", "10.100.0.2", "10.101.0.2 rail0"}));
  set_address(host, "rail1", "10.100.0.2/16");
  EXPECT_EQ(asked_from(Surveyed(host), 0, "rxe0"), (Strings{"10.100.0.3 rail0", "10.100.0.3"}));
}

TEST(RouteQueries, LeaveTheLeafOnARoutedFabric) {
  EXPECT_TRUE(has(asked_from(Surveyed(addressed_fleet(4, by_leaf)), 0, "mlx5_0"), "10.100.1.12 rail0"));
  const Strings asked = asked_from(Surveyed(addressed_fleet(2, by_port)), 0, "mlx5_0");
  EXPECT_TRUE(has(asked, "10.100.0.0 rail0"));
  EXPECT_TRUE(has(asked, "10.100.0.3 rail0"));
}

TEST(RouteQueries, AHostInTheWrongSubnetSpoilsOnlyItsOwn) {
  std::vector<Host> hosts = fleet_of(3);
  set_address(hosts[1], "rail0", "10.99.0.2/16");
  set_address(hosts[1], "rail1", "10.98.0.2/16");
  const Surveyed surveyed(hosts);
  EXPECT_EQ(asked_from(surveyed, 0, "mlx5_0"),
            (Strings{"10.100.0.3 rail0", "10.100.0.3", "10.101.0.3 rail0"}));
  EXPECT_TRUE(has(asked_from(surveyed, 1, "mlx5_0"), "10.100.0.3 rail0"));
}

TEST(RouteQueries, AreSortedBackIntoTheirRail) {
  Host host = roce_host();
  look_up_routes(host, analysis::detail_queries(Surveyed(host).fleet())[0].routes);
  const Surveyed surveyed(host);
  const std::vector<analysis::RailRoute> routes = analysis::rail_routes(host, surveyed.nic("mlx5_2"));
  ASSERT_EQ(routes.size(), 2U);
  EXPECT_FALSE(routes[0].across_rails());
  EXPECT_TRUE(routes[1].across_rails());
}

}  // namespace
}  // namespace railcheck::test
