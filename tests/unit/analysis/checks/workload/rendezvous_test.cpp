#include <gtest/gtest.h>

#include "unit/analysis/checks/workload/alarms.h"

namespace railcheck::test {
namespace {

TEST(Rendezvous, NcclNeedsAnInterfaceThatPeersReach) {
  EXPECT_EQ(nccl_alarms(roce_host(), {{"NCCL_SOCKET_IFNAME", "bond0"}}), "fail nccl.bootstrap");
  EXPECT_EQ(nccl_alarms(roce_host(), {{"NCCL_SOCKET_IFNAME", "^docker"}}), "fail nccl.bootstrap");
  EXPECT_EQ(nccl_alarms(roce_host(), {{"NCCL_SOCKET_IFNAME", "rail0"}}), "");
  EXPECT_EQ(alarms_for(with(roce_host(), {{"NCCL_SOCKET_IFNAME", "lo"}})), "");
  EXPECT_EQ(deepep_alarms(with_legacy_deepep(roce_host()), {{"NVSHMEM_BOOTSTRAP_UID_SOCK_IFNAME", "ib0"}}),
            "fail nvshmem.bootstrap");
}

TEST(Rendezvous, AnExclusionListLetsALinkLocalHelperThrough) {
  Host host = roce_host();
  std::vector<Interface>& interfaces = *host.network.interfaces;
  interfaces.insert(interfaces.begin() + 1,
                    {.name = "pod-id-link0", .running = true, .addresses = Strings{"169.254.170.23/32"}});
  EXPECT_EQ(nccl_alarms(host, {{"NCCL_SOCKET_IFNAME", "^lo,docker,veth,eni"}}), "fail nccl.bootstrap");
  EXPECT_EQ(nccl_alarms(host, {{"NCCL_SOCKET_IFNAME", "^lo,docker,pod-id"}}), "");
}

TEST(Rendezvous, GlooAdvertisesLoopback) {
  Host host = roce_host();
  for (const char* address : {"127.0.1.1", "10.9.9.9"}) {
    host.network.hostname_addresses = Strings{address};
    EXPECT_EQ(nccl_alarms(host), "fail gloo.interface") << address;
    EXPECT_EQ(nccl_alarms(host, {{"GLOO_SOCKET_IFNAME", "eth0"}}), "");
    EXPECT_EQ(alarms_for(host), "");
  }
}

TEST(Rendezvous, TheSideChannelMustBeDialable) {
  const std::string name = "VLLM_NIXL_SIDE_CHANNEL_HOST";
  EXPECT_EQ(alarms_for(without(with_nixl(roce_host()), {name}), {Stack::nixl}), "fail nixl.side-channel");
  for (const char* address : {"0.0.0.0", "localhost", "127.0.0.1", "10.9.9.9"}) {
    EXPECT_EQ(nixl_alarms(roce_host(), {{name, address}}), "fail nixl.side-channel") << address;
  }
  EXPECT_EQ(nixl_alarms(roce_host(), {{name, "decode-0.decode.llm.svc"}}), "");
}

TEST(Rendezvous, AnUnsetSideChannelFailsOnlyWhereVllmMustBeReachedFromAfar) {
  Host host = without(with_nixl(roce_host()), {"VLLM_NIXL_SIDE_CHANNEL_HOST"});
  host.workload.hints = {"nixl"};
  EXPECT_EQ(alarms_for(host), "warn nixl.side-channel") << "its peer may be on the same host";
  EXPECT_EQ(alarms_for(macvlan_pod(host)), "fail nixl.side-channel");
  host.workload.program = "bash";
  EXPECT_EQ(alarms_for(host, {Stack::nixl}), "warn nixl.side-channel");
  for (const char* server : {"sglang", "trtllm"}) {
    host.workload.program = server;
    EXPECT_EQ(alarms_for(host, {Stack::nixl}), "") << server;
  }
  host.workload.program = "vllm";
  host.workload.hints = {"nixl", "dynamo"};
  EXPECT_EQ(alarms_for(host, {Stack::nixl}), "");
}

TEST(Rendezvous, OnlyAContainerRuntimesBridgeIsOutOfReach) {
  const auto alarms_on = [](const std::string& bridge) {
    Host host = roce_host();
    host.network.interfaces->push_back(
        {.name = bridge, .kind = "bridge", .addresses = Strings{"172.18.0.1/16"}});
    return nccl_alarms(host, {{"NCCL_SOCKET_IFNAME", bridge}});
  };
  EXPECT_EQ(alarms_on("br-3f9a1c07d2e4"), "fail nccl.bootstrap");
  EXPECT_EQ(alarms_on("docker0"), "fail nccl.bootstrap");
  EXPECT_EQ(alarms_on("br-ex"), "");
}

TEST(Rendezvous, ALinkLocalAddressWillDoOnARail) {
  Host host = roce_host();
  set_address(host, "rail0", "169.254.35.62/16");
  EXPECT_EQ(nccl_alarms(host, {{"NCCL_SOCKET_IFNAME", "rail0"}}), "");
}

TEST(Rendezvous, TheSideChannelAdvertisesAPublicAddress) {
  Host host = roce_host();
  host.target.ip = "10.0.0.1";
  interface_of(host, "eth0").addresses->emplace_back("203.0.113.7/24");
  EXPECT_EQ(nixl_alarms(host, {{"VLLM_NIXL_SIDE_CHANNEL_HOST", "203.0.113.7"}}), "warn nixl.side-channel");
}

}  // namespace
}  // namespace railcheck::test
