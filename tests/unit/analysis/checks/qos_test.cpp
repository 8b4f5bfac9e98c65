#include "analysis/topology/topology.h"
#include "unit/analysis/checks/host_checks.h"

namespace railcheck::test {
namespace {

Host lossy_host(int number = 1) {
  Host host = roce_host(number);
  for_all_eight([&](int i) { interface_of(host, rail_interface(i)).dcb->pfc_mask = 0; });
  return host;
}

Policy reference_profile() { return {.profile = Profile::roce_reference}; }

Host unmarked(Host host) {
  unset_variable(host, "NCCL_IB_TC");
  return host;
}

TEST(Pfc, TheLosslessClassWithoutPfcWarnsUnlessThatIsMeant) {
  const Policy across{.stacks = {Stack::nccl}};
  Host host = lossy_host();
  for (const char* tos : {"96", "106"}) {
    set_variable(host, "NCCL_IB_TC", tos);
    EXPECT_EQ(judge(host, across).alarms(), Strings{"warn qos.lossless-class NCCL"});
  }
  EXPECT_EQ(judge(host, {.stacks = {Stack::nccl}, .lossless = false}).alarms(), Strings{});
  EXPECT_EQ(judge(macvlan_pod(host), across).status("qos.lossless-class"), "none");
  set_variable(host, "NCCL_IB_TC", "52");
  EXPECT_EQ(judge(host, across).status("qos.lossless-class"), "none");
}

TEST(Pfc, TheRailsWithoutItAreBlamedEvenIfTheyAreMost) {
  for (const uint32_t wrong : {0U, 1U << 4U}) {
    Host host = roce_host();
    for (int i = 0; i < 5; ++i) interface_of(host, rail_interface(i)).dcb->pfc_mask = wrong;
    const analysis::checks::Findings findings = judge(host, {.stacks = {Stack::nccl}}).of("qos.pfc");
    ASSERT_EQ(findings.size(), 5U);
    EXPECT_EQ(findings[0].subject, "mlx5_0");
    EXPECT_EQ(findings[0].status, Status::fail);
    EXPECT_TRUE(mends_with(findings[0], "--pfc 0,0,0,1,0,0,0,0"));
  }
}

TEST(Pfc, LossyRoceIsAllowedUnlessThePolicySaysOtherwise) {
  EXPECT_EQ(judge(unmarked(lossy_host())).alarms(), Strings{});
  EXPECT_EQ(judge(lossy_host(), {.lossless = false}).status("qos.pfc"), "skip");
  EXPECT_EQ(judge(lossy_host(), {.lossless = true}).status("qos.pfc"), "fail");
  EXPECT_TRUE(
      mends_with(judge(lossy_host(), reference_profile()).of("qos.pfc").at(0), "--pfc 0,0,0,1,0,0,0,0"));
}

TEST(Pfc, LossyRoceThatLosesConnectionsWarns) {
  Host host = unmarked(lossy_host());
  (*counters_of(host, "mlx5_1").hardware)["packet_seq_err"] = 250000;
  EXPECT_EQ(judge(host).alarms(), Strings{});
  (*counters_of(host, "mlx5_1").hardware)["req_transport_retries_exceeded"] = 40;
  EXPECT_EQ(judge(host).alarms(), Strings{"warn qos.pfc mlx5_1"});
}

TEST(Pfc, OneLossyRailOrBondMemberIsFound) {
  Host host = roce_host();
  interface_of(host, "rail3").dcb->pfc_mask = 0;
  EXPECT_EQ(judge(host).alarms(), Strings{"warn qos.pfc mlx5_3"});
  host = bonded_host();
  interface_of(host, "rail3b").dcb->pfc_mask = 0;
  EXPECT_TRUE(mends_with(judge(host).one("qos.pfc", Status::warn), "dcb pfc set dev rail3b"));
}

TEST(Pfc, TheLibrariesAreNotBlamedForIt) {
  Host host = roce_host();
  interface_of(host, "rail6").dcb->pfc_mask = 1U << 4U;
  EXPECT_EQ(judge(host, {.stacks = {Stack::nccl}}).alarms(), Strings{"fail qos.pfc mlx5_6"});
  EXPECT_NE(judge(lossy_host(), reference_profile()).status("nccl.traffic-class"), "fail");
}

TEST(Pfc, AnOddRailFailsOnlyWhereItLeavesTheWorkloadLossy) {
  const Policy across{.stacks = {Stack::nccl}};
  Host host = bonded_host();
  interface_of(host, "rail3b").dcb = Dcb{};
  EXPECT_EQ(judge(host, across).alarms(), Strings{"fail qos.pfc mlx5_bond_3"});

  host = roce_host();
  for_all_eight([&](int i) { interface_of(host, rail_interface(i)).dcb->pfc_mask |= i == 6 ? 0 : 1U << 6U; });
  EXPECT_EQ(judge(host, across).alarms(), Strings{"warn qos.pfc mlx5_6"});
}

TEST(Pfc, AHostThatLostItFailsWhereTheWorkloadCrossesNodes) {
  const std::vector<Host> hosts{roce_host(1), roce_host(2), lossy_host(3)};
  EXPECT_EQ(judge(hosts).status("fleet.qos"), "warn");
  EXPECT_EQ(judge(hosts, {.stacks = {Stack::nccl}}).status("fleet.qos"), "fail");
  EXPECT_EQ(judge(hosts, {.stacks = {Stack::nccl}, .lossless = false}).status("fleet.qos"), "warn");
}

TEST(Qos, OneRailsFaultDoesNotHideALibrarysWrongClass) {
  Host host = roce_host();
  unset_variable(host, "NCCL_IB_TC");
  interface_of(host, "rail2").dcb->dscp_map.clear();
  port_of(host, "mlx5_5").traffic_class->global_tos = 26;
  EXPECT_EQ(
      judge(host, {.stacks = {Stack::nccl}}).alarms(),
      (Strings{"warn qos.trust mlx5_2", "fail qos.host-override mlx5_5", "fail nccl.traffic-class NCCL"}));
}

TEST(Trust, PcpWillDoWherePriorityZeroIsLossless) {
  Host host = roce_host();
  for_all_eight([&](int i) {
    interface_of(host, rail_interface(i)).dcb = Dcb{.pfc_mask = 1};
    interface_of(host, rail_interface(i)).ecn = Ecn{1, 1};
  });
  EXPECT_EQ(judge(host, {.stacks = {Stack::nccl}}).alarms(), Strings{});
}

TEST(Qos, AnotherLosslessClassIsHealthy) {
  Host host = roce_host();
  unset_variable(host, "NCCL_IB_TC");
  for_all_eight([&](int i) {
    Interface& port = interface_of(host, rail_interface(i));
    port.dcb->pfc_mask = 1U << 5U;
    port.dcb->dscp_map[59].priority = 5;
    port.ecn = Ecn{1U << 5U, 1U << 5U};
    port_of(host, rail_device(i)).traffic_class->global_tos = 236;
  });
  EXPECT_EQ(judge(host).alarms(), Strings{});
}

TEST(Qos, DoesNotApplyOffRoce) {
  for (const Host& host : {infiniband_host(), efa_host(), soft_roce_guest()}) {
    EXPECT_EQ(judge(host, reference_profile()).status("qos.pfc"), "none");
  }
}

TEST(Trust, PcpWarnsWithoutAVlan) {
  Host host = roce_host();
  interface_of(host, "rail2").dcb->dscp_map.clear();
  EXPECT_EQ(judge(host).alarms(), Strings{"warn qos.trust mlx5_2"});
  EXPECT_TRUE(mends_with(judge(host).one("qos.trust", Status::warn), "--trust dscp"));

  Interface vlan = interface_of(host, "rail2");
  interface_of(host, "rail2").name = "port2";
  vlan.kind = "vlan";
  vlan.lower = {"port2"};
  vlan.dcb = absent();
  interface_of(host, "port2").addresses = Strings{};
  host.network.interfaces->push_back(vlan);
  EXPECT_EQ(judge(host).status("qos.trust"), "pass");
}

TEST(Trust, IsJudgedInATreeThatShowsNoPfc) {
  Host host = roce_host();
  for_all_eight([&](int i) {
    interface_of(host, rail_interface(i)).dcb = unseen("a tree has no netlink");
    interface_of(host, rail_interface(i)).trusts_dscp = i != 6;
  });
  EXPECT_EQ(judge(host).alarms(), Strings{"warn qos.trust mlx5_6"});
  EXPECT_EQ(judge(host).status("qos.pfc"), "unknown");
}

TEST(DscpMap, TheExpectedDscpHasToReachTheLosslessPriority) {
  Host host = roce_host();
  EXPECT_EQ(judge(host, {.dscp = 26}).status("qos.dscp-map"), "pass");
  interface_of(host, "rail0").dcb->dscp_map[26].priority = 0;
  EXPECT_TRUE(mends_with(judge(host, {.dscp = 26}).one("qos.dscp-map", Status::fail), "set,26,3"));
  for (DscpMapping& entry : interface_of(host, "rail0").dcb->dscp_map) entry.priority = 0;
  EXPECT_EQ(judge(host).alarms(), Strings{"warn qos.dscp-map mlx5_0"});
}

TEST(HostOverride, ADscpWrittenAsTheTosByteIsFound) {
  Host host = roce_host();
  port_of(host, "mlx5_0").traffic_class->global_tos = 106;
  EXPECT_EQ(judge(host).status("qos.host-override"), "pass");
  port_of(host, "mlx5_0").traffic_class->global_tos = 26;
  EXPECT_EQ(judge(host).alarms(), Strings{"fail qos.host-override mlx5_0"});
  EXPECT_EQ(judge(host).one("qos.host-override", Status::fail).remedy,
            Strings{"echo 106 >/sys/class/infiniband/mlx5_0/tc/1/traffic_class"});
  interface_of(host, "rail0").dcb = unseen("a tree has no netlink");
  EXPECT_EQ(judge(host).status("qos.host-override"), "warn");
}

TEST(Ecn, BothPointsAreNeededAndInboxDriversDoNotTell) {
  Host host = roce_host();
  interface_of(host, "rail7").ecn->reaction_mask = 0xf7;
  EXPECT_EQ(judge(host).one("qos.ecn", Status::warn).summary,
            "mlx5_7 has ECN off for priority 3, at the reaction point");
  interface_of(host, "rail7").ecn = absent();
  EXPECT_EQ(judge(host).status("qos.ecn"), "unknown");
}

Host reference_host() {
  Host host = roce_host();
  (*host.network.ipv4_conf)["all"] = {{"arp_ignore", 2}, {"arp_announce", 1}, {"rp_filter", 2}};
  for_all_eight([&](int i) {
    const auto table = static_cast<uint32_t>(200 + i);
    host.network.rules->insert(host.network.rules->begin() + 1,
                               {100, false, fmt::format("10.{}.0.1/32", 100 + i), "", "", table});
    host.network.routes->push_back({fmt::format("10.{}.0.0/16", 100 + i), "", rail_interface(i), "", table});
  });
  return host;
}

TEST(ReferenceProfile, AcceptsItsOwnSetUpWithAnyNumbers) {
  EXPECT_EQ(judge(reference_host(), reference_profile()).alarms(), Strings{});
}

TEST(ReferenceProfile, DemandsWhatIsOtherwiseLeftAlone) {
  Host host = reference_host();
  interface_of(host, "rail1").rings = Rings{1024, 1024, 8192, 8192};
  interface_of(host, "rail2").rings = Rings{2047, 2047, 2047, 2047};
  interface_of(host, "rail3").dcb->priority_to_class.assign(8, 0);
  host.network.rules->erase(host.network.rules->begin() + 1);
  (*host.network.ipv4_conf)["rail4"]["arp_ignore"] = 3;
  EXPECT_EQ(judge(host).alarms(), Strings{});
  const Verdicts verdicts = judge(host, reference_profile());
  EXPECT_EQ(verdicts.alarms(), (Strings{"warn profile.traffic-class mlx5_3", "warn profile.rings mlx5_1",
                                        "warn profile.source-rules mlx5_7", "warn profile.sysctls mlx5_4"}));
  EXPECT_TRUE(mends_with(verdicts.one("profile.rings", Status::warn), "ethtool -G rail1 rx 8192 tx 8192"));
  EXPECT_TRUE(mends_with(verdicts.one("profile.traffic-class", Status::warn), "--prio_tc 0,0,0,3,0,0,0,0"));
}

TEST(ReferenceProfile, ARuleForMarkedPacketsIsNoSourceRule) {
  Host host = reference_host();
  host.network.rules->at(1).condition = "fwmark 0x1";
  EXPECT_EQ(judge(host, reference_profile()).alarms(), Strings{"warn profile.source-rules mlx5_7"});
}

TEST(ReferenceProfile, MendsAFreshHostInOneGo) {
  Host host = reference_host();
  interface_of(host, "rail1").dcb = Dcb{0, {1, 0, 2, 3, 4, 5, 6, 7}, {}};
  interface_of(host, "rail1").ecn = Ecn{};
  EXPECT_EQ(judge(host, reference_profile()).alarms(),
            (Strings{"fail qos.pfc mlx5_1", "fail qos.trust mlx5_1", "warn qos.ecn mlx5_1"}));
  EXPECT_EQ(judge(host).alarms(), Strings{"warn qos.pfc mlx5_1"});
}

TEST(Qos, AnotherVendorsNicIsMendedWithDcbAlone) {
  Host host = roce_host();
  for_all_eight([&](int i) { interface_of(host, rail_interface(i)).driver = "bnxt_en"; });
  interface_of(host, "rail2").dcb->dscp_map.clear();
  EXPECT_EQ(judge(host).one("qos.trust", Status::warn).remedy,
            Strings{"dcb app replace dev rail2 dscp-prio 26:3"});
}

Verdicts pod_beside(const Host& node, Host pod) {
  std::vector<Host> hosts{std::move(pod), node};
  analysis::add_node_facts(hosts);
  hosts.pop_back();
  return judge(hosts);
}

TEST(NodeFacts, SettleEveryUnknownOfAPod) {
  for (const Host& node : {roce_host(), bonded_host(), infiniband_host()}) {
    EXPECT_EQ(judge(macvlan_pod(node)).status("counters.lifetime-errors"), "unknown");
    const Verdicts with_node = pod_beside(node, macvlan_pod(node));
    for (const Finding& finding : with_node.all())
      EXPECT_NE(finding.status, Status::unknown) << finding.summary;
    EXPECT_EQ(with_node.alarms(), Strings{});
  }
}

TEST(NodeFacts, ReachAVfThroughItsPf) {
  const Host node = roce_host();
  Host pod = macvlan_pod(node, 1, {0});
  PciDevice function = pci_of(pod, "mlx5_0");
  function.physfn = function.address;
  function.address = replace_all(function.address, ".0", ".2");
  pod.pci->push_back(function);
  device_of(pod, "mlx5_0").pci = interface_of(pod, "net0").pci = function.address;
  interface_of(pod, "net0").kind = "";
  EXPECT_EQ(judge(pod).status("qos.pfc"), "unknown");
  EXPECT_EQ(pod_beside(node, pod).status("qos.pfc"), "pass");
}

TEST(NodeFacts, LetTheChainFromTheVariableToPfcBeJudged) {
  const Host node = roce_host();
  Host pod = macvlan_pod(node, 1, {0});
  set_variable(pod, "NCCL_IB_TC", "162");
  EXPECT_EQ(judge(pod).alarms(), Strings{});
  EXPECT_EQ(pod_beside(node, pod).alarms().size(), 1U);
}

TEST(NodeFacts, CarryNoCommandsIntoThePodAndComeOnlyFromItsOwnNode) {
  Host node = roce_host();
  interface_of(node, "rail1").ecn = Ecn{};
  const Finding finding = pod_beside(node, macvlan_pod(node)).one("qos.ecn", Status::warn);
  EXPECT_EQ(finding.reproduce, "");
  EXPECT_EQ(finding.remedy, Strings{});
  EXPECT_EQ(pod_beside(roce_host(2), macvlan_pod(node)).status("qos.ecn"), "unknown");
}

}  // namespace
}  // namespace railcheck::test
