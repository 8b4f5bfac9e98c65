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

// `change` edits the counters of mlx5_3 in sample 0 or 1.
Strings unverified_with(const Host& host, const std::function<void(PortCounters&, int)>& change) {
  const Policy policy;
  const std::vector<Host> hosts{host};
  const std::vector<analysis::Topology> topologies = analysis::survey(hosts, policy);
  int sample = 0;
  const auto read = [&](const Target& /*target*/, const DetailQuery& query) -> Result<Details> {
    Details details;
    for (const PortRef& port : query.ports) {
      details.ports.push_back({port, CounterValues{}, CounterValues{{"packet_seq_err", 9}}});
      if (port.device == "mlx5_3") change(details.ports.back(), sample);
    }
    return details;
  };
  CounterLog log(topologies, {}, read, 1);
  for (; sample < 2; ++sample) log.sample();
  Report report;
  log.conclude(policy, report);
  return report.unverified;
}

TEST(CounterLog, OneRailThatCouldHideErrorsLeavesTheRunUnverified) {
  const Strings unproved{"the counters prove nothing about gpu-1 mlx5_3"};
  Host host = test::roce_host();
  const auto saturate = [](const std::string& name, uint64_t value) {
    return [=](PortCounters& port, int) { port.standard = CounterValues{{name, value}}; };
  };
  const auto reset = [](PortCounters& port, int sample) {
    if (sample == 1) port.hardware = CounterValues{{"packet_seq_err", 0}};
  };
  EXPECT_EQ(unverified_with(host, [](PortCounters& port, int) { port.hardware = unseen("hidden"); }),
            unproved);
  EXPECT_EQ(unverified_with(host, reset), unproved);
  EXPECT_EQ(unverified_with(host, saturate("symbol_error", 0xffff)), unproved);
  EXPECT_EQ(unverified_with(host, saturate("port_xmit_wait", 0xffffffff)), Strings{});
  test::take_down(host, "mlx5_3");
  EXPECT_EQ(unverified_with(host, [](PortCounters&, int) {}), unproved);
}

}  // namespace
}  // namespace railcheck::fabric
