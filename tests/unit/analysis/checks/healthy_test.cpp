#include "unit/analysis/checks/host_checks.h"

namespace railcheck::test {
namespace {

std::vector<Host> healthy_machines() {
  return {roce_host(), infiniband_host(), bonded_host(), amd_host(), efa_host(), soft_roce_guest()};
}

TEST(Healthy, MachinesOfEveryKindRaiseNothing) {
  for (const Host& host : healthy_machines()) {
    EXPECT_EQ(judge(host).alarms(), Strings{}) << host.rdma->back().name;
  }
}

TEST(Healthy, FleetsRaiseNothing) {
  for (Host (*make)(int) : {roce_host, infiniband_host, bonded_host, amd_host, efa_host, soft_roce_guest}) {
    EXPECT_EQ(judge(fleet_of(4, make)).alarms(), Strings{}) << make(1).rdma->back().name;
  }
}

TEST(Healthy, AFullySeenHostHasNoUnknowns) {
  for (const Host& host : {roce_host(), infiniband_host(), bonded_host(), amd_host()}) {
    const Verdicts verdicts = judge(host);
    for (const Finding& finding : verdicts.all())
      EXPECT_NE(finding.status, Status::unknown) << finding.summary;
  }
}

TEST(Healthy, PodsThatListMoreThanTheyCanOpenRaiseNothing) {
  EXPECT_EQ(judge(macvlan_pod(roce_host())).alarms(), Strings{});
  EXPECT_EQ(judge(macvlan_pod(roce_host(), 1, {2, 5})).alarms(), Strings{});
  EXPECT_EQ(judge(macvlan_pod(bonded_host(), 1, {0, 1})).alarms(), Strings{});
  EXPECT_EQ(judge(macvlan_pod(infiniband_host(), 1, {7})).alarms(), Strings{});
  EXPECT_EQ(judge(macvlan_pod(amd_host(), 1, {0, 4})).alarms(), Strings{});
}

TEST(Healthy, NothingSeenIsNeitherAPassNorAFault) {
  const Verdicts verdicts = judge(Host{.target = {.name = "bundle", .kind = TargetKind::root}});
  EXPECT_EQ(verdicts.status("rdma.devices"), "unknown");
  for (const Finding& finding : verdicts.all()) EXPECT_EQ(finding.status, Status::unknown) << finding.check;
}

// A support bundle, or a pod, lacks whole sources.
TEST(Healthy, LosingAnySourceRaisesNothing) {
  const Gap gap = unseen("not in the tree");
  for (unsigned lost = 0; lost < 64; lost += 3) {
    for (Host host : {roce_host(), infiniband_host(), bonded_host(), amd_host()}) {
      if ((lost & 1U) != 0) host.nvml = gap;
      if ((lost & 2U) != 0) host.pci = gap;
      if ((lost & 4U) != 0) host.network = {};
      if ((lost & 8U) != 0) host.verbs = gap;
      if ((lost & 16U) != 0) host.drivers = {};
      if ((lost & 32U) != 0) host.system = {};
      host.details = {};
      EXPECT_EQ(judge(host).alarms(), Strings{}) << lost << " " << host.rdma->front().name;
    }
  }
}

TEST(Healthy, AnUnreachableTargetIsNotJudged) {
  EXPECT_TRUE(judge(Host{.unreachable = "timed out"}).all().empty());
}

// A node with VF LAG in shared RDMA mode still lists the VFs whose interfaces have gone into pods.
TEST(Healthy, AVfOfABondWhoseInterfaceIsInAPodRaisesNothing) {
  Host host = bonded_host();
  RdmaDevice& vf = add_vf(host, "mlx5_bond_0");
  vf.netdevs.clear();
  vf.ports[0].netdev = absent();
  vf.ports[0].gids->clear();
  EXPECT_EQ(judge(host).alarms(), Strings{});
}

TEST(OddSnapshot, ValuesThatNoKernelGivesAreJudgedAllTheSame) {
  Host host = roce_host();
  interface_of(host, "rail0").dcb = Dcb{.pfc_mask = 0x100};
  interface_of(host, "rail1").dcb->priority_to_class = {0, 1, 2, 3, 3, 4, 5, 6, 7, 8};
  EXPECT_EQ(judge(host, {.profile = Profile::roce_reference}).one("qos.pfc", Status::fail).subject, "mlx5_0");
}

}  // namespace
}  // namespace railcheck::test
