// `check`, `counters` and `diff` over every counter of the catalogue.

#include "analysis/counters/counters.h"
#include "analysis/diff/difference.h"
#include "base/text.h"
#include "unit/analysis/checks/host_checks.h"

namespace railcheck::test {
namespace {

// A healthy host before and after ten seconds in which mlx5_2 sent and received a million packets.
struct TwoSamples {
  explicit TwoSamples(const Host& host = roce_host()) : before(host), after(host) {
    after.details.monotonic_seconds += 10;
    raise(CounterSource::standard, "port_xmit_packets", 1'000'000);
    raise(CounterSource::standard, "port_rcv_packets", 1'000'000);
  }

  void raise(CounterSource source, const std::string& name, uint64_t count) {
    for (Host* host : {&before, &after}) {
      PortCounters& port = counters_of(*host, "mlx5_2");
      CounterValues& values = source == CounterSource::standard   ? *port.standard
                              : source == CounterSource::hardware ? *port.hardware
                                                                  : *host->details.interfaces[2].values;
      // The other rails have the counter too, at zero.
      if (source == CounterSource::hardware) (*counters_of(*host, "mlx5_3").hardware)[name] = 0;
      if (source == CounterSource::ethtool) (*host->details.interfaces[3].values)[name] = 0;
      values[name] = host == &after ? count : 0;
    }
  }

  // What each command warns about, or lists.
  std::string check() const { return warnings(judge(after).all()); }
  std::string counters() const {
    const std::vector<Host> hosts{before};
    const std::vector<analysis::Topology> fleet = analysis::survey(hosts, {});
    const analysis::NicActivity activity =
        analysis::compare_counters(*fleet[0].rails()[2], before.details, after.details);
    return warnings(analysis::judge_counters("gpu-1", {activity}, {}));
  }
  std::string diff() const {
    std::string text;
    for (const Change& change : analysis::compare_snapshots({before}, {after}).changes)
      text += change.what + "\n";
    return text;
  }

  static std::string warnings(const std::vector<Finding>& findings) {
    std::string text;
    for (const Finding& finding : findings) {
      if (finding.status == Status::warn || finding.status == Status::fail)
        text += finding.summary + ": " + finding.observed + "\n";
    }
    return text;
  }

  Host before;
  Host after;
};

TEST(Catalogue, EachCommandNoticesEveryErrorCounter) {
  // `check` sees only totals since boot. A total of lost packets or failed requests means nothing without the
  // traffic of the same time, so it judges the errors of links and the queue pairs that died.
  const std::vector judged_by_total{Signal::link_down,  Signal::link_retrained,    Signal::link_error,
                                    Signal::pcie_error, Signal::retries_exhausted, Signal::unready_exhausted};
  size_t walked = 0;
  for (const CounterInfo& counter : counter_catalogue()) {
    if (!counter.error) continue;
    SCOPED_TRACE(counter.name);
    ++walked;
    const bool standard = counter.source == CounterSource::standard;
    TwoSamples samples(standard ? infiniband_host() : roce_host());
    const uint64_t count = standard ? (uint64_t{1} << counter.saturating_bits) - 1 : 50'000;
    samples.raise(counter.source, counter.name, count);
    samples.raise(CounterSource::standard, "port_rcv_packets", 1000);
    EXPECT_TRUE(contains(samples.counters(), counter.name));
    EXPECT_TRUE(contains(samples.diff(), counter.name));
    // A standard counter at its maximum always warns, because it hides new errors.
    EXPECT_EQ(contains(samples.check(), counter.name), standard || has(judged_by_total, counter.signal));
  }
  EXPECT_GT(walked, 70U);
}

TEST(Catalogue, CountersThatRiseOnHealthyLinksRaiseNothing) {
  TwoSamples samples;
  for (const char* name :
       {"rx_corrected_bits_phy", "rx_err_lane_0_phy", "rx_corrected_bits", "rx_fec_corrected_blocks"})
    samples.raise(CounterSource::ethtool, name, 9'000'000);
  samples.raise(CounterSource::hardware, "req_cqe_flush_error", 5000);
  EXPECT_EQ(samples.diff(), "");
  samples.raise(CounterSource::ethtool, "tx_pci_signal_integrity", 3);
  samples.raise(CounterSource::hardware, "retrans_pkts", 2000);
  EXPECT_EQ(samples.check(), "");
  EXPECT_EQ(samples.counters(), "");
}

TEST(Catalogue, CorrectedBitsWarnAboveTheUsualLimit) {
  TwoSamples samples;
  samples.raise(CounterSource::ethtool, "rx_corrected_bits_phy", 80'000'000);
  EXPECT_EQ(samples.counters(), "mlx5_2 has a poor signal on its cable: 2.0e-05\n");
}

TEST(Catalogue, PcieRecoveriesThatAllRailsShareDoNotWarn) {
  Host host = roce_host();
  for (InterfaceCounters& counters : host.details.interfaces)
    (*counters.values)["tx_pci_signal_integrity"] = 50'000;
  EXPECT_EQ(judge(host).status("counters.lifetime-pcie"), "info");
}

TEST(Catalogue, AnEventThatTwoCountersSawCountsOnce) {
  TwoSamples samples;  // 20 drops are harmless here
  samples.raise(CounterSource::ethtool, "rx_prio3_discards", 15);
  samples.raise(CounterSource::ethtool, "rx_discards_phy", 15);
  EXPECT_EQ(samples.counters(), "");
  samples.raise(CounterSource::ethtool, "rx_prio0_discards", 15);
  samples.raise(CounterSource::hardware, "tx_pkts", 1'000'000);
  samples.raise(CounterSource::hardware, "rx_pkts", 1'000'000);
  EXPECT_TRUE(contains(samples.counters(), "drops packets"));
}

}  // namespace
}  // namespace railcheck::test
