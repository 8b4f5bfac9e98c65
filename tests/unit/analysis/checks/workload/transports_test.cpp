#include <gtest/gtest.h>

#include "unit/analysis/checks/workload/alarms.h"

namespace railcheck::test {
namespace {

TEST(HealthyWorkloads, StayQuiet) {
  for (const Host& host :
       {roce_host(), infiniband_host(), bonded_host(), flat_guest(), amd_host(), efa_host(),
        soft_roce_guest(), macvlan_pod(roce_host()), macvlan_pod(roce_host(), 2, {2, 5})}) {
    SCOPED_TRACE(host.target.name + " " + host.rdma->front().name);
    EXPECT_EQ(alarms_for(host), "");
    EXPECT_EQ(alarms_for(idle(host)), "");
    EXPECT_EQ(nccl_alarms(host), "");
    if (host.interface("eth0") != nullptr) {
      EXPECT_EQ(nixl_alarms(host), "");
    }
  }
  EXPECT_EQ(deepep_alarms(with_deepep(roce_host())), "");
  EXPECT_EQ(deepep_alarms(with_legacy_deepep(infiniband_host())), "");
}

TEST(HealthyWorkloads, MayBeLossyOrUseAnotherClass) {
  Host lossy = without(roce_host(), {"NCCL_IB_TC"});
  for (Interface& interface : *lossy.network.interfaces) {
    if (interface.dcb.known()) interface.dcb->pfc_mask = 0;
  }
  EXPECT_EQ(nccl_alarms(lossy), "");
  EXPECT_EQ(
      workload_alarms({without(roce_host(), {"NCCL_IB_TC"})}, {.stacks = {Stack::nccl}, .lossless = false}),
      "");

  Host other = without(roce_host(), {"NCCL_IB_TC"});
  set_pfc(other, 7);
  set_host_class(other, 236);
  EXPECT_EQ(nccl_alarms(other), "");
  EXPECT_EQ(nixl_alarms(other), "");
}

TEST(FallBackToTcp, FailsOnlyWhereTheLibraryMustCrossNodes) {
  const Host host = with(roce_host(), {{"NCCL_IB_DISABLE", "1"}});
  const Finding finding = judge(host, crossing({Stack::nccl})).one("nccl.transport", Status::fail);
  EXPECT_EQ(finding.summary, "NCCL will fall back to TCP: NCCL_IB_DISABLE=1 turns RDMA off");
  EXPECT_EQ(finding.subject, "NCCL_IB_DISABLE");
  EXPECT_EQ(nccl_alarms(host), "fail nccl.transport");
  EXPECT_EQ(alarms_for(host), "warn nccl.transport");
  EXPECT_EQ(nccl_alarms(roce_host(), {{"NCCL_IB_DISABLE", "0"}}), "");
  EXPECT_EQ(nccl_alarms(roce_host(), {{"NCCL_NET", "Socket"}}), "fail nccl.transport");
}

TEST(FallBackToTcp, IsFoundInAPodWithoutRdma) {
  Host pod = with(idle(roce_host()), {{"NCCL_IB_HCA", "mlx5"}});
  pod.rdma = std::vector<RdmaDevice>{};
  EXPECT_EQ(alarms_for(pod), "");
  EXPECT_EQ(alarms_for(with(pod, {{"NCCL_IB_DISABLE", "1"}})), "warn nccl.transport");
}

TEST(FallBackToTcp, IsNotCertainUnderASettingsPlugin) {
  const Host host = with(roce_host(), {{"NCCL_IB_DISABLE", "1"}, {"NCCL_ENV_PLUGIN", "libsite.so"}});
  EXPECT_EQ(nccl_alarms(host), "warn nccl.transport");
  EXPECT_EQ(judge(host).status("settings.seen"), "unknown");
}

TEST(FallBackToTcp, IsNotGuessedFromAHiddenEnvironment) {
  Host host = roce_host();
  host.workload.variables = denied("another user's process");
  EXPECT_EQ(nccl_alarms(idle(roce_host())), "fail nccl.traffic-class");
  EXPECT_EQ(alarms_for(host, {Stack::nccl}), "");
  EXPECT_EQ(judge(host).status("settings.seen"), "unknown");
}

TEST(FallBackToTcp, UcxBuiltWithoutRdmaOrToldNotToUseIt) {
  Host host = with_nixl(roce_host());
  add_library(host, "ucx", "1.19.0", {"uct_cuda"});
  EXPECT_EQ(alarms_for(host, {Stack::nixl}), "fail ucx.transport");
  EXPECT_EQ(nixl_alarms(roce_host(), {{"UCX_TLS", "tcp,cuda"}}), "fail ucx.transport");
  EXPECT_EQ(nixl_alarms(roce_host(), {{"UCX_TLS", "^ib"}}), "fail ucx.transport");
  EXPECT_EQ(nixl_alarms(roce_host(), {{"UCX_NET_DEVICES", "eth0"}}), "fail ucx.transport");
  EXPECT_EQ(nixl_alarms(roce_host(), {{"UCX_NET_DEVICES", "mlx5_0"}}), "fail ucx.transport");
  EXPECT_EQ(nixl_alarms(roce_host(), {{"UCX_TLS", "^tcp"}}), "");
}

TEST(UcxGpuMemory, NeedsTheModuleAndTheTransport) {
  Host host = with_nixl(roce_host());
  add_library(host, "ucx", "1.19.0", {"uct_ib"});
  EXPECT_EQ(alarms_for(host, {Stack::nixl}), "fail ucx.gpu-memory");
  EXPECT_EQ(nixl_alarms(roce_host(), {{"UCX_TLS", "rc,sm"}}), "fail ucx.gpu-memory");
  EXPECT_EQ(nixl_alarms(roce_host(), {{"UCX_TLS", "rc_x,cuda_copy,cuda_ipc"}}), "");
  EXPECT_EQ(nixl_alarms(amd_host(), {{"UCX_TLS", "rc,rocm"}}), "");
  EXPECT_EQ(alarms_for(with(idle(roce_host()), {{"UCX_TLS", "rc,sm"}})), "warn ucx.gpu-memory")
      << "it may be MPI's";
}

std::string list_summary(const Host& host, const std::string& list) {
  return judge(with(host, {{"NCCL_IB_HCA", list}}), crossing({Stack::nccl}))
      .one("nccl.devices", Status::warn)
      .summary;
}

TEST(WorkloadDeviceLists, MatchNothingOrTooMuch) {
  EXPECT_EQ(nccl_alarms(roce_host(), {{"NCCL_IB_HCA", "mlx5_*"}}), "fail nccl.transport");
  EXPECT_EQ(list_summary(roce_host(), "^ib,^mlx5_8:1"),
            "NCCL_IB_HCA=^ib,^mlx5_8:1 has an entry that matches nothing: '^mlx5_8:1'");
  Host host = roce_host();
  rename_device(host, "mlx5_8", "mlx5_10");
  EXPECT_TRUE(list_summary(host, "mlx5_0,mlx5_1,mlx5_2,mlx5_3,mlx5_4,mlx5_5,mlx5_6,mlx5_7")
                  .ends_with("also selects mlx5_10"));
  EXPECT_EQ(list_summary(roce_host(), "mlx5"), "NCCL_IB_HCA=mlx5 selects mlx5_8, off the rails");
  EXPECT_EQ(nccl_alarms(roce_host(), {{"NCCL_IB_HCA", "=mlx5_8"}}), "fail nccl.devices");
  EXPECT_EQ(nccl_alarms(roce_host(), {{"NCCL_IB_HCA", "^=mlx5_8,mlx5_40"}}), "");
  EXPECT_EQ(nccl_alarms(without(roce_host(), {"NCCL_IB_HCA"})), "");
}

TEST(WorkloadDeviceLists, OfUcxMustNameTheRails) {
  const std::string rails = "mlx5_0:1,mlx5_1:1,mlx5_2:1,mlx5_3:1,mlx5_4:1,mlx5_5:1,mlx5_6:1,mlx5_7:1";
  EXPECT_EQ(nixl_alarms(roce_host(), {{"UCX_NET_DEVICES", rails}}), "");
  EXPECT_EQ(nixl_alarms(roce_host(), {{"UCX_NET_DEVICES", rails + ",mlx5_40:1"}}), "")
      << "other nodes may have it";
  EXPECT_EQ(nixl_alarms(roce_host(), {{"UCX_NET_DEVICES", rails + ",mlx5_*"}}), "warn ucx.devices");
  EXPECT_EQ(nixl_alarms(roce_host(), {{"UCX_NET_DEVICES", "mlx5_8:1"}}), "fail ucx.devices");
}

TEST(WorkloadDeviceLists, WithoutOneUcxOpensTheOtherPortsToo) {
  const Verdicts verdicts = judge(with_nixl(roce_host()), crossing({Stack::nixl}));
  EXPECT_EQ(verdicts.one("ucx.devices", Status::info).summary,
            "UCX, given no device list, also opens mlx5_8");
  EXPECT_EQ(judge(with_nixl(macvlan_pod(roce_host())), crossing({Stack::nixl})).status("ucx.devices"),
            "pass");
}

TEST(WorkloadDeviceLists, LeaveARailIdle) {
  EXPECT_TRUE(list_summary(roce_host(), "^=mlx5_3,mlx5_8").ends_with("leaves mlx5_3 idle"));
  EXPECT_EQ(nccl_alarms(roce_host(), {{"NCCL_IB_HCA", "=mlx5_2,mlx5_3"}, {"CUDA_VISIBLE_DEVICES", "2,3"}}),
            "");
}

TEST(WorkloadDeviceLists, AreNotBlamedForADeadRail) {
  Host host = roce_host();
  take_down(host, "mlx5_3");
  EXPECT_EQ(nccl_alarms(host), "");
}

TEST(WorkloadDeviceLists, OneAdapterOfAnotherLinkLayerInTheDefaultSet) {
  Host host = without(infiniband_host(), {"NCCL_IB_HCA"});
  EXPECT_EQ(nccl_alarms(host), "");
  port_of(host, "mlx5_3").link_layer = LinkLayer::ethernet;
  EXPECT_TRUE(nccl_alarms(host).ends_with(" nccl.devices"));
}

TEST(WorkloadDeviceLists, VfsOfOtherPodsCanBeOpenedButHaveNoGid) {
  Host pod = without(macvlan_pod(roce_host(), 1, {0, 1, 2, 3, 4, 5, 6}), {"NCCL_IB_HCA"});
  EXPECT_EQ(nccl_alarms(pod), "");
  device_of(pod, "mlx5_8").can_open = true;
  pod.verbs->devices.push_back({"mlx5_8"});
  set_rate(pod, "mlx5_8", 400);
  EXPECT_EQ(nccl_alarms(pod), "warn nccl.devices");
}

TEST(NvshmemDevices, AnAddressRangeWithoutALengthCrashesIt) {
  const Host host = with_legacy_deepep(roce_host());
  EXPECT_EQ(deepep_alarms(host, {{"NVSHMEM_IB_ADDR_RANGE", "10.0.0.0"}}), "fail nvshmem.transport");
  EXPECT_EQ(deepep_alarms(host, {{"NVSHMEM_IB_ADDR_RANGE", "10.0.0.0/8"}}), "");
}

TEST(NvshmemDevices, RenamedAdaptersAreSkipped) {
  Host host = with_legacy_deepep(without(infiniband_host(), {"NCCL_IB_HCA"}));
  rename_device(host, "mlx5_8", "front0");
  rename_device(host, "mlx5_0", "ibp0s0");
  EXPECT_EQ(deepep_alarms(host), "warn nvshmem.devices");
  for (int i = 1; i < 8; ++i) rename_device(host, fmt::format("mlx5_{}", i), fmt::format("ibp{}s0", i));
  EXPECT_EQ(deepep_alarms(host), "fail nvshmem.transport");
  EXPECT_EQ(deepep_alarms(host, {{"NVSHMEM_HCA_PREFIX", "ibp"}}), "warn nvshmem.transport")
      << "3.3 has no such variable";
  add_library(host, "nvshmem", "3.4.5");
  EXPECT_EQ(deepep_alarms(host), "fail nvshmem.transport");
  EXPECT_EQ(deepep_alarms(host, {{"NVSHMEM_HCA_PREFIX", "ibp"}}), "");
  add_library(host, "nvshmem", "3.7.2");
  EXPECT_EQ(deepep_alarms(host), "");
  EXPECT_EQ(deepep_alarms(host, {{"NVSHMEM_HCA_PREFIX", "^front"}}), "");
  EXPECT_EQ(deepep_alarms(host, {{"NVSHMEM_HCA_PREFIX", "^ibp3"}}), "warn nvshmem.devices");
}

TEST(NvshmemDevices, TwoGpusOfOneSwitchTakeTheSameNic) {
  Host host = with_legacy_deepep(infiniband_host());
  for (const char* part : {"GPU 3", "mlx5_3"}) {
    PciDevice& moved = pci_of(host, part);
    std::copy_n(pci_of(host, "GPU 2").bridges.begin(), 2, moved.bridges.begin());
    moved.root = pci_of(host, "GPU 2").root;
  }
  EXPECT_EQ(deepep_alarms(host), "warn nvshmem.devices");
  EXPECT_EQ(deepep_alarms(host, {{"VLLM_ALL2ALL_BACKEND", "deepep_low_latency"}}), "");
}

TEST(NvshmemDevices, AMappingPutsEveryGpuOnItsFirstEntry) {
  const Host host =
      with(with_legacy_deepep(infiniband_host()),
           {{"NVSHMEM_ENABLE_NIC_PE_MAPPING", "1"},
            {"NVSHMEM_HCA_PE_MAPPING",
             "mlx5_0:1:1,mlx5_1:1:1,mlx5_2:1:1,mlx5_3:1:1,mlx5_4:1:1,mlx5_5:1:1,mlx5_6:1:1,mlx5_7:1:1"}});
  EXPECT_EQ(deepep_alarms(host), "warn nvshmem.devices");
  EXPECT_EQ(deepep_alarms(host, {{"VLLM_ALL2ALL_BACKEND", "deepep_low_latency"}}), "");
}

TEST(NvshmemDevices, AMappingFromTheImageNamesAnotherFabric) {
  EXPECT_TRUE(deepep_alarms(with_legacy_deepep(infiniband_host()), {{"NVSHMEM_HCA_PE_MAPPING", "mlx5_8:1:8"}})
                  .starts_with("fail nvshmem.devices"));
}

TEST(NvshmemDevices, DeepEpsOwnMappingMustGiveEachGpuItsOwnRail) {
  const auto alarms_with = [](const std::string& last) {
    const std::string mapping =
        "0:mlx5_0:1,1:mlx5_1:1,2:mlx5_2:1,3:mlx5_3:1,4:mlx5_4,5:mlx5_5,6:mlx5_6" + last;
    return deepep_alarms(with_legacy_deepep(infiniband_host()), {{"DEEP_EP_DEVICE_TO_HCA_MAPPING", mapping}});
  };
  EXPECT_EQ(alarms_with(",7:mlx5_7:1"), "");
  for (const char* last : {"", ",7:mlx5_6:1", ",7:mlx5_70:1"})
    EXPECT_EQ(alarms_with(last), "warn nvshmem.devices") << last;
}

TEST(NvshmemDevices, DeepEpsMappingIsNotBlamedForARailThatIsDown) {
  Host host = with_legacy_deepep(infiniband_host());
  port_of(host, "mlx5_7").state = PortState::down;
  const std::string alarms =
      deepep_alarms(host, {{"DEEP_EP_DEVICE_TO_HCA_MAPPING",
                            "0:mlx5_0,1:mlx5_1,2:mlx5_2,3:mlx5_3,4:mlx5_4,5:mlx5_5,6:mlx5_6,7:mlx5_7"}});
  EXPECT_FALSE(contains(alarms, "nvshmem.devices")) << alarms;
}

TEST(GpuDirectSettings, TurnItOff) {
  EXPECT_EQ(nccl_alarms(roce_host(), {{"NCCL_NET_GDR_LEVEL", "0"}}), "fail settings.gpudirect");
  EXPECT_EQ(nccl_alarms(roce_host(), {{"NCCL_NET_GDR_LEVEL", "PHB"}}), "");
  EXPECT_EQ(nixl_alarms(roce_host(), {{"UCX_IB_GPU_DIRECT_RDMA", "no"}}), "fail settings.gpudirect");
  Host dmabuf_only = roce_host();
  dmabuf_only.drivers.modules->erase("nvidia_peermem");
  dmabuf_only.drivers.peer_memory_clients = Strings{};
  EXPECT_EQ(nccl_alarms(dmabuf_only), "");
  EXPECT_EQ(nccl_alarms(dmabuf_only, {{"NCCL_DMABUF_ENABLE", "0"}}), "fail settings.gpudirect");
}

TEST(GpuDirectSettings, PixIsTooNearForNestedSwitchesThatNcclKeepsApart) {
  Host host = with(roce_host(), {{"NCCL_NET_GDR_LEVEL", "PIX"}});
  for (const char* address : {"0000:3a:00.0", "0000:3b:00.0"}) {
    PciDevice bridge = bridge_above(host, "GPU 2");
    bridge.address = address;
    bridge.bridges = pci_of(host, "GPU 2").bridges;
    host.pci->push_back(bridge);
    pci_of(host, "GPU 2").bridges.emplace_back(address);
  }
  EXPECT_EQ(nccl_alarms(host), "");
  for (PciDevice& device : *host.pci) {
    if (device.class_code.is(0x060400U)) device.vendor = kVendorMellanox;
  }
  EXPECT_EQ(nccl_alarms(host), "fail settings.gpudirect");
  EXPECT_EQ(nccl_alarms(host, {{"NCCL_NET_GDR_LEVEL", "PXB"}}), "");
}

}  // namespace
}  // namespace railcheck::test
