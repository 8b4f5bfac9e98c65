// The gpu and nccl tests, from their plans to their findings, over agents that compute their answers.

#include <gtest/gtest.h>

#include <mutex>
#include <set>

#include "base/text.h"
#include "base/units.h"
#include "control/fabric/builtin_tests.h"
#include "protocol/gpu.h"
#include "protocol/nccl.h"
#include "support/hosts.h"

namespace railcheck::fabric {
namespace {

// How one target's GPUs behave. The defaults are those of a healthy H100 node.
struct GpuNode {
  std::function<double(const GpuCopy&)> copy_gbs = [](const GpuCopy& copy) {
    return copy.from && copy.to ? 375 : 53;
  };
  std::optional<FlowFault> fault;  // of any copy, and of opening NCCL
  std::optional<FlowFault> all_to_all_fault;
  double inside_gbs = 360;  // the all-reduce's bus bandwidth
  double across_gbs = 350;
  uint64_t free_bytes = 70 * kGiB;
  bool wrong_sums = false;
  NcclTransport transport{"IB", {"NET", "P2P"}, 2, 2};
};

class GpuNodeAgent : public fleet::Agent {
 public:
  explicit GpuNodeAgent(GpuNode node) : node_(std::move(node)) {}

  void stop(const fleet::Worker& worker) override {
    const std::lock_guard lock(mutex_);
    running.erase(worker.name);
  }

  std::set<std::string> running;
  std::vector<NcclRank> opened;

 private:
  template <typename T>
  static std::string reply(T value, const std::optional<FlowFault>& fault = std::nullopt) {
    return to_json(protocol::Attempt<T>{std::move(value), fault});
  }

  CollectiveResult collective(const protocol::RunCollective& request) const {
    const double passes = request.collective == Collective::all_reduce ? 2 : 1;
    const double moved = static_cast<double>(request.bytes) * passes * (ranks_ - 1) / ranks_;
    return {20e-6 + (moved / 1e9 / (ranks_ > 8 ? node_.across_gbs : node_.inside_gbs)),
            node_.wrong_sums ? 5U : 0U};
  }

  std::string answer(std::string_view method, std::string_view body) {
    if (method == protocol::RunGpuCopy::kMethod) {
      const GpuCopy copy = from_json<protocol::RunGpuCopy>(body)->copy;
      return reply(GpuCopyResult{{copy.bytes, node_.copy_gbs(copy) * 8, 6, 9}}, node_.fault);
    }
    if (method == protocol::OpenNccl::kMethod) {
      opened.push_back(from_json<protocol::OpenNccl>(body)->rank);
      return reply(NcclRankInfo{"libnccl.so.2", "2.28.9", node_.free_bytes}, node_.fault);
    }
    if (method == protocol::MakeNcclId::kMethod) return reply(std::string("00"));
    if (method == protocol::RunCollective::kMethod) {
      const auto request = *from_json<protocol::RunCollective>(body);
      return reply(collective(request),
                   request.collective == Collective::all_to_all ? node_.all_to_all_fault : std::nullopt);
    }
    if (method == protocol::LeaveNccl::kMethod) return reply(node_.transport);
    ranks_ = from_json<protocol::JoinNccl>(body)->ranks;
    return reply(protocol::Done{});
  }

  uint64_t send(const fleet::Worker& worker, std::string_view method, std::string body, double) override {
    const std::lock_guard lock(mutex_);
    running.insert(worker.name);
    replies_.push_back(answer(method, body));
    return replies_.size() - 1;
  }

  Result<std::string> receive(uint64_t id) override {
    const std::lock_guard lock(mutex_);
    return replies_[id];
  }

  GpuNode node_;
  std::mutex mutex_;
  Strings replies_;
  int ranks_ = 0;
};

class GpuFleet : public fleet::Fleet {
 public:
  explicit GpuFleet(std::vector<Host> given) : hosts(std::move(given)), nodes(hosts.size()) {}

  size_t capacity() const override { return parallel; }
  Result<std::shared_ptr<fleet::Agent>> connect(const Target& target) override {
    return agents.at(target.name);
  }

  void run(void (*test)(const TestContext&, Report&)) {
    const std::vector<analysis::Topology> topologies = analysis::survey(hosts, policy);
    std::vector<const analysis::Topology*> targets;
    for (size_t i = 0; i < hosts.size(); ++i) {
      targets.push_back(&topologies[i]);
      agents[hosts[i].target.name] = std::make_shared<GpuNodeAgent>(nodes[i]);
    }
    report = {};
    test({*this, targets, policy, options, [](std::string_view) {}}, report);
    for (const auto& [name, agent] : agents) EXPECT_TRUE(agent->running.empty()) << name;
  }

