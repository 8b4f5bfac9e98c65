#include <fmt/core.h>
#include <gtest/gtest.h>

#include <climits>

#include "analysis/topology/gpus.h"
#include "analysis/topology/nics.h"
#include "surveyed.h"

namespace railcheck::test {
namespace {

using analysis::PciPath;

TEST(Pairing, EachGpuGetsTheRailOnItsSwitch) {
  const Surveyed surveyed(roce_host());
  ASSERT_EQ(surveyed.topology().gpus.size(), 8U);
  for (size_t i = 0; i < 8; ++i) {
    EXPECT_EQ(surveyed.nics_of_gpu(i), fmt::format("mlx5_{}", i));
    EXPECT_EQ(surveyed.gpu(i).path, PciPath::PIX);
    EXPECT_EQ(surveyed.gpu(i).rdma_gbps, 400);
    EXPECT_EQ(surveyed.gpu(i).group, "0");
  }
  EXPECT_EQ(surveyed.topology().path(surveyed.gpu(0), surveyed.nic("mlx5_3")), PciPath::NODE);
  EXPECT_EQ(surveyed.topology().path(surveyed.gpu(0), surveyed.nic("mlx5_4")), PciPath::SYS);
}

TEST(Pairing, AGpuWithoutItsRailSharesItsNeighbours) {
  Host host = roce_host();
  remove_device(host, "mlx5_0");
  const Surveyed surveyed(host);
  EXPECT_EQ(surveyed.nics_of_gpu(0), "mlx5_1 mlx5_2 mlx5_3");
  EXPECT_EQ(surveyed.gpu(0).path, PciPath::NODE);
  EXPECT_EQ(surveyed.gpu(0).rdma_gbps, 300);
  EXPECT_EQ(surveyed.gpu(1).rdma_gbps, 300);
  EXPECT_EQ(surveyed.gpu(4).rdma_gbps, 400);
}

TEST(Pairing, ATopologyFileShowsAGuestItsSwitches) {
  Host host = flat_guest();
  EXPECT_TRUE(Surveyed(host).topology().hidden_switches);
  EXPECT_EQ(Surveyed(host).gpu(5).path, PciPath::PHB);
  EXPECT_EQ(Surveyed(host).gpu(5).rdma_gbps, 400);
  TopologyFile file{"/etc/topo.xml", {}};
  for (int i = 0; i < 8; ++i) {
    const Strings switches = {fmt::format("ffff:ff:0{}.0", i)};
    file.devices.push_back({*gpu_of(host, i).pci, switches, i / 4});
    file.devices.push_back({pci_of(host, fmt::format("mlx5_{}", i)).address, switches, i / 4});
  }
  host.workload.topology_file = file;
  EXPECT_FALSE(Surveyed(host).topology().hidden_switches);
  EXPECT_EQ(Surveyed(host).nics_of_gpu(5), "mlx5_5");
  EXPECT_EQ(Surveyed(host).gpu(5).path, PciPath::PIX);
}

TEST(Bandwidth, ABondsLiveMembersAddUp) {
  Host host = bonded_host();
  EXPECT_EQ(Surveyed(host).gpu(0).rdma_gbps, 800);
  EXPECT_EQ(Surveyed(host).nic("mlx5_bond_0").bandwidth.source, "speed of bond0");
  EXPECT_EQ(Surveyed(host).nic("mlx5_bond_0").physical_interfaces.size(), 2U);
  take_member_down(host, "rail0a");
  port_of(host, "mlx5_bond_0").rate_gbps = 40.0;
  const Surveyed surveyed(host);
  EXPECT_EQ(surveyed.gpu(0).rdma_gbps, 400);
  EXPECT_EQ(surveyed.nic("mlx5_bond_0").bandwidth.members, 1);
  EXPECT_EQ(surveyed.gpu(1).rdma_gbps, 800);
}

TEST(Bandwidth, AMacvlanPodSeesTheBondUnderIt) {
  Host node = bonded_host();
  take_member_down(node, "rail1b");
  const Surveyed surveyed(macvlan_pod(node));
  EXPECT_EQ(surveyed.gpu(0).rdma_gbps, 800);
  EXPECT_EQ(surveyed.nic("mlx5_bond_0").bandwidth.source, "speed of net0");
  EXPECT_EQ(surveyed.nic("mlx5_bond_0").bandwidth.members, 2);
  EXPECT_FALSE(surveyed.nic("mlx5_bond_0").bandwidth.lower_bound);
  EXPECT_EQ(surveyed.gpu(1).rdma_gbps, 400);
}

TEST(Bandwidth, WithoutAnInterfaceABondsRateIsALowerBoundUnlessVerbsKnows) {
  Host host = bonded_host();
  host.network = {};
  EXPECT_EQ(Surveyed(host).gpu(0).rdma_gbps, 400);
  EXPECT_TRUE(Surveyed(host).nic("mlx5_bond_0").bandwidth.lower_bound);
  verbs_of(host, "mlx5_bond_0").ports[0].effective_gbps = 800.0;
  EXPECT_EQ(Surveyed(host).gpu(0).rdma_gbps, 800);
  EXPECT_FALSE(Surveyed(host).nic("mlx5_bond_0").bandwidth.lower_bound);
}

TEST(Bandwidth, ASinglePortCardCannotHideABond) {
  Host host = roce_host();
  host.network = {};
  EXPECT_FALSE(Surveyed(host).nic("mlx5_0").bandwidth.lower_bound);
}

TEST(Bandwidth, ABondOfSeparateCardsDoesNotAddUp) {
  Host host = roce_host();
  Interface bond;
  bond.name = "bond0";
  bond.kind = "bond";
  bond.speed_mbps = 800000;
  bond.lower = {"rail0", "rail1"};
  host.network.interfaces->push_back(bond);
  interface_of(host, "rail0").master = interface_of(host, "rail1").master = "bond0";
  EXPECT_EQ(Surveyed(host).gpu(0).rdma_gbps, 400);
}

TEST(Bandwidth, PcieCapsIt) {
  Host bonded = bonded_host();
  pci_of(bonded, "mlx5_bond_2").link.speed_gts = 32.0;
  EXPECT_NEAR(Surveyed(bonded).gpu(2).rdma_gbps.value_or(0), 451.2, 0.1);
  Host host = roce_host();
  pci_of(host, "mlx5_4").link.width = 8;
  pci_of(host, "GPU 5").link.width = 4;
  EXPECT_NEAR(Surveyed(host).gpu(4).rdma_gbps.value_or(0), 225.6, 0.1);
  EXPECT_NEAR(Surveyed(host).gpu(5).rdma_gbps.value_or(0), 112.8, 0.1);
}

TEST(Bandwidth, AnIdleGpuASlowUplinkOrAGuestsInventedLinkDoesNot) {
  Host host = roce_host();
  pci_of(host, "GPU 0").link.speed_gts = 2.5;
  bridge_above(host, "mlx5_0", 2).link.speed_gts = 16.0;
  const Surveyed surveyed(host);
  EXPECT_EQ(surveyed.gpu(0).rdma_gbps, 400);
  EXPECT_NEAR(surveyed.topology().pcie_gbps(surveyed.nic("mlx5_0"), nullptr).value_or(0), 225.6, 0.1);
  Host guest = flat_guest();
  for (PciDevice& device : *guest.pci) device.link = {2.5, 1, 2.5, 1};
  EXPECT_EQ(Surveyed(guest).gpu(0).rdma_gbps, 400);
}

TEST(Bandwidth, SeveralRailsOfOneGpuAddUp) { EXPECT_EQ(Surveyed(efa_host()).gpu(3).rdma_gbps, 400); }

TEST(Bandwidth, APlaceholderRateIsNotBelieved) {
  Host host = roce_host();
  port_of(host, "mlx5_1").rate_gbps = 40.0;
  take_down(host, "mlx5_2");
  const Surveyed surveyed(host);
  EXPECT_EQ(surveyed.gpu(1).rdma_gbps, 400);
  EXPECT_EQ(surveyed.nic("mlx5_2").bandwidth.link_gbps, std::nullopt);
  EXPECT_EQ(surveyed.gpu(2).rdma_gbps, 0);
}

TEST(Bandwidth, APlaceholderThatNothingCorrectsIsUnknownOnANewCard) {
  Host host = roce_host();
  set_rate(host, "mlx5_0", 40);
  interface_of(host, "rail0").speed_mbps = absent();
  EXPECT_EQ(Surveyed(host).nic("mlx5_0").bandwidth.link_gbps, 40);
  pci_of(host, "mlx5_0").device = 0x1023U;
  EXPECT_EQ(Surveyed(host).nic("mlx5_0").bandwidth.link_gbps, std::nullopt);
}

TEST(Bandwidth, AnOldKernelsSdrOnAnXdrCardIsUnknown) {
  Host host = infiniband_host();
  pci_of(host, "mlx5_0").device = 0x1023U;
  set_rate(host, "mlx5_0", 10);
  EXPECT_EQ(Surveyed(host).nic("mlx5_0").bandwidth.link_gbps, 10);
  host.system.kernel = "5.15.0-105-generic";
  EXPECT_EQ(Surveyed(host).nic("mlx5_0").bandwidth.link_gbps, std::nullopt);
}

TEST(Bandwidth, ASoftwareDeviceHasOnlyItsInterfacesSpeed) {
  Host host = soft_roce_guest();
  interface_of(host, "rail1").kind = "macvlan";
  interface_of(host, "rail1").speed_mbps = 800000;
  EXPECT_EQ(Surveyed(host).nic("rxe0").bandwidth.gbps, std::nullopt);
  EXPECT_EQ(Surveyed(host).nic("rxe1").bandwidth.gbps, 800);
}

TEST(Gpus, APodHasOnlyThoseThatItWasGiven) {
  for (const Host& node : {roce_host(), amd_host()}) {
    Host pod = macvlan_pod(node, 1, {4, 5});
    EXPECT_EQ(Surveyed(pod).topology().gpus.size(), 2U);
    EXPECT_EQ(Surveyed(pod).nics_of_gpu(1), "mlx5_5");
    pod.nvml = failed("it hung");
    EXPECT_EQ(Surveyed(pod).topology().gpus.size(), 2U);
    EXPECT_EQ(Surveyed(macvlan_pod(node, 1, {})).topology().gpus.size(), 0U);
  }
}

TEST(Gpus, PciAloneShowsThemButNotTheirGroups) {
  Host host = roce_host();
  host.nvml = unseen("");
  host.nvidia_gpus = unseen("");
  PciDevice console = pci_of(host, "mlx5_8");
  console.address = "0000:03:00.0";
  console.vendor = kVendorAmd;
  console.device = 0x515eU;
  console.class_code = 0x030000U;
  host.pci->push_back(console);
  const Surveyed surveyed(host);
  EXPECT_EQ(surveyed.topology().gpus.size(), 8U);
  EXPECT_EQ(surveyed.gpu(7).model, "H100 SXM");
  EXPECT_FALSE(surveyed.gpu(7).group_known);
}

TEST(Gpus, BridgedPairsAreGroupsOfTwo) {
  Host host = roce_host();
  for (int i = 0; i < 8; ++i) {
    gpu_of(host, i).nvlink_peers = {*gpu_of(host, i ^ 1).pci};
    gpu_of(host, i).nvlinks->resize(12);
    for (Nvlink& link : *gpu_of(host, i).nvlinks) {
      link.peer = NvlinkPeer::gpu;
      link.peer_pci = *gpu_of(host, i ^ 1).pci;
    }
  }
  const Surveyed surveyed(host);
  EXPECT_EQ(surveyed.gpu(4).group, "2");
  EXPECT_EQ(surveyed.gpu(5).group, "2");
  EXPECT_EQ(analysis::link_between(surveyed.topology(), surveyed.gpu(4), surveyed.gpu(5)).name, "NV12");
  const analysis::GpuLink far = analysis::link_between(surveyed.topology(), surveyed.gpu(0), surveyed.gpu(5));
  EXPECT_EQ(far.name, "SYS");
  EXPECT_NEAR(far.gbs.value_or(0), 56.4, 0.1);
}

TEST(Gpus, OneWithItsLinksDownStandsAlone) {
  Host host = roce_host();
  for (Nvlink& link : *gpu_of(host, 3).nvlinks) link.active = false;
  const Surveyed surveyed(host);
  EXPECT_EQ(surveyed.gpu(3).group, "1");
  EXPECT_EQ(surveyed.gpu(4).group, "0");
  EXPECT_NEAR(surveyed.gpu(4).fabric_gbs.value_or(0), 18 * 26.562, 0.01);
}

TEST(Gpus, ALinkOfANewerKindIsShownByItsNumber) {
  Host host = amd_host();
  EXPECT_EQ(Surveyed(host).gpu(0).fabric_gbs, 7 * 64);
  host.kfd_gpus->front().links[1].type = 16;
  const Surveyed surveyed(host);
  EXPECT_EQ(analysis::link_between(surveyed.topology(), surveyed.gpu(0), surveyed.gpu(1)).name, "type 16");
  EXPECT_EQ(analysis::link_between(surveyed.topology(), surveyed.gpu(0), surveyed.gpu(2)).name, "XGMI");
}

TEST(Survey, AnUnreachableOrUnseenHostIsEmpty) {
  Host lost = roce_host();
  lost.unreachable = "timed out";
  const Surveyed surveyed(std::vector{lost, Host{}});
  EXPECT_TRUE(surveyed.topology(0).nics.empty());
  EXPECT_FALSE(analysis::outline(surveyed.topology(0)).reached);
  EXPECT_TRUE(analysis::detail_queries(surveyed.fleet())[1].ports.empty());
}

TEST(Survey, RoceMtuFollowsTheInterfaces) {
  EXPECT_EQ(analysis::roce_mtu(INT_MIN), 256);
  EXPECT_EQ(analysis::roce_mtu(1500), 1024);
  EXPECT_EQ(analysis::roce_mtu(4191), 2048);
  EXPECT_EQ(analysis::roce_mtu(4192), 4096);
}

}  // namespace
}  // namespace railcheck::test
