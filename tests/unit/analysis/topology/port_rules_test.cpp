#include <gtest/gtest.h>

#include "analysis/topology/bond.h"
#include "analysis/topology/gids.h"
#include "analysis/topology/pcie.h"
#include "analysis/topology/qos.h"
#include "surveyed.h"

namespace railcheck::analysis {
namespace {

using test::interface_of;
using test::pci_of;
using test::port_of;
using test::Surveyed;

TEST(Pcie, PayloadRates) {
  EXPECT_NEAR(pcie_payload_gbps(8, 16), 112.8, 0.05);
  EXPECT_NEAR(pcie_payload_gbps(16, 16), 225.6, 0.05);
  EXPECT_NEAR(pcie_payload_gbps(32, 16), 451.2, 0.05);
  EXPECT_NEAR(pcie_payload_gbps(64, 16), 895, 25);
  EXPECT_EQ(describe_link(2.5, 4), "Gen1 x4");
}

TEST(Pcie, HopsKnowWhatBothEndsSupport) {
  Host host = test::roce_host();
  test::bridge_above(host, "mlx5_0").link.max_speed_gts = 16.0;
  const std::vector<PcieHop> hops = pcie_hops(host, pci_of(host, "mlx5_0"));
  ASSERT_EQ(hops.size(), 2U);
  EXPECT_EQ(hops[0].best_speed_gts, 16);
  EXPECT_EQ(hops[1].device, &test::bridge_above(host, "mlx5_0", 2));
}

TEST(Pcie, TrafficUnderOneSwitchPassesOnlyItsDownstreamPorts) {
  Host host = test::roce_host();
  EXPECT_EQ(bridges_between(host, pci_of(host, "GPU 0"), pci_of(host, "mlx5_0")).size(), 2U);
  EXPECT_EQ(pcie_hops_between(host, pci_of(host, "GPU 0"), pci_of(host, "mlx5_0")).size(), 2U);
  EXPECT_EQ(bridges_between(host, pci_of(host, "GPU 0"), pci_of(host, "mlx5_1")).size(), 6U);
  EXPECT_EQ(pcie_hops_between(host, pci_of(host, "GPU 0"), pci_of(host, "mlx5_1")).size(), 4U);
}

TEST(Pcie, NcclHasNoNode) {
  EXPECT_EQ(nccl_path(PciPath::NODE), NcclPath::PHB);
  EXPECT_EQ(nccl_path(PciPath::NODE, true), NcclPath::P2C);
  EXPECT_EQ(nccl_path(PciPath::SYS, true), NcclPath::SYS);
}

TEST(Gids, APodOwnsOnlyItsOwnAddressesWhateverTheInterfaceIsCalled) {
  Host pod = test::macvlan_pod(test::roce_host());
  std::vector<Gid>& gids = *port_of(pod, "mlx5_0").gids;
  gids.insert(gids.begin(),
              {{1, "fe80::ff:fe02:1", GidType::v2, "eth0"}, {3, "10.100.128.9", GidType::v2, "net0"}});
  EXPECT_EQ(gid_owner(pod, gids[0]), GidOwner::other);
  EXPECT_EQ(gid_owner(pod, gids[1]), GidOwner::other);
  EXPECT_EQ(usable_gids(pod, port_of(pod, "mlx5_0")).front()->index, 7);
  pod.network.interfaces = unseen("");
  EXPECT_EQ(gid_owner(pod, gids[1]), GidOwner::unknown);
}

TEST(Gids, TheDefaultOneIsOwnEvenWithoutIpv6) {
  Host host = test::roce_host();
  interface_of(host, "rail0").addresses = Strings{};
  const std::vector<const Gid*> gids = usable_gids(host, port_of(host, "mlx5_0"));
  ASSERT_EQ(gids.size(), 2U);
  EXPECT_EQ(gids[0]->index, 1);
  EXPECT_FALSE(is_routable(*gids[0]));
}

TEST(Gids, OnInfinibandTheOneThatRoutersReachComesFirst) {
  Host host = test::infiniband_host();
  RdmaPort& port = port_of(host, "mlx5_0");
  port.gids = std::vector<Gid>{{0, "fec0:0:0:7::1"}, {1, "fec0:0:0:7::2"}};
  EXPECT_EQ(usable_gids(host, port).front()->index, 0);
  port.gids->back().address = "fec0:0:4001:7::1";
  EXPECT_EQ(usable_gids(host, port).front()->index, 1);
}

TEST(Bonds, AMemberDownOrOutsideTheAggregatorDegradesOne) {
  Host host = test::bonded_host();
  EXPECT_FALSE(bond_state(host, interface_of(host, "bond0")).degraded());
  test::take_member_down(host, "rail0b");
  const BondState state = bond_state(host, interface_of(host, "bond0"));
  EXPECT_EQ(state.down, Strings{"rail0b"});
  EXPECT_EQ(state.full_gbps, 800);
  interface_of(host, "bond1").bond->members[0] = {"rail1a", true, false, 2, uint64_t{0}};
  EXPECT_EQ(bond_state(host, interface_of(host, "bond1")).strays, Strings{"rail1a"});
}

TEST(Bonds, ABackupMemberDoesNot) {
  Host host = test::bonded_host();
  Interface& bond = interface_of(host, "bond0");
  bond.bond->mode = "active-backup";
  bond.bond->members[1].active = false;
  bond.speed_mbps = 400000;
  EXPECT_FALSE(bond_state(host, bond).degraded());
}

TEST(Bonds, ALoopOfInterfacesEnds) {
  Host host = test::bonded_host();
  interface_of(host, "rail0a").lower = {"bond0"};
  EXPECT_EQ(ports_under(host, interface_of(host, "bond0")).size(), 1U);
}

TEST(Qos, TheDscpPicksThePriorityUnderDscpTrust) {
  const Surveyed surveyed(test::roce_host());
  const QosChain chain = qos_chain(surveyed.nic("mlx5_0"));
  EXPECT_EQ(chain.follow({.tos = 106, .service_level = 5}).priority, 3);
  EXPECT_EQ(chain.follow({.tos = 104}).lossless, true);
  EXPECT_EQ(chain.follow({.tos = 26}).lossless, false);
  EXPECT_EQ(chain.lossless_dscps().front(), 24);
}

TEST(Qos, TheServiceLevelDoesUnderPcpTrust) {
  Host host = test::roce_host();
  interface_of(host, "rail0").dcb->dscp_map.clear();
  EXPECT_EQ(qos_chain(Surveyed(host).nic("mlx5_0")).follow({.tos = 106, .service_level = 13}).priority, 5);
}

TEST(Qos, TheHostsOverrideMissesDevx) {
  Host host = test::roce_host();
  port_of(host, "mlx5_0").traffic_class->global_tos = 26;
  const Surveyed surveyed(host);
  const QosChain chain = qos_chain(surveyed.nic("mlx5_0"));
  EXPECT_EQ(chain.follow({.tos = 106}).dscp, 6);
  EXPECT_EQ(chain.follow({.tos = 106, .devx = true}).dscp, 26);
}

TEST(Qos, APodCannotSeeItAndABondHasOneForEachMember) {
  EXPECT_TRUE(qos_chain(Surveyed(test::macvlan_pod(test::roce_host())).nic("mlx5_0")).dcb.hidden());
  EXPECT_EQ(qos_chains(Surveyed(test::bonded_host()).nic("mlx5_bond_0")).size(), 2U);
}

}  // namespace
}  // namespace railcheck::analysis
