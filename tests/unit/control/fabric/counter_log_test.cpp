#include "control/fabric/counter_log.h"

#include <gtest/gtest.h>

#include "support/hosts.h"

namespace railcheck::fabric {
namespace {

// Of four samples, the one with this number fails.
Strings unverified_after_losing_sample(int lost) {
  const Policy policy;
  const std::vector<Host> hosts{test::roce_host()};
  const std::vector<analysis::Topology> topologies = analysis::survey(hosts, policy);
  int samples = 0;
  const auto read = [&](const Target& /*target*/, const DetailQuery& query) -> Result<Details> {
    if (++samples == lost) return fail("timed out");
    Details details;
    for (const PortRef& port : query.ports) {
      details.ports.push_back({port, CounterValues{}, CounterValues{{"packet_seq_err", 0}}});
    }
    return details;
  };
  CounterLog log(topologies, {}, read, 1);
  while (samples < 4) log.sample();
  Report report;
  log.conclude(policy, report);
  return report.unverified;
}

TEST(CounterLog, OnlyTheFirstSampleAndTheLastCannotBeMadeUpFor) {
  const Strings gap{"the counters of gpu-1 were not read from start to end: timed out"};
  EXPECT_EQ(unverified_after_losing_sample(1), gap);
  EXPECT_EQ(unverified_after_losing_sample(2), Strings{});
  EXPECT_EQ(unverified_after_losing_sample(4), gap);
}

}  // namespace
}  // namespace railcheck::fabric
