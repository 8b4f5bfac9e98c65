#include <gtest/gtest.h>

#include "base/text.h"
#include "support/hosts.h"
#include "unit/control/fabric/simulation.h"

namespace railcheck::test {
namespace {

// The roster of fully described hosts.
struct Enrolled {
  explicit Enrolled(std::vector<Host> given, const fabric::TestOptions& options = {},
                    fabric::Judged judged = fabric::Judged::rdma)
      : hosts(std::move(given)), topologies(analysis::survey(hosts, policy)) {
    SimulatedFleet fleet;
    const std::vector<const analysis::Topology*> targets = fabric::idle_targets(topologies, options, report);
    participants = fabric::choose_participants({fleet, targets, policy, options},
                                               {.judged = judged, .uses_gpu_memory = true}, report);
  }

  Policy policy;
  std::vector<Host> hosts;
  std::vector<analysis::Topology> topologies;
  Report report;
  fabric::Participants participants;
};

TEST(Participants, TakesTheWorkloadsNicsGidClassAndEachNicsOwnGpu) {
  const Enrolled fleet(fleet_of(2));
  ASSERT_EQ(fleet.participants.ends.size(), 16);
  EXPECT_EQ(fleet.participants.layout.rails.size(), 8);
  const fabric::FlowEnd& end = fleet.participants.ends[4];
  EXPECT_EQ(fmt::format("{} {} {} {}", end.nic->name, end.gid->index, *end.tos, end.gpu->name),
            "mlx5_4 3 106 GPU 4");
  EXPECT_EQ(Enrolled(fleet_of(2), {.memory = fabric::MemoryChoice::host}).participants.ends[4].gpu, nullptr);
  EXPECT_EQ(Enrolled(fleet_of(2), {.devices = {"rail[12]"}}).participants.ends.size(), 4);
  EXPECT_EQ(Enrolled(fleet_of(2), {}, fabric::Judged::tcp).participants.layout.rails.back(),
            "the side channel");
}

TEST(Participants, TakesTheWorkloadsPartitionOnInfinibandAlone) {
  const auto pkey_index_on = [](Host host) {
    set_variable(host, "NCCL_IB_PKEY", "1");
    return Enrolled({std::move(host)}).participants.ends.at(0).pkey_index;
  };
  EXPECT_EQ(pkey_index_on(infiniband_host()), 1);
  EXPECT_EQ(pkey_index_on(roce_host()), 0);
}

TEST(Participants, ARailThatIsDownOrHasNoGidFailsAtOnce) {
  std::vector<Host> hosts = fleet_of(3);
  take_down(hosts[1], "mlx5_2");
  EXPECT_EQ(suspects_of(Enrolled(hosts).report), Strings{"gpu-2 mlx5_2 is down (rail 2)"});
  set_variable(hosts[1], "NCCL_IB_HCA", "=mlx5_0,mlx5_1");
  EXPECT_EQ(suspects_of(Enrolled(hosts).report), Strings{}) << "the workload does not use it";
  EXPECT_EQ(suspects_of(Enrolled({soft_roce_guest()}, {.gid_index = 9, .devices = {"rxe1"}}).report),
            Strings{"node1 rxe1 has no GID at index 9 (rail 1)"});
}

TEST(Participants, WhatCannotBeTestedLeavesTheRunUnverified) {
  EXPECT_EQ(Enrolled({soft_roce_guest()}, {.memory = fabric::MemoryChoice::gpu}).report.unverified,
            Strings{"--memory gpu, but no GPU is visible: node1"});
  EXPECT_EQ(Enrolled({soft_roce_guest()}, {.devices = {"mlx*"}}).report.unverified,
            Strings{"no NIC matches --device mlx*: node1"});
  EXPECT_EQ(Enrolled({soft_roce_guest()}, {.devices = {"rxe0", "rex1"}}).report.unverified,
            Strings{"no NIC matches --device rex1"});
}

TEST(Participants, ATargetWithABusyGpuIsLeftAloneUnlessForced) {
  std::vector<Host> hosts = fleet_of(2);
  gpu_of(hosts[0], 3).compute_processes = 1;
  const Enrolled refused(hosts);
  EXPECT_EQ(refused.participants.layout.targets, Strings{"gpu-2"});
  ASSERT_EQ(refused.report.unverified.size(), 1);
  EXPECT_TRUE(contains(refused.report.unverified[0], "GPU 3 of gpu-1"));
  EXPECT_EQ(Enrolled(hosts, {.force = true}).participants.layout.targets.size(), 2);
}

}  // namespace
}  // namespace railcheck::test