  // Whatever is neither a pass nor information, as "STATUS TARGET: SUMMARY".
  Strings problems() const {
    Strings lines;
    for (const Finding& finding : report.findings) {
      if (finding.status == Status::pass || finding.status == Status::info) continue;
      lines.push_back(fmt::format("{} {}: {}", name_of(finding.status), finding.target, finding.summary));
    }
    return lines;
  }

  std::vector<Host> hosts;
  std::vector<GpuNode> nodes;
  size_t parallel = 64;
  Policy policy;
  TestOptions options;
  std::map<std::string, std::shared_ptr<GpuNodeAgent>> agents;
  Report report;
};

#define EXPECT_ONE_PROBLEM(fleet, start)                                      \
  ASSERT_EQ((fleet).problems().size(), 1U) << join((fleet).problems(), "\n"); \
  EXPECT_TRUE((fleet).problems()[0].starts_with(start)) << (fleet).problems()[0]

TEST(GpuTest, PassesHealthyNvidiaAndAmdNodes) {
  GpuFleet fleet({test::roce_host(1), test::amd_host(2)});
  fleet.nodes[1].copy_gbs = [](const GpuCopy& copy) { return copy.from && copy.to ? 48 : 53; };
  fleet.run(run_gpu_test);
  EXPECT_EQ(fleet.problems(), Strings{});
  EXPECT_EQ(fleet.report.measurements.size(), 2U * (16 + 56) * 2);
  for (const Measurement& measurement : fleet.report.measurements) {
    EXPECT_EQ(measurement.expected_gbps.has_value(), measurement.test.text() == "gpu.copy-bw");
  }
}

TEST(GpuTest, NamesASlowGpuOrPairOnce) {
  GpuFleet fleet({test::roce_host()});
  const GpuRef third{*test::gpu_of(fleet.hosts[0], 3).pci};
  const GpuRef fifth{*test::gpu_of(fleet.hosts[0], 5).pci};
  const auto slowed = [&](double share, const std::function<bool(const GpuCopy&)>& which) {
    fleet.nodes[0].copy_gbs = [=](const GpuCopy& copy) {
      return GpuNode().copy_gbs(copy) * (which(copy) ? share : 1);
    };
    fleet.run(run_gpu_test);
  };

  slowed(0.5, [&](const GpuCopy& copy) { return copy.from == third && !copy.to; });
  EXPECT_ONE_PROBLEM(fleet, "fail gpu-1: GPU 3 copies to or from the host at 26.5 GB/s");
  slowed(0.75, [&](const GpuCopy& copy) {
    return copy.from && copy.to && (copy.from == third || copy.to == third);
  });
  EXPECT_ONE_PROBLEM(fleet, "warn gpu-1: GPU 3 copies to or from every other GPU");
  slowed(0.5, [&](const GpuCopy& copy) { return copy.from == third && copy.to == fifth; });
  EXPECT_ONE_PROBLEM(fleet, "fail gpu-1: GPU 3 copies to or from GPU 5");
  slowed(0.1, [&](const GpuCopy& copy) { return copy.from && copy.to; });
  EXPECT_ONE_PROBLEM(fleet, "fail gpu-1: every GPU copies to the others");
}

TEST(GpuTest, DoesNotJudgeSmallCopies) {
  GpuFleet fleet({test::roce_host()});
  fleet.options.sizes = {4096};
  fleet.nodes[0].copy_gbs = [](const GpuCopy&) { return 1; };
  fleet.run(run_gpu_test);
  EXPECT_EQ(fleet.problems(), Strings{});
  EXPECT_EQ(fleet.report.findings.at(0).status, Status::info);
}

TEST(GpuTests, AreUnverifiedWithoutALibraryOrAGpu) {
  for (const auto run : {run_gpu_test, run_nccl_test}) {
    GpuFleet fleet({test::roce_host()});
    fleet.nodes[0].fault = FlowFault{.error = FlowError::unavailable, .message = "cannot load it"};
    fleet.run(run);
    EXPECT_ONE_PROBLEM(fleet, "unknown gpu-1");
    EXPECT_EQ(fleet.report.unverified.size(), 1U);

    GpuFleet bare({test::soft_roce_guest()});
    bare.run(run);
    EXPECT_EQ(bare.report.unverified.size(), 1U);

    GpuFleet mixed({test::roce_host(), test::soft_roce_guest()});
    mixed.run(run);
    ASSERT_EQ(mixed.report.unverified.size(), 1U);
    EXPECT_TRUE(contains(mixed.report.unverified[0], "on node1: no GPU is visible"));
  }
}

TEST(GpuTests, SendNothingInADryRun) {
  for (const auto run : {run_gpu_test, run_nccl_test}) {
    GpuFleet fleet(test::fleet_of(2));
    fleet.options.dry_run = true;
    fleet.run(run);
    EXPECT_TRUE(fleet.report.measurements.empty());
    EXPECT_EQ(fleet.report.notes.size(), 1U);
  }
}

TEST(NcclTest, PassesAHealthyFleetInsideAndAcrossInCohorts) {
  GpuFleet fleet(test::fleet_of(3));
  fleet.parallel = 2;
  fleet.run(run_nccl_test);
  EXPECT_EQ(fleet.problems(), Strings{});
  Strings groups;
  for (const Measurement& measurement : fleet.report.measurements) {
    if (measurement.test.text() != "nccl.all-reduce" || measurement.bytes != kGiB) continue;
    groups.push_back(measurement.from.target);
    EXPECT_EQ(measurement.status, Status::pass);
    EXPECT_NEAR(*measurement.busbw_gbs, 355, 7);
    EXPECT_EQ(measurement.transport, "NET/IB/GDRDMA, P2P");
  }
  EXPECT_EQ(groups, (Strings{"gpu-1", "gpu-2", "gpu-3", "gpu-[1-2]", "gpu-[2-3]"}));
  EXPECT_EQ(fleet.agents["gpu-1"]->opened.at(0).library, fleet.hosts[0].library("nccl")->path);
}

// Each host is in the NVLink domain that its letter names.
struct NvlinkRacks : GpuFleet {
  NvlinkRacks(std::string_view racks, double across_gbs)
      : GpuFleet(test::fleet_of(static_cast<int>(racks.size()))) {
    for (size_t host = 0; host < hosts.size(); ++host) {
      nodes[host].inside_gbs = 700;
      nodes[host].across_gbs = across_gbs;
      for (NvmlGpu& gpu : hosts[host].nvml->gpus) {
        gpu.fabric->cluster_uuid = racks[host];
        for (Nvlink& link : *gpu.nvlinks) link.speed_gbs = 50;
      }
    }
  }
};

TEST(NcclTest, HoldsAnNvlinkDomainToNvlink) {
  NvlinkRacks healthy("aa", 700);
  healthy.run(run_nccl_test);
  EXPECT_EQ(healthy.problems(), Strings{});

  NvlinkRacks on_rails("aa", 350);
  on_rails.run(run_nccl_test);
  EXPECT_ONE_PROBLEM(on_rails, "fail gpu-[1-2]: all-");
  for (Host& host : on_rails.hosts) test::set_variable(host, "NCCL_MNNVL_ENABLE", "0");
  on_rails.run(run_nccl_test);
  EXPECT_ONE_PROBLEM(on_rails, "warn gpu-1: NCCL_MNNVL_ENABLE=0");
}

TEST(NcclTest, RunsEachNvlinkDomainAloneAndHoldsTheirUnionToTheRails) {
  NvlinkRacks fleet("aabb", 700);
  fleet.nodes[3].across_gbs = 350;
  fleet.run(run_nccl_test);
  EXPECT_ONE_PROBLEM(fleet, "fail gpu-[3-4]: all-");
}

TEST(NcclTest, NamesTheNodeThatSlowsTheOthers) {
  GpuFleet fleet(test::fleet_of(5));
  fleet.nodes[4].across_gbs = 150;
  fleet.run(run_nccl_test);
  EXPECT_ONE_PROBLEM(fleet, "fail gpu-[1-5]: all-");
  ASSERT_EQ(fleet.report.suspects.size(), 1U);
  EXPECT_EQ(fleet.report.suspects[0].target, "gpu-5");
}

TEST(NcclTest, ClearsAHealthyNodeBetweenTwoSlowOnes) {
  GpuFleet fleet(test::fleet_of(6));
  fleet.nodes[1].across_gbs = fleet.nodes[3].across_gbs = 150;
  fleet.run(run_nccl_test);
  Strings named;
  for (const Suspect& suspect : fleet.report.suspects) named.push_back(suspect.target);
  EXPECT_EQ(named, (Strings{"gpu-2", "gpu-4"}));
}

TEST(NcclTest, KeepsWhatItFoundBeforeItWasCutShort) {
  GpuFleet fleet({test::roce_host()});
  fleet.nodes[0].all_to_all_fault = FlowFault{.error = FlowError::interrupted, .message = "interrupted"};
  fleet.run(run_nccl_test);
  EXPECT_ONE_PROBLEM(fleet, "unknown gpu-1");
  fleet.nodes[0].inside_gbs = 100;
  fleet.run(run_nccl_test);
  EXPECT_TRUE(contains(fleet.problems().at(0), "has a bus bandwidth of"));
  fleet.nodes[0].wrong_sums = true;
  fleet.run(run_nccl_test);
  EXPECT_TRUE(fleet.problems().at(0).starts_with("fail gpu-1: all-reduce gives wrong results"));
}

TEST(NcclTest, LeavesOutANodeWithWrongSums) {
  GpuFleet fleet(test::fleet_of(3));
  fleet.nodes[1].wrong_sums = true;
  fleet.run(run_nccl_test);
  EXPECT_ONE_PROBLEM(fleet, "fail gpu-2: all-reduce gives wrong results");
  EXPECT_EQ(fleet.report.measurements.back().from.target, "gpu-[1,3]");
}

TEST(NcclTest, WarnsOfTcpWhereNoRailIsVisible) {
  std::vector<Host> hosts = test::fleet_of(2);
  for (Host& host : hosts) host.rdma = std::vector<RdmaDevice>{};
  GpuFleet fleet(hosts);
  for (GpuNode& node : fleet.nodes) node.transport = {"Socket", {"NET"}, 2, 0};
  fleet.run(run_nccl_test);
  ASSERT_EQ(fleet.problems().size(), 2U);
  for (const std::string& problem : fleet.problems())
    EXPECT_TRUE(contains(problem, "no RDMA rail")) << problem;
}

TEST(NcclTest, BlamesAFallBackToTcpAndNotItsRate) {
  GpuFleet fleet(test::fleet_of(2));
  for (GpuNode& node : fleet.nodes) {
    node.transport = {"Socket", {"NET"}, 2, 0};
    node.across_gbs = 0.5;
  }
  fleet.run(run_nccl_test);
  ASSERT_EQ(fleet.problems().size(), 2U);
  for (const std::string& problem : fleet.problems()) EXPECT_TRUE(contains(problem, "over TCP")) << problem;
  for (const Measurement& measurement : fleet.report.measurements) EXPECT_LT(measurement.usec, 2e6);
}

TEST(NcclTest, WarnsOfCopiesThroughTheHost) {
  GpuFleet fleet(test::fleet_of(2));
  fleet.nodes[1].transport.gpudirect_connections = 0;
  fleet.run(run_nccl_test);
  EXPECT_ONE_PROBLEM(fleet, "warn gpu-2: NCCL reaches the network through host memory");
}

TEST(NcclTest, FitsTheFreeMemoryAndDoesNotJudgeWhatIsThenTooSmall) {
  GpuFleet fleet({test::roce_host()});
  fleet.nodes[0].free_bytes = 100 * kMiB;
  fleet.nodes[0].inside_gbs = 100;
  fleet.run(run_nccl_test);
  EXPECT_EQ(fleet.problems(), Strings{});
  EXPECT_EQ(fleet.report.measurements.back().bytes, 25 * kMiB);
}

TEST(NcclTest, HoldsToThePolicysRate) {
  GpuFleet fleet({test::roce_host()});
  fleet.policy.busbw_gbs = 450;
  fleet.run(run_nccl_test);
  EXPECT_ONE_PROBLEM(fleet, "fail gpu-1: all-");
}

TEST(NcclTest, KeepsPodsOfOneNodeApart) {
  const Host node = test::roce_host();
  GpuFleet fleet({test::macvlan_pod(node, 1, {0}), test::macvlan_pod(node, 2, {1}),
                  test::macvlan_pod(test::roce_host(2), 3, {0})});
  fleet.run(run_nccl_test);
  EXPECT_EQ(fleet.agents["pod-1"]->opened.at(0).host_id, "pod-1");
  EXPECT_EQ(fleet.agents["pod-2"]->opened.at(0).host_id, "pod-2");
  EXPECT_EQ(fleet.agents["pod-3"]->opened.at(0).host_id, "");
}

TEST(NcclTest, GivesRanksThatShareAGpuHostsOfTheirOwn) {
  GpuFleet fleet({test::macvlan_pod(test::roce_host(), 1, {0})});
  fleet.nodes[0].inside_gbs = 1;
  fleet.run(run_nccl_test);
  EXPECT_TRUE(contains(fleet.report.unverified.at(0), "--ranks-per-gpu"));

  fleet.options.ranks_per_gpu = 2;
  fleet.run(run_nccl_test);
  EXPECT_EQ(fleet.problems(), Strings{});
  const std::vector<NcclRank>& ranks = fleet.agents["pod-1"]->opened;
  ASSERT_EQ(ranks.size(), 2U);
  EXPECT_NE(ranks[0].host_id, ranks[1].host_id);
  EXPECT_TRUE(ranks[0].loopback);
}

}  // namespace
}  // namespace railcheck::fabric
