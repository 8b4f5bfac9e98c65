#include <gtest/gtest.h>

#include <cerrno>
#include <cstring>

#include "base/text.h"
#include "base/units.h"
#include "stand_in.h"
#include "target/engines/fault.h"
#include "target/engines/rdma_buffers.h"
#include "target/engines/rdma_link.h"

namespace railcheck::engines {
namespace {

TEST(Pattern, ShowsAWrongMissingOrMisplacedByte) {
  std::vector<std::byte> bytes(1001);
  fill_pattern(bytes, 7, 3);
  EXPECT_FALSE(first_mismatch(bytes, 7, 3));
  EXPECT_FALSE(first_mismatch(std::span(bytes).subspan(10), 7, 13));
  EXPECT_FALSE(has(bytes, std::byte{0}));
  EXPECT_TRUE(first_mismatch(bytes, 8, 3));
  EXPECT_TRUE(first_mismatch(bytes, 7, 3 + 4096));
  for (const size_t at : {1000, 500, 0}) {
    bytes[at] ^= std::byte{4};
    EXPECT_EQ(first_mismatch(bytes, 7, 3), at + 3);
  }
}

TEST(Fault, KeepsItsKindAndSideThroughAResult) {
  const Result<> failed = with_context("here", Result<>(flow_failure({FlowError::gpu_memory, true, "no"})));
  const FlowFault fault = fault_of(failed.error());
  EXPECT_EQ(fault.error, FlowError::gpu_memory);
  EXPECT_TRUE(fault.at_peer);
  EXPECT_EQ(fault.message, "here: no");
  EXPECT_EQ(fault_of(fail_errno("open", EACCES).value()).error, FlowError::setup);
}

TEST(Route, GoesByLidInsideOneInfinibandSubnet) {
  const RdmaAddress own{.gid = "fe80::1", .lid = 3};
  const ibv_ah_attr route = route_to({.gid = "fe80::2", .lid = 9}, own, {.port = 2, .service_level = 1}, 0);
  EXPECT_FALSE(route.is_global);
  EXPECT_EQ(route.dlid, 9);
  EXPECT_EQ(route.sl, 1);
  EXPECT_EQ(route.port_num, 2);
  EXPECT_TRUE(route_to({.gid = "fe80::2", .lid = 9, .needs_grh = true}, own, {}, 0).is_global);
}

TEST(Route, GoesByTheRoutersLidToAnotherInfinibandSubnet) {
  const RdmaAddress own{.gid = "fec0:0:c001:1::1", .lid = 3};
  const ibv_ah_attr far = route_to({.gid = "fec0:0:c002:2::2", .lid = 9}, own, {}, 0);
  EXPECT_TRUE(far.is_global);
  EXPECT_EQ(far.dlid, 0xc002);
  EXPECT_EQ(route_to({.gid = "fec0:0:0:2::2", .lid = 9}, own, {}, 0).dlid, 9);

  const ibv_ah_attr other_leaf = route_to({.gid = "fec0:0:c002:1::2", .lid = 9}, own, {}, 0);
  EXPECT_FALSE(other_leaf.is_global);
  EXPECT_EQ(other_leaf.dlid, 9);
  EXPECT_EQ(route_to({.gid = "fd00:0:c002:2::2", .needs_grh = true}, own, {}, 0).dlid, 0);
}

TEST(Route, OnRoceCarriesTheClassAndALabelForEachLane) {
  const RdmaAddress own{.gid = "10.0.0.1", .needs_grh = true};
  const RdmaAddress peer{.gid = "10.0.0.2", .needs_grh = true};
  const RdmaEnd end{.gid_index = 3, .tos = 106};
  const ibv_global_route first = route_to(peer, own, end, 0).grh;
  EXPECT_EQ(first.sgid_index, 3);
  EXPECT_EQ(first.traffic_class, 106);
  EXPECT_EQ(first.dgid.raw[15], 2);
  EXPECT_GT(first.hop_limit, 1);
  EXPECT_NE(first.flow_label, 0U);
  EXPECT_NE(first.flow_label, route_to(peer, own, end, 1).grh.flow_label);
}

// A region that records how it was asked for: the access flags in its lkey, a DMA-BUF's offset in its handle.
ibv_mr* recorded_region(size_t length, unsigned access, uint64_t offset) {
  return new ibv_mr{.length = length, .handle = static_cast<uint32_t>(offset), .lkey = access};
}

// A NIC that takes DMA-BUFs, and addresses up to `Most` bytes.
template <size_t Most = SIZE_MAX>
Device nic() {
  Device device{.name = "mlx5_0"};
  device.verbs.reg_mr_iova2 = [](ibv_pd*, void*, size_t length, uint64_t, unsigned access) {
    errno = ENOMEM;
    return length <= Most ? recorded_region(length, access, 0) : nullptr;
  };
  device.verbs.reg_dmabuf_mr = [](ibv_pd*, uint64_t offset, size_t length, uint64_t, int fd, int access) {
    return fd >= 0 ? recorded_region(length, access, offset) : nullptr;
  };
  device.verbs.dereg_mr = [](ibv_mr* region) {
    delete region;
    return 0;
  };
  return device;
}

TEST(HostBuffers, AskForRelaxedOrderingAndShrinkUntilTheyRegister) {
  const Device device = nic<32 * kKiB>();
  const auto buffers = RdmaBuffers::create(device, {}, kMiB);
  ASSERT_TRUE(buffers) << buffers.error().message;
  EXPECT_EQ(buffers->bytes(), 16 * kKiB);
  EXPECT_TRUE(buffers->region().lkey & IBV_ACCESS_RELAXED_ORDERING);
  EXPECT_TRUE(buffers->suit({}, kMiB));
  EXPECT_FALSE(buffers->suit({.gpu = test::stand_in_gpu(0)}, kMiB));
  EXPECT_EQ(fault_of(RdmaBuffers::create(nic<0>(), {}, kMiB).error()).error, FlowError::setup);
}

// With CUDA and with HIP.
class GpuBuffers : public testing::TestWithParam<bool> {
 protected:
  static RdmaEnd end() { return {.gpu = test::stand_in_gpu(0, GetParam())}; }
};

TEST_P(GpuBuffers, GoTheWayOfNcclOrRcclWhereBothWork) {
  EXPECT_EQ(RdmaBuffers::create(nic(), end(), kMiB)->registration(),
            GetParam() ? Registration::peer_memory : Registration::dmabuf);
}

TEST_P(GpuBuffers, GoByDmaBufWithoutPeerMemory) {
  const Device device = nic<0>();
  const auto buffers = RdmaBuffers::create(device, end(), 2 * kMiB);
  ASSERT_TRUE(buffers) << buffers.error().message;
  EXPECT_EQ(buffers->registration(), Registration::dmabuf);
  EXPECT_EQ(buffers->region().length, 4 * kMiB);
  EXPECT_EQ(buffers->region().handle, GetParam() ? 4096U : 0U);
  EXPECT_TRUE(buffers->region().lkey & IBV_ACCESS_RELAXED_ORDERING);
}

TEST_P(GpuBuffers, FallBackToPeerMemoryWithinASmallBar) {
  const test::Variable no_export("STAND_IN_NO_DMABUF");
  const Device device = nic<4 * kMiB>();
  const auto buffers = RdmaBuffers::create(device, end(), 16 * kMiB);
  ASSERT_TRUE(buffers) << buffers.error().message;
  EXPECT_EQ(buffers->registration(), Registration::peer_memory);
  EXPECT_EQ(buffers->bytes(), 2 * kMiB);
}

TEST_P(GpuBuffers, NeverFallBackToHostMemory) {
  const test::Variable no_export("STAND_IN_NO_DMABUF");
  const FlowFault fault = fault_of(RdmaBuffers::create(nic<0>(), end(), kMiB).error());
  EXPECT_EQ(fault.error, FlowError::gpu_memory);
  EXPECT_TRUE(contains(fault.message, "DMA-BUF: cannot export")) << fault.message;
  EXPECT_TRUE(contains(fault.message, "peer memory: ibv_reg_mr")) << fault.message;
}

TEST_P(GpuBuffers, FitTheFreeMemoryOrSayThatThereIsNone) {
  const Device device = nic();
  const test::Variable little("STAND_IN_FREE_BYTES", std::to_string(20 * kMiB));
  EXPECT_EQ(RdmaBuffers::create(device, end(), kGiB)->bytes(), 2 * kMiB);
  const test::Variable none("STAND_IN_FREE_BYTES", "1000");
  EXPECT_EQ(fault_of(RdmaBuffers::create(device, end(), kMiB).error()).error, FlowError::unavailable);
}

TEST_P(GpuBuffers, VerifyWhatArrived) {
  const test::Variable reachable("STAND_IN_PEER_MEMORY");
  const Device device = nic();
  auto buffers = RdmaBuffers::create(device, end(), kMiB);
  ASSERT_TRUE(buffers) << buffers.error().message;
  // NOLINTBEGIN(performance-no-int-to-ptr): as a NIC would, by the addresses that the peer is given
  std::memcpy(reinterpret_cast<void*>(buffers->sink()), reinterpret_cast<void*>(buffers->source()), 5000);
  // NOLINTEND(performance-no-int-to-ptr)
  EXPECT_TRUE(buffers->verify_sink(1000, 4000, buffers->seed()));
  EXPECT_EQ(fault_of(buffers->verify_sink(1000, 4001, buffers->seed()).error()).error, FlowError::corrupt);
  EXPECT_FALSE(buffers->verify_sink(kMiB, 1, buffers->seed()));
  ASSERT_TRUE(buffers->clear_sink(1));
  EXPECT_FALSE(buffers->verify_sink(0, 1, buffers->seed()));
}

INSTANTIATE_TEST_SUITE_P(Runtimes, GpuBuffers, testing::Bool(),
                         [](const auto& runtime) { return runtime.param ? "Hip" : "Cuda"; });

}  // namespace
}  // namespace railcheck::engines
