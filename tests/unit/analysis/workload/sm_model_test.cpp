#include "analysis/workload/sm_model.h"

#include <gtest/gtest.h>

namespace railcheck::analysis {
namespace {

SmInputs blackwell(int nodes, double rdma_gbs) {
  return {.nodes = nodes, .rdma_gbs = rdma_gbs, .nvlink_gbs = 860.625, .sms = 148};
}

void expect_sms(SmInputs inputs, SmBound bound, double raw_a, int sms_a, double raw_b, int sms_b) {
  SCOPED_TRACE(fmt::format("{} nodes at {} GB/s", inputs.nodes, inputs.rdma_gbs));
  const SmChoice b = choose_sms(inputs).value();
  inputs.revision = SmRevision::a;
  const SmChoice a = choose_sms(inputs).value();
  EXPECT_EQ(a.bound, bound);
  EXPECT_NEAR(a.raw_sms, raw_a, 0.001);
  EXPECT_EQ(a.num_sms, sms_a);
  EXPECT_NEAR(b.raw_sms, raw_b, 0.001);
  EXPECT_EQ(b.num_sms, sms_b);
}

TEST(SmModel, FollowsTheRdmaBandwidthUntilNvlinkIsTheBound) {
  expect_sms(blackwell(2, 12.5), SmBound::rdma, 2.137, 4, 2.425, 4);
  expect_sms(blackwell(2, 25), SmBound::rdma, 4.275, 6, 4.851, 8);
  expect_sms(blackwell(2, 50), SmBound::rdma, 8.550, 12, 9.702, 16);
  expect_sms(blackwell(2, 100), SmBound::rdma, 17.099, 22, 19.403, 28);
  expect_sms(blackwell(2, 200), SmBound::nvlink, 25.692, 34, 29.154, 40);
  SmInputs hopper = blackwell(2, 100);
  hopper.nvlink_gbs = 430.3;
  expect_sms(hopper, SmBound::nvlink, 12.846, 18, 14.576, 20);
}

TEST(SmModel, NeedsFewerSmsOnMoreNodes) {
  expect_sms(blackwell(1, 0), SmBound::nvlink, 19.671, 26, 23.253, 32);
  expect_sms(blackwell(4, 50), SmBound::rdma, 3.383, 6, 4.498, 8);
  expect_sms(blackwell(8, 50), SmBound::rdma, 2.016, 4, 3.120, 8);
}

TEST(SmModel, HonoursItsModes) {
  SmInputs direct = blackwell(2, 50);
  direct.hybrid = false;
  expect_sms(direct, SmBound::nvlink, 25.703, 34, 28.558, 40);
  SmInputs serial = blackwell(2, 50);
  serial.overlap = false;
  expect_sms(serial, SmBound::rdma, 8.550, 64, 9.702, 64);
  EXPECT_EQ(choose_sms(direct)->num_qps, 9);
  EXPECT_EQ(choose_sms(blackwell(2, 50))->num_qps, 257);
}

TEST(SmModel, GivesALoneGpuAllItsSms) {
  SmInputs lone = blackwell(1, 0);
  lone.gpus = 1;
  expect_sms(lone, SmBound::none, 148, 148, 148, 148);
  lone.sms = 131;
  expect_sms(lone, SmBound::none, 131, 131, 131, 130);
}

TEST(SmModel, SurvivesExpertCountsWhoseBinomialsOverflow) {
  SmInputs wide = blackwell(2, 100);
  wide.experts = 1 << 20;
  wide.topk = 512;
  EXPECT_EQ(choose_sms(wide)->num_sms, 32) << "every token reaches every rank";
}

TEST(SmModel, RejectsWhatDeepEpRejects) {
  EXPECT_EQ(choose_sms(blackwell(3, 50)).error().message,
            "256 experts cannot be divided evenly among 24 ranks (3 x 8 GPUs)");
  EXPECT_FALSE(choose_sms(blackwell(2, 0)));
  SmInputs greedy = blackwell(2, 50);
  greedy.topk = 257;
  EXPECT_FALSE(choose_sms(greedy));
}

}  // namespace
}  // namespace railcheck::analysis
