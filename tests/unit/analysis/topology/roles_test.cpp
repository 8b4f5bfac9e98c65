#include <fmt/core.h>
#include <gtest/gtest.h>

#include "surveyed.h"

namespace railcheck::test {
namespace {

std::string mlx5(int number) { return fmt::format("mlx5_{}", number); }

// Nothing but the hardware shows which ports are rails.
Host unguided(Host host = roce_host()) {
  unset_variable(host, "NCCL_IB_HCA");
  return host;
}

Host without_gpus(Host host) {
  host.nvml = absent();
  host.nvidia_gpus = absent();
  std::erase_if(*host.pci, [](const PciDevice& device) { return device.vendor.is(kVendorNvidia); });
  return unguided(host);
}

// A support bundle with sys/class/infiniband alone.
Host bare_tree(const Host& full) {
  Host host;
  host.target.kind = TargetKind::root;
  host.rdma = full.rdma;
  for (RdmaDevice& device : *host.rdma) {
    device.pci = device.hca_type = device.board_id = unseen("");
    device.ports[0].gids = unseen("");
  }
  return host;
}

std::vector<Host> every_view_of(const Host& host) {
  return {host, unguided(host), without_gpus(host), bare_tree(host)};
}

// A copy of a device, on a new function of the same or another card.
RdmaDevice& clone_device(Host& host, const std::string& original, const std::string& name,
                         const std::string& address) {
  PciDevice function = pci_of(host, original);
  function.address = address;
  host.pci->push_back(function);
  RdmaDevice device = device_of(host, original);
  device.name = name;
  device.pci = address;
  device.netdevs.clear();
  device.ports[0].netdev = absent();
  return host.rdma->emplace_back(device);
}

void move_to_own_root(Host& host, const std::string& device) {
  pci_of(host, device).root = "pci0000:e0";
  pci_of(host, device).bridges = {"0000:e0:01.0"};
}

void make_front_end_like_the_rails(Host& host) {
  for (const char* name : {"mlx5_8", "mlx5_9"}) {
    pci_of(host, name).device = pci_of(host, "mlx5_0").device;
    device_of(host, name).board_id = device_of(host, "mlx5_0").board_id;
  }
}

TEST(Roles, EveryBuiltHostHasItsRails) {
  EXPECT_EQ(Surveyed(infiniband_host()).rails(), 8U);
  EXPECT_EQ(Surveyed(amd_host()).rails(), 8U);
  EXPECT_EQ(Surveyed(flat_guest()).rails(), 8U);
  EXPECT_EQ(Surveyed(efa_host()).rails(), 32U);
  EXPECT_EQ(Surveyed(soft_roce_guest()).rails(), 2U);
}

TEST(Roles, AFrontEndCardOnAGpusSwitchIsNoRail) {
  for (const Host& host : every_view_of(roce_host())) {
    const Surveyed surveyed(host);
    EXPECT_EQ(surveyed.rails(), 8U);
    EXPECT_EQ(surveyed.role("mlx5_8"), "front_end");
    EXPECT_EQ(surveyed.role("mlx5_9"), "spare");
  }
  EXPECT_EQ(Surveyed(roce_host()).nic("mlx5_8").role_reason, "carries the default route");
}

TEST(Roles, TheFrontEndOfABondedHostIsNoRail) {
  for (const Host& host : every_view_of(bonded_host())) {
    EXPECT_EQ(Surveyed(host).rails(), 8U);
    EXPECT_EQ(Surveyed(host).role("mlx5_0"), "front_end");
  }
}

TEST(Roles, RailsThatAreDownStayRails) {
  for (const auto make : {roce_host, infiniband_host, flat_guest}) {
    for (const int down : {1, 3, 4, 7}) {
      Host spoiled = make(1);
      for (int i = 0; i < down; ++i) take_down(spoiled, mlx5(i));
      if (make == roce_host) set_address(spoiled, "rail0", "");
      for (const Host& host : every_view_of(spoiled)) {
        const Surveyed surveyed(host);
        EXPECT_EQ(surveyed.rails(), 8U) << down;
        EXPECT_EQ(surveyed.role("mlx5_0"), "rail") << down;
        EXPECT_EQ(surveyed.role("mlx5_8"), "front_end") << down;
      }
    }
  }
}

TEST(Roles, AWholeFabricThatIsDownStaysTheRails) {
  for (const auto make : {roce_host, infiniband_host, flat_guest}) {
    Host spoiled = make(1);
    for (int i = 0; i < 8; ++i) take_down(spoiled, mlx5(i));
    for (const Host& host : {spoiled, unguided(spoiled), without_gpus(spoiled)}) {
      EXPECT_EQ(Surveyed(host).rails(), 8U);
      EXPECT_EQ(Surveyed(host).role("mlx5_8"), "front_end");
    }
  }
}

TEST(Roles, ADeadFabricIsNotReplacedByAFrontEndOfItsOwnModel) {
  Host host = unguided();
  make_front_end_like_the_rails(host);
  for (int i = 0; i < 8; ++i) take_down(host, mlx5(i));
  Host no_routes = host;
  no_routes.network.routes = unseen("");
  for (const Host& view : {host, no_routes, without_gpus(host), without_gpus(no_routes)}) {
    const Surveyed surveyed(view);
    EXPECT_EQ(surveyed.rails(), 8U);
    EXPECT_EQ(surveyed.role("mlx5_0"), "rail");
    EXPECT_EQ(surveyed.role("mlx5_8"), "front_end");
  }
}

TEST(Roles, BesideOneWorkingCardADeadOneIsARailOnlyIfItHasAnAddress) {
  Host host = without_gpus(roce_host());
  for (int i = 2; i < 10; ++i) remove_device(host, mlx5(i));
  take_down(host, "mlx5_1");
  EXPECT_EQ(Surveyed(host).role("mlx5_1"), "rail");
  set_address(host, "rail1", "");
  EXPECT_EQ(Surveyed(host).role("mlx5_1"), "spare");
}

TEST(Roles, TheWorkloadsListMayBeInNcclConf) {
  Host host = soft_roce_guest();
  take_down(host, "rxe1");
  host.workload.config_files = {
      {ConfigKind::nccl, "/etc/nccl.conf", std::vector<ConfigLine>{{1, "NCCL_IB_HCA=^rxe1"}}}};
  EXPECT_EQ(Surveyed(host).role("rxe1"), "spare");
}

TEST(Roles, ARailAtHalfRateStaysARail) {
  Host spoiled = roce_host();
  set_rate(spoiled, "mlx5_0", 200);
  for (const Host& host : every_view_of(spoiled)) {
    EXPECT_EQ(Surveyed(host).role("mlx5_0"), "rail");
    EXPECT_EQ(Surveyed(host).role("mlx5_8"), "front_end");
  }
}

TEST(Roles, ARailOnTheWrongLinkLayerStaysARail) {
  Host host = unguided(infiniband_host());
  port_of(host, "mlx5_3").link_layer = LinkLayer::ethernet;
  port_of(host, "mlx5_3").netdev = "eth1";
  EXPECT_EQ(Surveyed(host).role("mlx5_3"), "rail");
}

TEST(Roles, AReplacementCardOfAnotherModelIsARail) {
  Host host = unguided();
  pci_of(host, "mlx5_3").device = 0xa2dcU;
  EXPECT_EQ(Surveyed(host).role("mlx5_3"), "rail");
  EXPECT_EQ(Surveyed(without_gpus(host)).role("mlx5_3"), "rail");
}

TEST(Roles, TheFrontEndDoesNotReplaceAVanishedRail) {
  Host host = unguided();
  remove_device(host, "mlx5_0");
  EXPECT_EQ(Surveyed(host).rails(), 7U);
  EXPECT_EQ(Surveyed(without_gpus(host)).rails(), 7U);
}

TEST(Roles, AFrontEndOfTheRailsOwnModelAndRateIsNoRail) {
  Host host = unguided();
  make_front_end_like_the_rails(host);
  set_rate(host, "mlx5_8", 400);
  EXPECT_EQ(Surveyed(host).rails(), 8U);
  host.network.routes = unseen("");
  EXPECT_EQ(Surveyed(host).rails(), 8U);
  EXPECT_EQ(Surveyed(without_gpus(host)).rails(), 8U);
}

TEST(Roles, StorageCardsAwayFromTheGpusAreNoRails) {
  Host host = unguided(infiniband_host());
  clone_device(host, "mlx5_0", "mlx5_10", "0000:e1:00.0");
  move_to_own_root(host, "mlx5_10");
  EXPECT_EQ(Surveyed(host).role("mlx5_10"), "front_end");
}

TEST(Roles, ARailInTheWrongSlotIsStillARail) {
  Host host = unguided();
  move_to_own_root(host, "mlx5_2");
  EXPECT_EQ(Surveyed(host).role("mlx5_2"), "rail");
}

TEST(Roles, SelectingTheFrontEndDoesNotMakeItARail) {
  for (const char* list : {"mlx5", "mlx5_8", "=mlx5_0,mlx5_8,mlx5_9"}) {
    Host host = roce_host();
    set_variable(host, "NCCL_IB_HCA", list);
    EXPECT_EQ(Surveyed(host).role("mlx5_8"), "front_end") << list;
    EXPECT_EQ(Surveyed(host).rails(), 8U) << list;
  }
}

Host dual_port_host(int number) {
  Host host = unguided(infiniband_host(number));
  for (int i = 0; i < 8; ++i) {
    clone_device(host, mlx5(i), mlx5(10 + i), replace_all(pci_of(host, mlx5(i)).address, ".0", ".1"));
  }
  return host;
}

TEST(Roles, UnusedSecondPortsAreSpare) {
  Host host = dual_port_host(1);
  for (int i = 0; i < 8; ++i) take_down(host, mlx5(10 + i));
  EXPECT_EQ(Surveyed(host).rails(), 8U);
  EXPECT_EQ(Surveyed(without_gpus(host)).rails(), 8U);
  EXPECT_EQ(Surveyed(host).role("mlx5_13"), "spare");
}

TEST(Roles, ASecondPortIsARailWhereTheOthersAre) {
  Host host = dual_port_host(1);
  take_down(host, "mlx5_13");
  EXPECT_EQ(Surveyed(host).rails(), 16U);
  EXPECT_EQ(Surveyed(without_gpus(host)).rails(), 16U);
}

TEST(Roles, PeersShowThatAWholePlaneIsDown) {
  std::vector<Host> hosts = fleet_of(3, dual_port_host);
  for (int i = 0; i < 8; ++i) take_down(hosts[1], mlx5(10 + i));
  const Surveyed surveyed(hosts);
  EXPECT_EQ(surveyed.rails(1), 16U);
  EXPECT_EQ(surveyed.nic("mlx5_13", 1).role_reason, "a rail on 2 machines like this one");
  EXPECT_EQ(surveyed.role("mlx5_9", 1), "spare");
}

TEST(Roles, TheOnlyCardIsTheRailEvenWithTheDefaultRoute) {
  Host host = unguided();
  for (int i = 0; i < 8; ++i) remove_device(host, mlx5(i));
  EXPECT_EQ(Surveyed(host).role("mlx5_8"), "rail");
  EXPECT_EQ(Surveyed(host).role("mlx5_9"), "spare");
}

TEST(Roles, ARailMayCarryTheDefaultRoute) {
  Host host = unguided();
  for (Route& route : *host.network.routes) {
    if (!route.gateway.empty()) route.interface = "rail0";
  }
  EXPECT_EQ(Surveyed(host).rails(), 8U);
  EXPECT_EQ(Surveyed(without_gpus(host)).rails(), 8U);
  EXPECT_EQ(Surveyed(host).role("mlx5_8"), "front_end");
}

TEST(Roles, ASoftwareRailThatIsDownStaysOneUnlessTheWorkloadLeavesItOut) {
  Host host = soft_roce_guest();
  take_down(host, "rxe1");
  set_address(host, "rail1", "");
  EXPECT_EQ(Surveyed(host).role("rxe1"), "rail");
  set_variable(host, "NCCL_IB_HCA", "=rxe0");
  EXPECT_EQ(Surveyed(host).role("rxe1"), "spare");
}

Host with_switch_manager() {
  Host host = unguided(infiniband_host());
  for (int i = 0; i < 4; ++i) {
    clone_device(host, "mlx5_0", mlx5(20 + i), fmt::format("0000:e1:00.{}", i));
    move_to_own_root(host, mlx5(20 + i));
    set_rate(host, mlx5(20 + i), 100);
    pci_of(host, mlx5(20 + i)).switch_management = denied("VPD needs root");
  }
  return host;
}

TEST(Roles, SwitchManagementIsKnownByItsBuildOrByVpd) {
  const Strings expected = {"mlx5_20", "mlx5_21", "mlx5_22", "mlx5_23"};
  Host host = with_switch_manager();
  EXPECT_EQ(analysis::management_devices(host, {}), expected);
  for (const std::string& name : expected) set_rate(host, name, 400);
  EXPECT_EQ(analysis::management_devices(host, {}), Strings{});
  pci_of(host, "mlx5_21").switch_management = true;
  EXPECT_EQ(analysis::management_devices(host, {}), expected);
}

TEST(Roles, ManagementFunctionsAreNeverPolled) {
  Policy policy;
  policy.nics = {{"mlx5_*", NicRole::rail, ""}};
  const Surveyed surveyed(with_switch_manager(), policy);
  const std::vector<PortRef> ports = analysis::detail_queries(surveyed.fleet())[0].ports;
  EXPECT_EQ(ports.size(), 10U);
  EXPECT_FALSE(has(ports, PortRef{"mlx5_20", 1}));
}

TEST(Roles, AnSmiSubDeviceIsNoNic) {
  Host host = unguided(infiniband_host());
  RdmaDevice planes = device_of(host, "mlx5_0");
  planes.name = "planes0";
  planes.ports.resize(4, planes.ports[0]);
  host.rdma->push_back(planes);
  EXPECT_EQ(analysis::management_devices(host, {}), Strings{"planes0"});
  EXPECT_EQ(Surveyed(host).rails(), 8U);
}

TEST(Roles, WhatAPodCannotOpenIsForeign) {
  const Surveyed surveyed(macvlan_pod(roce_host(), 1, {4, 5}));
  EXPECT_EQ(surveyed.rails(), 2U);
  EXPECT_EQ(surveyed.role("mlx5_0"), "foreign");
  EXPECT_EQ(surveyed.role("mlx5_4"), "rail");
}

TEST(Roles, APodThatOpensNothingKeepsItsRails) {
  Host pod = unguided(macvlan_pod(roce_host(), 1, {}));
  const Surveyed surveyed(pod);
  EXPECT_EQ(surveyed.rails(), 8U);
  EXPECT_FALSE(surveyed.nic("mlx5_0").usable);
}

TEST(Roles, APrivilegedPodOwnsOnlyTheRailsThatItIsAttachedTo) {
  Host pod = unguided(macvlan_pod(roce_host(), 1, {4, 5}));
  for (RdmaDevice& device : *pod.rdma) device.can_open = true;
  EXPECT_EQ(Surveyed(pod).rails(), 2U);
  EXPECT_EQ(Surveyed(pod).role("mlx5_0"), "foreign");
  EXPECT_EQ(Surveyed(without_gpus(pod)).rails(), 2U);
}

TEST(Roles, ARailThatAPodsGpuLacksAnInterfaceForStaysARail) {
  Host pod = unguided(macvlan_pod(roce_host()));
  std::erase_if(*pod.network.interfaces, [](const Interface& interface) { return interface.name == "net3"; });
  EXPECT_EQ(Surveyed(pod).role("mlx5_3"), "rail");
}

TEST(Roles, APortIsOneRailWhateverItsVfs) {
  Host host = unguided();
  clone_device(host, "mlx5_0", "mlx5_10", "0000:14:00.2").ports[0].gids = std::vector<Gid>{};
  pci_of(host, "mlx5_10").physfn = pci_of(host, "mlx5_0").address;
  EXPECT_EQ(Surveyed(host).role("mlx5_10"), "foreign");
  EXPECT_EQ(Surveyed(host).nic("mlx5_10").identity, Surveyed(host).nic("mlx5_0").identity);

  Interface interface = interface_of(host, "rail0");
  interface.name = "rail0v0";
  interface.pci = "0000:14:00.2";
  interface.dcb = absent();
  host.network.interfaces->push_back(interface);
  port_of(host, "mlx5_10").netdev = "rail0v0";
  set_address(host, "rail0", "");
  const Surveyed surveyed(host);
  EXPECT_EQ(surveyed.role("mlx5_10"), "rail");
  EXPECT_EQ(surveyed.role("mlx5_0"), "spare");
  EXPECT_EQ(surveyed.nic("mlx5_10").physical_interfaces.at(0)->name, "rail0");
}

TEST(Roles, ThePolicyHasTheLastWord) {
  Policy policy;
  policy.nics = {{"eth1", NicRole::rail, ""},
                 {"10.103.0.0/16", NicRole::front_end, ""},
                 {"0000:5?:*", NicRole::spare, ""}};
  const Surveyed surveyed(roce_host(), policy);
  EXPECT_EQ(surveyed.role("mlx5_9"), "rail");
  EXPECT_EQ(surveyed.role("mlx5_3"), "front_end");
  EXPECT_EQ(surveyed.role("mlx5_4"), "spare");
  EXPECT_EQ(surveyed.role("mlx5_5"), "rail");
}

}  // namespace
}  // namespace railcheck::test
