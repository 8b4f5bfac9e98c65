#pragma once

// The tests that drive other people's programs.

#include "control/fabric/probe.h"
#include "model/finding_id.h"

namespace railcheck::fabric {

PairwiseTest perftest_test();
Result<> prepare_perftest(const TestContext& context, Report& report);

inline constexpr FindingId kTestUdp{
    "test.udp", "UDP arrives", "RoCE v2 is UDP: a filter or a lossy link that TCP rides out can stop it."};

PairwiseTest iperf3_test();
Result<> prepare_iperf3(const TestContext& context, Report& report);

PairwiseTest nixlbench_test();
Result<> prepare_nixlbench(const TestContext& context, Report& report);

void run_nccl_tests(const TestContext& context, Report& report);

}  // namespace railcheck::fabric
