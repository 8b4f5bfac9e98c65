#include "unit/analysis/checks/host_checks.h"

namespace railcheck::test {
namespace {

Host with_port_counter(const std::string& name, uint64_t count, Host host = infiniband_host()) {
  (*counters_of(host, "mlx5_2").standard)[name] = count;
  return host;
}

TEST(LifetimeCounters, ManyLinkErrorsWarnAndAFewDoNot) {
  EXPECT_EQ(judge(with_port_counter("symbol_error", 12)).status("counters.lifetime-errors"), "info");
  EXPECT_EQ(judge(with_port_counter("symbol_error", 9000)).alarms(),
            Strings{"warn counters.lifetime-errors mlx5_2"});
}

TEST(LifetimeCounters, DropsThatAllRailsShareWereTheSwitchs) {
  Host host = with_port_counter("link_downed", 40);
  EXPECT_EQ(judge(host).alarms(), Strings{"warn counters.lifetime-errors mlx5_2"});
  for_all_eight([&](int i) { (*counters_of(host, rail_device(i)).standard)["link_downed"] = 40; });
  EXPECT_EQ(judge(host).alarms(), Strings{});
}

TEST(LifetimeCounters, EthernetIsJudgedByItsOwnCounters) {
  Host host = with_port_counter("symbol_error", 65535, roce_host());
  EXPECT_EQ(judge(host).alarms(), Strings{});
  (*host.details.interfaces[2].values)["rx_crc_errors_phy"] = 50000;
  EXPECT_EQ(judge(host).one("counters.lifetime-errors", Status::warn).reproduce,
            "(ethtool -S rail2) | grep 'rx_crc_errors_phy: [1-9]'");
  host.details.interfaces.clear();
  EXPECT_EQ(judge(host).status("counters.lifetime-errors"), "unknown") << "InfiniBand's zeros prove nothing";
}

TEST(LifetimeCounters, ASaturatedOneWarnsOnce) {
  EXPECT_EQ(judge(with_port_counter("link_downed", 255)).alarms(), Strings{"warn counters.saturated mlx5_2"});
  EXPECT_EQ(judge(with_port_counter("symbol_error", 255)).status("counters.saturated"), "pass");
  EXPECT_EQ(judge(with_port_counter("port_xmit_wait", 4294967295)).alarms(), Strings{});
}

TEST(LifetimeCounters, OverrunsThatEveryRailHasAtTheCeilingAreInformation) {
  const std::string name = "excessive_buffer_overrun_errors";
  Host host = with_port_counter(name, 15);
  EXPECT_EQ(judge(host).status("counters.saturated"), "warn");
  for_all_eight([&](int i) { (*counters_of(host, rail_device(i)).standard)[name] = 15; });
  EXPECT_EQ(judge(host).status("counters.saturated"), "info");
}

TEST(LifetimeCounters, ExhaustedRetriesWarnWhereOneRailStandsOut) {
  Host host = roce_host();
  for_all_eight(
      [&](int i) { (*counters_of(host, rail_device(i)).hardware)["req_transport_retries_exceeded"] = 64; });
  EXPECT_EQ(judge(host).status("counters.lifetime-retries"), "info");
  (*counters_of(host, "mlx5_5").hardware)["req_transport_retries_exceeded"] = 1500;
  EXPECT_EQ(judge(host).alarms(), Strings{"warn counters.lifetime-retries mlx5_5"});
  EXPECT_EQ(judge(macvlan_pod(host, 1, {5})).status("counters.lifetime-retries"), "info")
      << "none to compare with";
}

TEST(LifetimeCounters, CongestionIsInformation) {
  Host host = roce_host();
  EXPECT_EQ(judge(host).status("counters.lifetime-congestion"), "none");
  (*counters_of(host, "mlx5_5").hardware)["np_cnp_sent"] = 900000000;
  EXPECT_EQ(judge(host).status("counters.lifetime-congestion"), "info");
  EXPECT_EQ(judge(host).alarms(), Strings{});
}

}  // namespace
}  // namespace railcheck::test
