#include <gtest/gtest.h>

#include "base/text.h"
#include "control/fabric/idle_targets.h"
#include "support/hosts.h"
#include "unit/control/fabric/simulation.h"

namespace railcheck::test {
namespace {

// The participants among fully described hosts.
struct Enrolled {
  explicit Enrolled(std::vector<Host> given, const fabric::TestOptions& options = {},
                    fabric::Judged judged = fabric::Judged::rdma)
      : hosts(std::move(given)), topologies(analysis::survey(hosts, policy)) {
    SimulatedFleet fleet;
    const std::vector<const analysis::Topology*> targets =
        fabric::idle_targets(topologies, {}, options.force, report);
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

Strings loaded_targets(const std::vector<Host>& hosts, const fabric::BusyTargets& busy, Report& report) {
  const Policy policy;
  const std::vector<analysis::Topology> topologies = analysis::survey(hosts, policy);
  Strings names;
  for (const analysis::Topology* idle : fabric::idle_targets(topologies, busy, false, report))
    names.push_back(idle->host->target.name);
  return names;
}

TEST(IdleTargets, APodThatSharesANicWithAServingOneIsLeftAloneToo) {
  const Host node = roce_host();
  const std::vector<Host> pods{macvlan_pod(node, 1, {0, 1}), macvlan_pod(node, 2, {1}),
                               macvlan_pod(node, 3, {7}), macvlan_pod(roce_host(2), 4, {1})};
  Report report;
  EXPECT_EQ(loaded_targets(pods, {}, report).size(), 4);
  EXPECT_EQ(report.unverified, Strings{});
  EXPECT_EQ(loaded_targets(pods, {{"pod-1", "pod-1 runs vllm"}}, report), (Strings{"pod-3", "pod-4"}));
  ASSERT_EQ(report.unverified.size(), 2);
  EXPECT_TRUE(report.unverified[0].starts_with("pod-1 left alone: pod-1 runs vllm"));
  EXPECT_TRUE(report.unverified[1].starts_with("pod-2 left alone: a NIC or GPU is shared"));
}

TEST(IdleTargets, ATargetThatCannotBeAskedMayBeServing) {
  SimulatedFleet fleet;
  EXPECT_EQ(fabric::serving_targets(fleet, {roce_host()}, 1).at("gpu-1"),
            "gpu-1 may be serving (not simulated)");
}

TEST(Coverage, OneNodeAloneLeavesTheWireUnknown) {
  const auto is_unknown = [](const Finding& finding) { return finding.check == "test.coverage"; };
  EXPECT_TRUE(std::ranges::any_of(Simulation({.nodes = 1}).run().findings, is_unknown));
  EXPECT_FALSE(std::ranges::any_of(Simulation({.nodes = 2}).run().findings, is_unknown));
}

TEST(Coverage, HardwareWithoutALinkRateNeedsAFigure) {
  const auto unverified_with = [](std::optional<double> expect_gbps) {
    Simulation simulation({});
    simulation.policy.expect_gbps = expect_gbps;
    for (analysis::Topology& topology : simulation.topologies) topology.nics[0].bandwidth.link_gbps.reset();
    return join(simulation.run().unverified, "; ");
  };
  EXPECT_TRUE(contains(unverified_with(std::nullopt), "is unknown, so give --expect-gbps"));
  EXPECT_EQ(unverified_with(390), "");
}

TEST(Coverage, ATestThatMeasuresNothingIsNoPass) {
  const std::vector<Host> hosts = fleet_of(2);
  const Policy policy;
  const std::vector<analysis::Topology> topologies = analysis::survey(hosts, policy);
  SimulatedFleet fleet;
  const fabric::TestEntry idle{.name = "idle", .whole = [](const fabric::TestContext&, Report&) {}};
  for (const bool dry_run : {false, true}) {
    Report report;
    const fabric::TestOptions options{.dry_run = dry_run};
    const std::vector<const analysis::Topology*> targets =
        fabric::idle_targets(topologies, {}, false, report);
    fabric::run_tests({fleet, targets, policy, options}, {&idle}, report);
    EXPECT_EQ(report.unverified, dry_run ? Strings{} : Strings{"the idle test measured nothing"});
  }
}

}  // namespace
}  // namespace railcheck::test
