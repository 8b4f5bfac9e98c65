#include <gtest/gtest.h>

#include "base/text.h"
#include "stand_in.h"
#include "target/engines/fault.h"
#include "target/engines/gpu_copy_engine.h"
#include "target/engines/nccl_engine.h"

namespace railcheck::engines {
namespace {

using test::stand_in_gpu;

TEST(GpuCopies, GoEachWayWithCudaAndHip) {
  for (const bool amd : {false, true}) {
    GpuCopyEngine engine;
    const GpuRef first = stand_in_gpu(0, amd);
    for (GpuCopy copy :
         {GpuCopy{.to = first}, GpuCopy{.from = first}, GpuCopy{first, stand_in_gpu(1, amd)}}) {
      copy.bytes = 100'001;
      const Result<GpuCopyResult> result = engine.run(copy);
      ASSERT_TRUE(result) << result.error().message;
      EXPECT_EQ(result->figures.bytes, copy.bytes);
      EXPECT_GT(result->figures.gbps, 0);
      EXPECT_GT(result->figures.usec, 0);
    }
  }
}

TEST(GpuCopies, AreVerified) {
  const test::Variable corrupt("STAND_IN_CORRUPT");
  for (const GpuCopy& copy :
       {GpuCopy{.from = stand_in_gpu(0), .bytes = kMiB}, GpuCopy{.to = stand_in_gpu(0), .bytes = kMiB}}) {
    const Result<GpuCopyResult> result = GpuCopyEngine().run(copy);
    ASSERT_FALSE(result);
    EXPECT_EQ(fault_of(result.error()).error, FlowError::corrupt);
  }
}

TEST(GpuCopies, ShrinkToTheFreeMemory) {
  const test::Variable little("STAND_IN_FREE_BYTES", std::to_string(kMiB));
  EXPECT_EQ(GpuCopyEngine().run({.to = stand_in_gpu(0), .bytes = 4 * kMiB})->figures.bytes, 256 * kKiB);
}

TEST(GpuCopies, OfAHiddenGpuAreNoFault) {
  const FlowFault fault = fault_of(GpuCopyEngine().run({.to = stand_in_gpu(7), .bytes = kMiB}).error());
  EXPECT_EQ(fault.error, FlowError::unavailable);
  EXPECT_TRUE(contains(fault.message, "CUDA_VISIBLE_DEVICES"));
}

TEST(GpuCopies, TellATakenGpuAndTheLimitOfPeersFromAFault) {
  const auto error_with = [](const char* variable, const char* status) {
    const test::Variable refusal(variable, status);
    return fault_of(GpuCopyEngine().run({stand_in_gpu(0), stand_in_gpu(1), {}, kKiB}).error()).error;
  };
  EXPECT_EQ(error_with("STAND_IN_NO_CONTEXT", "46"), FlowError::unavailable);
  EXPECT_EQ(error_with("STAND_IN_NO_CONTEXT", "101"), FlowError::unavailable);
  EXPECT_EQ(error_with("STAND_IN_NO_CONTEXT", "214"), FlowError::setup);  // an uncorrectable ECC error
  EXPECT_EQ(error_with("STAND_IN_NO_PEER", "711"), FlowError::unavailable);
  EXPECT_EQ(error_with("STAND_IN_NO_PEER", "999"), FlowError::setup);
}

TEST(Nccl, ThatIsMissingIsNoFault) {
  NcclEngine engine;
  const FlowFault fault = fault_of(engine.open({.library = "/nowhere/libnccl.so.2"}).error());
  EXPECT_EQ(fault.error, FlowError::unavailable);
  EXPECT_TRUE(contains(fault.message, "/nowhere/libnccl.so.2"));
  EXPECT_FALSE(engine.run(Collective::all_reduce, kMiB, 1));
}

Result<> join_alone(NcclEngine& engine, bool amd = false) {
  TRY(engine.open({.library = "libcuda.so.1", .gpu = stand_in_gpu(0, amd)}));
  return engine.join(TRY(engine.make_id()), 0, 1);
}

TEST(Nccl, ChecksTheElementsOfEachCollective) {
  for (const bool amd : {false, true}) {
    NcclEngine engine;
    ASSERT_TRUE(join_alone(engine, amd));
    for (const auto collective : {Collective::all_reduce, Collective::all_gather, Collective::all_to_all}) {
      EXPECT_EQ(engine.run(collective, kKiB, 2).value().wrong, 0U);
      const test::Variable corrupt("STAND_IN_CORRUPT");
      EXPECT_EQ(engine.run(collective, kKiB, 2).value().wrong, 1U);
    }
    EXPECT_TRUE(engine.leave());
  }
}

TEST(Nccl, BlamesTheWarningOfTheStepThatFailedAndAFullGpuIsNoFault) {
  NcclEngine engine;
  ASSERT_TRUE(join_alone(engine));
  const auto fault_with = [&](const char* warning) {
    const test::Variable failure("STAND_IN_NCCL_FAILS", warning);
    return fault_of(engine.run(Collective::all_reduce, kKiB, 1).error());
  };
  const FlowFault broken = fault_with("Cuda failure 'unspecified launch failure'");
  EXPECT_EQ(broken.error, FlowError::setup);
  EXPECT_EQ(broken.message, "ncclAllReduce failed: Cuda failure 'unspecified launch failure'");
  EXPECT_EQ(fault_with("Cuda failure 2 'out of memory'").error, FlowError::unavailable);
}

TEST(Nccl, WritesNoDumpThatTheWorkloadAskedFor) {
  const test::Variable dump("NCCL_TOPO_DUMP_FILE", "/data/topology.xml");
  NcclEngine engine;
  ASSERT_TRUE(join_alone(engine));
  EXPECT_STREQ(getenv("NCCL_TOPO_DUMP_FILE"), "/dev/null");  // NOLINT(concurrency-mt-unsafe): one thread
}

TEST(Hip, ComesOnlyFromTheLibraryThatIsNamed) {
  EXPECT_TRUE(Gpu::open(stand_in_gpu(0, true), "libcuda.so.1"));
  EXPECT_TRUE(contains(Gpu::open(stand_in_gpu(0, true), "libc.so.6").error().message, "has no hipInit"));
}

}  // namespace
}  // namespace railcheck::engines
