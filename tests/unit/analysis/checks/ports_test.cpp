#include "unit/analysis/checks/host_checks.h"

namespace railcheck::test {
namespace {

Host without_rdma() {
  Host host = roce_host();
  for (int i = 0; i < 10; ++i) remove_device(host, rail_device(i));
  host.workload.variables = NameMap<std::string>{};
  return host;
}

TEST(RdmaDevices, NoneIsAWarningAndUnderForAFailure) {
  EXPECT_EQ(judge(without_rdma()).status("rdma.devices"), "warn");
  EXPECT_EQ(judge(without_rdma(), {.stacks = {Stack::nccl}}).status("rdma.devices"), "fail");
  EXPECT_EQ(judge(without_rdma(), {.rails = 0}).status("rdma.devices"), "info");
}

TEST(RdmaDevices, NoneIsThePodsFaultOnlyInExclusiveMode) {
  Host container = without_rdma();
  container.system.container = true;
  EXPECT_EQ(judge(container).one("rdma.devices", Status::warn).owner, Owner::node);
  container.drivers.rdma_shared_mode = false;
  EXPECT_EQ(judge(container).one("rdma.devices", Status::warn).owner, Owner::pod);
}

TEST(RdmaDevices, AMissingModuleIsNamedAndLoaded) {
  Host host = roce_host();
  host.rdma = std::vector<RdmaDevice>{};
  host.drivers.modules->erase("mlx5_ib");
  EXPECT_TRUE(mends_with(judge(host).one("rdma.devices", Status::warn), "mlx5_ib"));

  host = roce_host();
  host.drivers.modules->erase("ib_uverbs");
  for (RdmaDevice& device : *host.rdma) {
    device.uverbs = absent();
    device.can_open = false;
  }
  EXPECT_EQ(judge(host).alarms(), Strings{"warn rdma.devices"});
  EXPECT_TRUE(mends_with(judge(host).one("rdma.devices", Status::warn), "modprobe ib_uverbs"));
}

TEST(RdmaDevices, PortsOfWhichNoneIsARailAreAWarning) {
  EXPECT_EQ(judge(roce_host(), {.nics = {{"*", NicRole::front_end}}}).status("rdma.devices"), "warn");
}

TEST(RdmaDevices, TheRailsAreCountedAgainstThePolicy) {
  Host host = roce_host();
  EXPECT_EQ(judge(host, {.rails = 8}).status("rdma.rail-count"), "pass");
  remove_device(host, "mlx5_4");
  const Verdicts verdicts = judge(host, {.rails = 8});
  EXPECT_EQ(verdicts.one("rdma.rail-count", Status::fail).summary, "7 rails, not 8");
  EXPECT_EQ(verdicts.status("gpu.nic-distance"), "none");
}

TEST(RdmaDevices, ExclusiveModeIsMentioned) {
  Host host = roce_host();
  EXPECT_EQ(judge(host).status("rdma.namespace-mode"), "none");
  host.drivers.rdma_shared_mode = false;
  EXPECT_EQ(judge(host).status("rdma.namespace-mode"), "info");
}

TEST(RdmaDevices, IssmMayBeMissingEverywhereButNotOnSome) {
  Host host = infiniband_host();
  EXPECT_EQ(judge(host).status("rdma.mad-devices"), "none");
  for_all_eight([&](int i) {
    device_of(host, rail_device(i)).mad_devices = Strings{fmt::format("issm{}", i)};
    host.workload.device_nodes->push_back(fmt::format("infiniband/issm{}", i));
  });
  EXPECT_EQ(judge(host).status("rdma.mad-devices"), "pass");
  host.workload.device_nodes->pop_back();
  EXPECT_EQ(judge(host).alarms(), Strings{"warn rdma.mad-devices mlx5_7"});
}

TEST(RdmaDevices, NvswitchManagementFunctionsAreLeftAlone) {
  Host host = infiniband_host();
  RdmaDevice manager = device_of(host, "mlx5_0");
  PciDevice function = pci_of(host, "mlx5_0");
  manager.name = "mlx5_20";
  manager.pci = function.address = "0000:f1:00.0";
  manager.firmware = "28.39.1002";
  manager.ports[0].rate_gbps = 100.0;
  function.bridges.clear();
  function.link.width = 2;
  function.switch_management = true;
  host.rdma->push_back(manager);
  host.pci->push_back(function);
  EXPECT_EQ(judge(host).alarms(), Strings{});
}

TEST(PortState, ADownRailGivesOneFinding) {
  for (Host (*make)(int) : {roce_host, infiniband_host}) {
    std::vector<Host> hosts = fleet_of(4, make);
    take_down(hosts[2], "mlx5_4");
    const Verdicts verdicts = judge(hosts);
    EXPECT_EQ(verdicts.alarms(), Strings{"fail port.state mlx5_4"});
    const Finding finding = verdicts.one("port.state", Status::fail);
    EXPECT_TRUE(contains(finding.consequence, "GPU 4 depends on it")) << finding.consequence;
    EXPECT_EQ(finding.reproduce, "cat /sys/class/infiniband/mlx5_4/ports/1/state");
    EXPECT_EQ(finding.reproduce_shows, "1: DOWN");
  }
}

TEST(PortState, AnUnusedPortMayBeDown) {
  Host host = roce_host();
  unset_variable(host, "NCCL_IB_HCA");
  ASSERT_TRUE(port_of(host, "mlx5_9").state.is(PortState::down));
  EXPECT_EQ(judge(host).status("port.state"), "pass");
}

TEST(PortState, InitMeansNoSubnetManager) {
  Host host = infiniband_host();
  port_of(host, "mlx5_1").state = PortState::init;
  EXPECT_TRUE(contains(judge(host).one("port.state", Status::fail).summary, "no subnet manager"));
}

TEST(PortState, AnInterfaceThatIsSwitchedOffIsBroughtUp) {
  Host host = roce_host();
  take_down(host, "mlx5_1");
  interface_of(host, "rail1").up = false;
  EXPECT_EQ(judge(host).one("port.state", Status::fail).remedy, Strings{"ip link set dev rail1 up"});
}

TEST(PortState, AnUnreadStateIsUnknown) {
  Host host = roce_host();
  port_of(host, "mlx5_1").state = failed("Input/output error");
  EXPECT_EQ(judge(host).one("port.state", Status::unknown).summary, "port state: Input/output error");
}

TEST(PortRate, OneSlowRailIsFound) {
  Host host = infiniband_host();
  set_rate(host, "mlx5_3", 200);
  EXPECT_EQ(judge(host).alarms(), Strings{"fail port.rate mlx5_3"});
  EXPECT_EQ(judge(host).one("port.rate", Status::fail).summary, "mlx5_3 runs at 200 Gb/s, not 400 Gb/s");
}

TEST(PortRate, RailsThatAreAllSlowNeedAPolicy) {
  Host host = roce_host();
  for_all_eight([&](int i) { set_rate(host, rail_device(i), 200); });
  EXPECT_EQ(judge(host).status("port.rate"), "pass");
  EXPECT_EQ(judge(host, {.rail_gbps = 400}).of("port.rate").size(), 8U);
  EXPECT_EQ(judge(host, {.rail_gbps = 400}).status("port.rate"), "fail");
}

TEST(PortRate, ABondCountsAsItsMembersTogether) {
  EXPECT_EQ(judge(bonded_host(), {.rail_gbps = 800}).status("port.rate"), "pass");
  EXPECT_EQ(judge(soft_roce_guest(), {.rail_gbps = 800}).status("port.rate"), "unknown");
}

TEST(Bonds, AMemberDownIsOneFindingOnTheNodeAndShowsInAPod) {
  Host host = bonded_host();
  take_member_down(host, "rail2b");
  EXPECT_EQ(judge(host, {.rail_gbps = 800}).alarms(), Strings{"fail bond.members mlx5_bond_2"});
  EXPECT_TRUE(contains(judge(host).one("bond.members", Status::fail).consequence, "400 of its 800 Gb/s"));
  EXPECT_EQ(judge(macvlan_pod(host)).alarms(), Strings{"fail port.rate mlx5_bond_2"});
  EXPECT_EQ(judge(macvlan_pod(host, 1, {2})).status("bond.members"), "unknown");
  EXPECT_EQ(judge(macvlan_pod(host, 1, {3})).status("bond.members"), "none");
}

TEST(Bonds, MembersInDifferentAggregatorsAreFound) {
  Host host = bonded_host();
  BondMember& member = interface_of(host, "bond1").bond->members[1];
  member.aggregator = 2;
  member.active = false;
  EXPECT_TRUE(contains(judge(host).one("bond.members", Status::fail).summary, "different aggregators"));
}

TEST(Bonds, ABackupIsHealthyUntilItIsDown) {
  Host host = bonded_host();
  for_all_eight([&](int i) {
    Interface& bond = interface_of(host, fmt::format("bond{}", i));
    bond.bond->mode = "active-backup";
    bond.bond->members[1].active = false;
    bond.speed_mbps = 400000;
  });
  EXPECT_EQ(judge(host).status("bond.members"), "pass");
  interface_of(host, "bond0").bond->members[1].up = false;
  EXPECT_EQ(judge(host).status("bond.members"), "warn");
}

TEST(PortMtu, OneRailThatDiffersIsFoundOnce) {
  std::vector<Host> hosts = fleet_of(3);
  interface_of(hosts[0], "rail5").mtu = 1500;
  EXPECT_EQ(judge(hosts).alarms(), Strings{"warn port.mtu mlx5_5"});
  EXPECT_EQ(judge(hosts).one("port.mtu", Status::warn).remedy, Strings{"ip link set dev rail5 mtu 9000"});
}

TEST(PortMtu, TheSmallerIsBlamedEvenOnMostRails) {
  std::vector<Host> hosts = fleet_of(2);
  interface_of(hosts[0], "rail7").mtu = 9216;
  EXPECT_EQ(judge(hosts).alarms(), Strings{});
  EXPECT_EQ(judge(hosts, {.mtu = 9000}).alarms(), Strings{});
  for (int i = 0; i < 7; ++i) interface_of(hosts[0], rail_interface(i)).mtu = 1500;
  interface_of(hosts[0], "rail7").mtu = 9000;
  EXPECT_EQ(judge(hosts[0]).alarms().size(), 7U);
  // One rail does not show that the switches take large frames, but a peer does.
  EXPECT_EQ(judge(hosts[0]).of("port.mtu").at(0).remedy, Strings{});
  EXPECT_EQ(judge(hosts).of("port.mtu").at(0).remedy, Strings{"ip link set dev rail0 mtu 9000"});
}

TEST(PortMtu, ASmallOneEverywhereIsInformationUnlessThePolicyDiffers) {
  Host host = roce_host();
  for_all_eight([&](int i) { interface_of(host, rail_interface(i)).mtu = 1500; });
  EXPECT_EQ(judge(host).status("port.mtu"), "info");
  EXPECT_EQ(judge(host, {.mtu = 9000}).status("port.mtu"), "fail");
  EXPECT_EQ(judge(infiniband_host(), {.mtu = 9000}).status("port.mtu"), "pass");
}

TEST(PortGid, ARailWithoutAnAddressFails) {
  Host host = roce_host();
  set_address(host, "rail2", "");
  EXPECT_EQ(judge(host).alarms(), Strings{"fail port.gid mlx5_2"});
  EXPECT_EQ(judge(host).one("port.gid", Status::fail).observed, "link-local only");
}

TEST(PortGid, RoceV1AloneCannotBeRouted) {
  Host host = roce_host();
  std::erase_if(*port_of(host, "mlx5_2").gids, [](const Gid& gid) { return gid.type.is(GidType::v2); });
  EXPECT_EQ(judge(host).one("port.gid", Status::fail).observed, "RoCE v1 only");
}

TEST(PortGid, APodWithTheDeviceButNoRailInterfaceFails) {
  Host node = roce_host();
  Host pod = macvlan_pod(node, 1, {3});
  std::erase_if(*pod.network.interfaces, [](const Interface& interface) { return interface.name == "net3"; });
  port_of(pod, "mlx5_3").gids = port_of(node, "mlx5_3").gids;
  const Finding finding = judge(pod).one("port.gid", Status::fail);
  EXPECT_EQ(finding.observed, "only GIDs of other network namespaces");
  EXPECT_EQ(finding.owner, Owner::pod);
}

TEST(PortGid, AnyIndexWillDoAndInfinibandNeedsNoInterface) {
  EXPECT_EQ(judge(macvlan_pod(roce_host())).status("port.gid"), "pass");
  EXPECT_EQ(judge(infiniband_host()).status("port.gid"), "none");
  EXPECT_EQ(judge(efa_host()).status("port.gid"), "none");
}

TEST(PortGid, AnIpv6OnlyFabricIsHealthy) {
  Host host = roce_host();
  for_all_eight([&](int i) {
    const std::string address = fmt::format("fd00:{}::1", i + 1);
    set_address(host, rail_interface(i), "");
    interface_of(host, rail_interface(i)).addresses->push_back(address + "/64");
    port_of(host, rail_device(i)).gids->back() = {1, address, GidType::v2, rail_interface(i)};
  });
  EXPECT_EQ(judge(host).status("port.gid"), "pass");
}

TEST(PortGid, ANodeWhoseVfsHoldTheAddressesNeedsNone) {
  Host host = roce_host();
  for_all_eight([&](int i) { set_address(host, rail_interface(i), ""); });
  EXPECT_EQ(judge(host).status("port.gid"), "warn");
  for_all_eight([&](int i) { pci_of(host, rail_device(i)).sriov_numvfs = 8; });
  EXPECT_EQ(judge(host).status("port.gid"), "info");
  EXPECT_EQ(judge(host, {.stacks = {Stack::nccl}}).status("port.gid"), "warn");
}

TEST(PortGid, ANodeWhoseInterfacesHaveGoneIntoPodsNeedsNone) {
  Host host = roce_host();
  std::erase_if(*host.network.interfaces,
                [](const Interface& interface) { return interface.name.starts_with("rail"); });
  for_all_eight([&](int i) {
    device_of(host, rail_device(i)).netdevs.clear();
    port_of(host, rail_device(i)).netdev = absent();
    port_of(host, rail_device(i)).gids->clear();
  });
  EXPECT_EQ(judge(host).status("port.gid"), "info");
  host.system.container = true;
  EXPECT_EQ(judge(host).status("port.gid"), "fail");
}

TEST(PortPkey, TheWorkingKeyHasToComeFirst) {
  Host host = infiniband_host();
  port_of(host, "mlx5_0").pkeys = std::vector<Pkey>{{0, 0x8012}, {1, 0x7fff}};
  EXPECT_EQ(judge(host).status("port.pkey"), "pass");
  port_of(host, "mlx5_0").pkeys = std::vector<Pkey>{{0, 0x7fff}, {1, 0x8012}};
  EXPECT_EQ(judge(host).one("port.pkey", Status::warn).summary,
            "mlx5_0 has its partition key at index 1, not 0");
  set_variable(host, "NCCL_IB_PKEY", "1");
  EXPECT_EQ(judge(host).status("port.pkey"), "pass");
  port_of(host, "mlx5_0").pkeys->pop_back();
  EXPECT_EQ(judge(host).one("port.pkey", Status::warn).summary, "mlx5_0 is a full member of no partition");
}

TEST(PortFirmware, IsComparedOnlyWithinOneBoard) {
  Host host = roce_host();
  device_of(host, "mlx5_6").firmware = "28.39.1002";
  EXPECT_EQ(judge(host).alarms(), Strings{"warn port.firmware mlx5_6"});
  device_of(host, "mlx5_6").board_id = "DEL0000000036";
  EXPECT_EQ(judge(host).status("port.firmware"), "pass");
}

TEST(PortDriver, OneThatDiffersIsFoundAndOneUnreadIsNot) {
  Host host = roce_host();
  interface_of(host, "rail6").driver_version = "5.8-3.0.7";
  EXPECT_EQ(judge(host).alarms(), Strings{"warn port.driver mlx5_6"});
  interface_of(host, "rail6").driver_version = failed("no answer");
  EXPECT_EQ(judge(host).alarms(), Strings{});
}

TEST(PortGuid, ZeroIsFoundOnARail) {
  Host host = roce_host();
  device_of(host, "mlx5_9").node_guid = "0000:0000:0000:0000";
  EXPECT_EQ(judge(host).status("port.guid"), "pass");
  device_of(host, "mlx5_1").node_guid = "0000:0000:0000:0000";
  EXPECT_EQ(judge(host).alarms(), Strings{"warn port.guid mlx5_1"});
}

TEST(PortGuid, ZeroIsFoundOnAnInfinibandVfThatWaitsForAPod) {
  Host host = infiniband_host();
  RdmaDevice& vf = add_vf(host, "mlx5_0");
  vf.node_guid = "0000:0000:0000:0000";
  vf.ports[0].state = PortState::down;
  EXPECT_EQ(judge(host).alarms(), Strings{"warn port.guid mlx5_20"});
}

TEST(VfCount, ARailWithoutItsVfsGetsThem) {
  Host host = roce_host();
  for_all_eight([&](int i) {
    pci_of(host, rail_device(i)).sriov_numvfs = 4;
    pci_of(host, rail_device(i)).sriov_totalvfs = 8;
  });
  EXPECT_EQ(judge(host).status("sriov.vf-count"), "pass");
  pci_of(host, "mlx5_3").sriov_numvfs = 0;
  EXPECT_TRUE(mends_with(judge(host).one("sriov.vf-count", Status::warn), "echo 4 >"));
  pci_of(host, "mlx5_3").sriov_numvfs = 2;
  EXPECT_EQ(judge(host).one("sriov.vf-count", Status::warn).remedy, Strings{});
  for (int i = 0; i < 5; ++i) pci_of(host, rail_device(i)).sriov_numvfs = 0;
  EXPECT_EQ(judge(host).alarms().size(), 5U);
  for (int i = 5; i < 7; ++i) pci_of(host, rail_device(i)).sriov_numvfs = 0;
  EXPECT_EQ(judge(host).alarms(), Strings{});
}

}  // namespace
}  // namespace railcheck::test
