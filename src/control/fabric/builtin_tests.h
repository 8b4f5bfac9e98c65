#pragma once

// The tests that need no other program.

#include "control/fabric/probe.h"

namespace railcheck::fabric {

PairwiseTest rdma_test();
PairwiseTest tcp_test();
void run_incast_test(const TestContext& context, Report& report);
void run_gpu_test(const TestContext& context, Report& report);
void run_nccl_test(const TestContext& context, Report& report);

}  // namespace railcheck::fabric
