#include "analysis/workload/prediction.h"

#include <gtest/gtest.h>

#include "analysis/workload/gid_choice.h"
#include "analysis/workload/sm_sizing.h"
#include "analysis/workload/variable_names.h"
#include "base/text.h"
#include "support/hosts.h"
#include "support/workloads.h"

namespace railcheck::analysis {
namespace {

using test::crossing;
using test::idle;
using test::roce_host;
using test::with;
using test::without;

// Keeps what a prediction points into.
struct Predicted {
  explicit Predicted(Host host, Policy given = {})
      : hosts{std::move(host)},
        policy(std::move(given)),
        topologies(survey(hosts, policy)),
        prediction(predict(topologies[0], policy)) {}
  const Prediction* operator->() const { return &prediction; }

  std::vector<Host> hosts;
  Policy policy;
  std::vector<Topology> topologies;
  Prediction prediction;
};

std::string selected(const LibraryPlan& plan) {
  Strings names;
  for (const PortPlan& port : plan.ports) names.push_back(port.nic->name);
  return join(names, " ");
}

// Each GPU's NIC, less "mlx5_".
std::string dealt(const LibraryPlan& plan) {
  Strings names;
  for (const GpuPlan& gpu : plan.gpus) names.push_back(replace_all(gpu.nics.at(0)->name, "mlx5_", ""));
  return join(names, " ");
}

std::string selected_by_hca(const std::string& list) {
  Host host = roce_host();
  for (const char* name : {"mlx5_5", "mlx5_6", "mlx5_7", "mlx5_8"}) test::remove_device(host, name);
  test::rename_device(host, "mlx5_2", "mlx5_10");
  test::rename_device(host, "mlx5_3", "mlx5_bond_0");
  test::rename_device(host, "mlx5_4", "ibp3s0");
  return selected(Predicted(with(host, {{"NCCL_IB_HCA", list}}))->nccl);
}

TEST(NcclDevices, AreSelectedAsByNcclsOwnParser) {
  EXPECT_EQ(selected_by_hca(""), "mlx5_0 mlx5_1 mlx5_10 mlx5_bond_0 ibp3s0");
  EXPECT_EQ(selected_by_hca("mlx5"), "mlx5_0 mlx5_1 mlx5_10 mlx5_bond_0");
  EXPECT_EQ(selected_by_hca("mlx5_1"), "mlx5_1 mlx5_10");
  EXPECT_EQ(selected_by_hca("=mlx5_1"), "mlx5_1");
  EXPECT_EQ(selected_by_hca("^mlx5_1"), "mlx5_0 mlx5_bond_0 ibp3s0");
  EXPECT_EQ(selected_by_hca("^=mlx5_1"), "mlx5_0 mlx5_10 mlx5_bond_0 ibp3s0");
  EXPECT_EQ(selected_by_hca("^ib,^mlx5_1:1"), "mlx5_0 mlx5_1 mlx5_10 mlx5_bond_0");
  EXPECT_EQ(selected_by_hca("^ib,mlx5_1:1"), "mlx5_0 mlx5_bond_0");
  EXPECT_EQ(selected_by_hca("mlx5_0,mlx5_1,mlx5_2,mlx5_3"), "mlx5_0 mlx5_1 mlx5_10");
  for (const char* list :
       {"=mlx5_0:1,mlx5_1:2", "mlx5_0,^mlx5_1", "=mlx5_0,=mlx5_1", "mlx5_0, mlx5_1", "=mlx5_0::0:1"}) {
    EXPECT_EQ(selected_by_hca(list), "mlx5_0") << list;
  }
  for (const char* list : {"=^mlx5_1", "mlx5_*", "^", "mlx5_0:x"})
    EXPECT_EQ(selected_by_hca(list), "") << list;
}

TEST(NcclDevices, GoToTheNearestGpuAndTheFasterOfTwo) {
  const Predicted all(without(roce_host(), {"NCCL_IB_HCA"}));
  EXPECT_TRUE(contains(selected(all->nccl), "mlx5_8"));
  EXPECT_EQ(dealt(all->nccl), "0 1 2 3 4 5 6 7");
  EXPECT_EQ(all->nccl.gpus[3].gpudirect, true);

  const Predicted two(with(roce_host(), {{"NCCL_IB_HCA", "=mlx5_0,mlx5_4"}}));
  EXPECT_EQ(dealt(two->nccl), "0 0 0 0 4 4 4 4");
  EXPECT_EQ(two->nccl.gpus[1].gpudirect, false);
  EXPECT_EQ(Predicted(with(two.hosts[0], {{"NCCL_NET_GDR_LEVEL", "PHB"}}))->nccl.gpus[1].gpudirect, true);
  EXPECT_EQ(Predicted(with(two.hosts[0], {{"NCCL_NET_GDR_LEVEL", "NODE"}}))->nccl.gpus[1].gpudirect, false);
}

TEST(NcclDevices, AreOnlyThoseThatAPodCanOpen) {
  const Predicted pod(without(test::macvlan_pod(roce_host(), 1, {2, 5}), {"NCCL_IB_HCA"}));
  EXPECT_EQ(selected(pod->nccl), "mlx5_2 mlx5_5");
  EXPECT_EQ(pod->nccl.ports[0].gid_index, 7);
}

TEST(VisibleGpus, FollowCudasList) {
  const auto dealt_under = [](const std::string& list) {
    return dealt(Predicted(with(roce_host(), {{"CUDA_VISIBLE_DEVICES", list}}))->nccl);
  };
  Host host = roce_host();
  EXPECT_EQ(dealt_under("6,2"), "6 2");
  EXPECT_EQ(dealt_under("1,9,2"), "1");
  EXPECT_EQ(dealt_under(""), "");
  EXPECT_EQ(dealt_under(*test::gpu_of(host, 5).uuid), "5");
}

int nccl_index(const Strings& addresses, const test::Variables& variables = {},
               const std::string& version = "2.30.7") {
  Host host = with(roce_host(), variables);
  test::set_gids(host, "mlx5_0", addresses);
  test::add_library(host, "nccl", version);
  return Predicted(host)->nccl.ports[0].gid_index.value_or(-1);
}

TEST(NcclGid, IsFoundAsByNcclsOwnRoutine) {
  const std::string local = "fe80::1";
  EXPECT_EQ(nccl_index({local, "10.1.0.1"}), 3);
  EXPECT_EQ(nccl_index({local, "2001:db8::1", "10.1.0.1"}), 5);
  EXPECT_EQ(nccl_index({local, "10.1.0.1", "10.2.0.1"}), 3);
  EXPECT_EQ(nccl_index({local, "10.1.0.1", "10.2.0.1"}, {{"NCCL_IB_ADDR_RANGE", "10.2.0.0/16"}}), 5);
  EXPECT_EQ(nccl_index({"", "", local, "10.1.0.1"}), 7);
  EXPECT_EQ(nccl_index({local}), 0);
  EXPECT_EQ(nccl_index({local, "2001:db8::1"}), 0);
  EXPECT_EQ(nccl_index({local, "2001:db8::1"}, {{"NCCL_IB_ADDR_FAMILY", "AF_INET6"}}), 3);
  for (const GidType type : {GidType::v2, GidType::v1}) {
    const RdmaPort port{.gids = std::vector<Gid>{{0, local, type}, {1, "10.1.0.1", type}}};
    EXPECT_EQ(nccl_gid(port, {}), 1);
  }
}

TEST(NcclGid, DependsOnTheVersionAndTheLinkLayer) {
  EXPECT_EQ(nccl_index({"fe80::1", "10.1.0.1"}, {}, "2.20.5"), 0);
  EXPECT_EQ(nccl_index({"fe80::1", "10.1.0.1"}, {{"NCCL_IB_GID_INDEX", "9"}}), 9);
  EXPECT_EQ(nccl_index({"fe80::1", "10.1.0.1", "10.2.0.1"}, {{"NCCL_IB_ADDR_RANGE", "10.2.0.1"}}), 3);
  EXPECT_EQ(Predicted(with(test::infiniband_host(), {{"NCCL_IB_GID_INDEX", "3"}}))->nccl.ports[0].gid_index,
            0);
}

TEST(LibrarySettings, NcclTakesTheFirstDefinitionAndUcxTheLast) {
  Host host = with(idle(roce_host()), {{"NCCL_IB_SL", ""}, {"UCX_IB_SL", "2"}});
  test::add_config(host, ConfigKind::nccl, "/root/.nccl.conf",
                   {"#NCCL_IB_TC=1", "NCCL_IB_TC=0x6a", "NCCL_IB_TC=4"});
  test::add_config(host, ConfigKind::nccl, "/etc/nccl.conf",
                   {"NCCL_IB_TC=8", "NCCL_IB_SL=5", "NCCL_SOCKET_IFNAME==rail1"});
  test::add_config(host, ConfigKind::ucx, "/etc/ucx/ucx.conf", {"UCX_IB_TRAFFIC_CLASS=4", "UCX_IB_SL=1"});
  test::add_config(host, ConfigKind::ucx, "/root/ucx.conf",
                   {"UCX_IB_TRAFFIC_CLASS = 98", "[Grace]", "CPU model=Grace", "UCX_TLS=tcp"});
  const Predicted predicted(host);
  EXPECT_EQ(predicted->nccl.tos_setting->origin(), "/root/.nccl.conf, line 2");
  EXPECT_EQ(predicted->nccl.ports[0].marking.tos, 106);
  EXPECT_EQ(predicted->nccl.ports[0].marking.service_level, 0);
  EXPECT_EQ(predicted->nccl.endpoint.interface, "rail1");
  EXPECT_EQ(predicted->ucx.ports.at(0).marking.tos, 98);
  EXPECT_EQ(predicted->ucx.ports.at(0).marking.service_level, 2);
}

TEST(LibrarySettings, RcclReadsItsOwnFiles) {
  Host host = test::amd_host();
  test::add_config(host, ConfigKind::nccl, "/etc/nccl.conf", {"NCCL_IB_DISABLE=1"});
  EXPECT_EQ(Predicted(host)->nccl.wire, Wire::rdma);
  test::add_config(host, ConfigKind::rccl, "/etc/rccl.conf", {"NCCL_IB_DISABLE=1"});
  EXPECT_EQ(Predicted(host)->nccl.wire, Wire::tcp);
}

TEST(NcclBootstrap, TakesTheFirstMatchInTheKernelsOrder) {
  const auto interface_under = [](const std::string& list) {
    return Predicted(with(roce_host(), {{"NCCL_SOCKET_IFNAME", list}}))->nccl.endpoint.interface;
  };
  EXPECT_EQ(interface_under("rail5,rail2"), "rail2");
  EXPECT_EQ(interface_under("^docker"), "lo");
  EXPECT_EQ(interface_under("eth1"), "");
  EXPECT_EQ(interface_under("e"), "rail0");
  const Host launched = with(idle(roce_host()), {{"NCCL_COMM_ID", "10.103.7.7:23456"}});
  EXPECT_EQ(Predicted(launched)->nccl.endpoint.interface, "rail3");
}

TEST(LibraryDefaults, DifferInTheirClassAndTheirGrammar) {
  const Predicted predicted(
      with(idle(roce_host()), {{"NVSHMEM_HCA_LIST", "mlx5_1,mlx5"}, {"UCX_NET_DEVICES", "mlx5_2:1"}}));
  EXPECT_EQ(selected(predicted->nvshmem), "mlx5_1");
  EXPECT_EQ(selected(predicted->ucx), "mlx5_2");
  EXPECT_EQ(predicted->nccl.ports[0].placement.priority, 0);
  EXPECT_EQ(predicted->nvshmem.ports[0].placement.priority, 0);
  EXPECT_EQ(predicted->ucx.ports[0].placement.priority, 3);
}

TEST(DeepEpClass, IsNcclsUnlessOnlyItsOwnIsSet) {
  const auto tos_under = [](const test::Variables& variables) {
    Host host = with(idle(roce_host()), variables);
    test::add_library(host, "nccl", "2.32.3");
    return Predicted(host)->deepep.ports[0].marking.tos;
  };
  EXPECT_EQ(tos_under({{"EP_OVERRIDE_RDMA_SL", "162"}}), 162);
  EXPECT_EQ(tos_under({{"EP_OVERRIDE_RDMA_SL", "162"}, {"NCCL_IB_TC", "106"}}), 106);
  EXPECT_EQ(tos_under({{"NCCL_GIN_IB_TC", "98"}, {"NCCL_IB_TC", "106"}}), 98);
}

TEST(LibraryUse, ComesFromForOrElseTheEvidence) {
  EXPECT_EQ(Predicted(idle(roce_host()))->nccl.use, Use::unused);
  EXPECT_EQ(Predicted(with(idle(roce_host()), {{"NCCL_VERSION", "2.28.9"}}))->nccl.use, Use::unused);
  EXPECT_EQ(Predicted(with(idle(roce_host()), {{"NCCL_DEBUG", "INFO"}}))->nccl.use, Use::local);
  EXPECT_EQ(Predicted(with(idle(roce_host()), {{"NCCL_IB_TC", "106"}}))->nccl.use, Use::crosses);
  EXPECT_EQ(Predicted(roce_host())->nccl.use, Use::in_use);
  EXPECT_EQ(Predicted(with(roce_host(), {{"LWS_GROUP_SIZE", "2"}}))->nccl.use, Use::crosses);
  EXPECT_EQ(Predicted(roce_host(), crossing({Stack::nixl}))->nccl.use, Use::in_use);
  EXPECT_EQ(Predicted(idle(roce_host()), crossing({Stack::deepep}))->nccl.use, Use::crosses);
}

TEST(TestTraffic, TravelsAsTheWorkloadsWill) {
  const Predicted predicted(with(roce_host(), {{"NCCL_IB_HCA", "=mlx5_0,mlx5_4"}, {"NCCL_IB_TC", "98"}}));
  ASSERT_EQ(predicted->nics().size(), 2);
  EXPECT_EQ(predicted->traffic(*predicted->nics()[0]).tos, 98);
  EXPECT_EQ(predicted->crosses_rails, "");

  const Predicted bare(idle(roce_host()));
  ASSERT_EQ(bare->nics().size(), 8);
  EXPECT_EQ(bare->traffic(*bare->nics()[0]).tos, 106);
  EXPECT_EQ(bare->traffic(*bare->nics()[0]).gid_index, 3);
  EXPECT_NE(Predicted(roce_host(), crossing({Stack::deepep}))->crosses_rails, "");
  EXPECT_NE(Predicted(with(roce_host(), {{"NCCL_PXN_DISABLE", "1"}}), crossing({Stack::nccl}))->crosses_rails,
            "");
}

TEST(SmSizing, ReproducesTheThreeReadingsOfABondedHost) {
  const auto chosen_under = [](const test::Variables& variables) {
    const SmSizing sizing = size_sms(Predicted(with(test::bonded_host(), variables)).prediction).value();
    EXPECT_EQ(sizing.actual.gbs, 100);
    EXPECT_EQ(sizing.right->num_sms, 28);
    return sizing.chosen->num_sms;
  };
  EXPECT_EQ(chosen_under({}), 8);
  EXPECT_EQ(chosen_under({{"EP_NIC_NAME", "mlx5_bond_0"}}), 16);
  EXPECT_EQ(chosen_under({{"EP_RDMA_GBS", "100"}}), 28);
  EXPECT_EQ(chosen_under({{"EP_RDMA_GBS", "100G"}}), 8);
}

TEST(SmSizing, NamesTheFixThatTheBuildUnderstands) {
  const auto fix_for = [](Host host, const Strings& features) {
    test::add_library(host, "deepep", "2.0.0", features);
    return size_sms(Predicted(host).prediction)->fix;
  };
  EXPECT_EQ(fix_for(test::bonded_host(), {"EP_RDMA_GBS", "revision-b"}), "set EP_RDMA_GBS=100");
  EXPECT_EQ(fix_for(test::bonded_host(), {"EP_NIC_NAME", "revision-a"}), "pass num_sms=22");
  Host swapped = roce_host();
  test::rename_device(swapped, "mlx5_0", "mlx5_10");
  test::rename_device(swapped, "mlx5_8", "mlx5_0");
  EXPECT_EQ(fix_for(idle(swapped), {"EP_NIC_NAME", "revision-a"}), "set EP_NIC_NAME=mlx5_10");
  EXPECT_EQ(fix_for(roce_host(), {"revision-b"}), "");
}

TEST(TrueBandwidth, FollowsMembersPcieAndPods) {
  const auto gbs_of = [](const Host& host) {
    return true_bandwidth(Predicted(host).prediction).gbs.value_or(0);
  };
  EXPECT_EQ(gbs_of(test::macvlan_pod(test::bonded_host())), 100);
  // One rail that lags is to be mended, and does not size the job.
  Host degraded = test::bonded_host();
  Host gen5 = test::bonded_host();
  for (int rail = 0; rail < 8; ++rail) {
    EXPECT_EQ(gbs_of(degraded), 100);
    EXPECT_EQ(gbs_of(gen5), 100);
    test::take_member_down(degraded, fmt::format("rail{}b", rail));
    test::pci_of(gen5, fmt::format("mlx5_bond_{}", rail)).link.speed_gts = 32.0;
  }
  EXPECT_EQ(gbs_of(degraded), 50);
  EXPECT_NEAR(gbs_of(gen5), 56.4, 0.1);
}

TEST(LibraryVersions, AreComparedNumberByNumber) {
  EXPECT_FALSE(version_at_least("2.20.5", "2.21"));
  EXPECT_FALSE(version_at_least("2.9.9", "2.21"));
  EXPECT_FALSE(version_at_least("2.30", "2.30.7"));
  EXPECT_TRUE(version_at_least("2.21.0rc1", "2.21"));
  EXPECT_TRUE(version_at_least("", "2.21"));
}

TEST(VariableNames, OnlyANearMissIsAMisspelling) {
  EXPECT_EQ(intended_variable("NCCL_DEBUG_SUSYS"), "NCCL_DEBUG_SUBSYS");
  EXPECT_EQ(intended_variable("NCCL_MIN_CHANNELS"), "NCCL_MIN_NCHANNELS");
  EXPECT_EQ(intended_variable("NCCL_IB_HAC"), "NCCL_IB_HCA");
  EXPECT_EQ(intended_variable("nccl_ib_tc"), "NCCL_IB_TC");
  EXPECT_EQ(intended_variable("NCL_NET"), "NCCL_NET");
  EXPECT_EQ(intended_variable("UCX_NET_DEVICE"), "UCX_NET_DEVICES");
  for (const char* name : {"NCCL_VERSION", "NCCL_HOME", "NCCL_ASYNC_ERROR_HANDLING", "NCCL_FASTRAK_IFNAME",
                           "NCCL_IB_HCA", "NCCL_SOMETHING_FROM_NEXT_YEAR", "UCX_RC_GID_INDEX", "UCX_IB_MTU",
                           "TORCH_NCCL_BLOCKING_WAIT", "NVSHMEM_DIR", "MC_GID_INDEX"}) {
    EXPECT_EQ(intended_variable(name), std::nullopt) << name;
  }
}

}  // namespace
}  // namespace railcheck::analysis
