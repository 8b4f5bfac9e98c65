// A build of DeepEP may hold both buffers. The server's back end says which one runs.

#include <gtest/gtest.h>

#include "unit/analysis/checks/workload/alarms.h"

namespace railcheck::test {
namespace {

Host with_both_buffers(Host host) {
  host = with_legacy_deepep(std::move(host));
  add_library(host, "deepep", "2.0.0", {"EP_RDMA_GBS", "revision-a"});
  add_library(host, "nccl", "2.32.3");
  return host;
}

struct Backend {
  std::string variable;
  std::string hint;
};

// The variable and the command line must give the same answer.
std::string alarms_under(const Backend& backend, Host host) {
  const std::string by_variable = deepep_alarms(host, {{"VLLM_ALL2ALL_BACKEND", backend.variable}});
  host.workload.hints = {"deepep", backend.hint};
  const std::string by_flag = deepep_alarms(host);
  EXPECT_EQ(by_flag, by_variable) << backend.variable;
  return by_flag;
}

Backend normal() { return {"deepep_high_throughput", "deepep-normal"}; }
Backend low_latency() { return {"deepep_low_latency", "deepep-low-latency"}; }
Backend v2() { return {"deepep_v2", "deepep-v2"}; }

TEST(DeepEpBuffers, OnlyTheCurrentOneHasAnSmModel) {
  const Host host = with_both_buffers(bonded_host());
  EXPECT_EQ(deepep_alarms(host), "warn deepep.sm-count");
  EXPECT_EQ(alarms_under(v2(), host), "warn deepep.sm-count");
  EXPECT_EQ(alarms_under(normal(), host), "");
  EXPECT_EQ(alarms_under(low_latency(), host), "");
}

TEST(DeepEpBuffers, OnlyTheCurrentOneIsStoppedByItsVariables) {
  const Host host = with_both_buffers(infiniband_host());
  const Host no_gin = with(host, {{"EP_DISABLE_GIN", "1"}});
  EXPECT_EQ(alarms_under(v2(), no_gin), "fail settings.harmful");
  EXPECT_EQ(alarms_under(normal(), no_gin), "");
  const Host no_bandwidth = with(host, {{"EP_RDMA_GBS", "0"}});
  EXPECT_EQ(alarms_under(v2(), no_bandwidth), "fail deepep.bandwidth");
  EXPECT_EQ(alarms_under(low_latency(), no_bandwidth), "warn deepep.bandwidth");
}

TEST(DeepEpBuffers, OnlyTheLegacyOneNeedsNvshmem) {
  Host host = with_both_buffers(without(infiniband_host(), {"NCCL_IB_HCA"}));
  rename_device(host, "mlx5_8", "front0");
  for (int i = 0; i < 8; ++i) rename_device(host, fmt::format("mlx5_{}", i), fmt::format("ibp{}s0", i));
  set_variable(host, "EP_RDMA_GBS", "50");
  EXPECT_EQ(deepep_alarms(host), "fail nvshmem.transport");
  EXPECT_EQ(alarms_under(v2(), host), "");

  // As the gate sees it, before the server has started.
  host.workload.libraries["nvshmem"]->loaded = false;
  EXPECT_EQ(deepep_alarms(host), "warn nvshmem.transport");
  EXPECT_EQ(alarms_under(normal(), host), "fail nvshmem.transport");
  EXPECT_EQ(alarms_under(low_latency(), host), "fail nvshmem.transport");
  EXPECT_EQ(alarms_under(v2(), with(host, {{"NVSHMEM_DEBUG", "INFO"}})), "") << "an image's own variable";
}

TEST(DeepEpBuffers, TheCommandLineOutranksTheVariable) {
  Host host = with(with_both_buffers(bonded_host()), {{"VLLM_ALL2ALL_BACKEND", "deepep_low_latency"}});
  host.workload.hints = {"deepep", "deepep-v2"};
  EXPECT_EQ(deepep_alarms(host), "warn deepep.sm-count");
}

}  // namespace
}  // namespace railcheck::test
