#include "unit/analysis/checks/host_checks.h"

namespace railcheck::test {
namespace {

Host with_two_rails_in_one_subnet() {
  Host host = roce_host();
  set_address(host, "rail1", "10.100.1.1/16");
  return host;
}

void add_source_routing(Host& host, const std::string& interface, const std::string& address,
                        uint32_t table) {
  host.network.rules->insert(host.network.rules->begin() + 1, {table, false, address + "/32", "", "", table});
  host.network.routes->push_back({"10.100.0.0/16", "", interface, address, table});
  look_up_routes(host);
}

TEST(Routing, TwoRailsInOneSubnetAreFoundAndMended) {
  const Verdicts verdicts = judge(with_two_rails_in_one_subnet());
  EXPECT_EQ(verdicts.alarms(),
            (Strings{"fail route.egress mlx5_1", "warn route.arp mlx5_0", "warn route.arp mlx5_1"}));
  const Finding finding = verdicts.one("route.egress", Status::fail);
  EXPECT_EQ(finding.reproduce_shows, "dev rail0");
  EXPECT_TRUE(mends_with(finding, "ip route replace 10.100.0.0/16 dev rail0 src 10.100.0.1 table 101"));
  EXPECT_TRUE(mends_with(finding, "|| ip rule add from 10.100.1.1 table 102 priority 10011"));
}

TEST(Routing, AnySchemeThatWorksPasses) {
  Host host = with_two_rails_in_one_subnet();
  add_source_routing(host, "rail1", "10.100.1.1", 7);
  EXPECT_EQ(judge(host).status("route.egress"), "pass");
  (*host.network.ipv4_conf)["all"] = {{"arp_filter", 1}, {"arp_ignore", 0}, {"rp_filter", 1}};
  EXPECT_EQ(judge(host).alarms(), Strings{});
}

TEST(Routing, TheRemedyKeepsClearOfTablesInUseAndCarriesTheGateway) {
  Host host = with_two_rails_in_one_subnet();
  host.network.routes->push_back({"192.0.2.0/24", "", "eth0", "", 101});
  host.network.routes->push_back({"10.200.0.0/16", "10.100.255.254", "rail0", "", kMainRouteTable});
  const Finding finding = judge(host).one("route.egress", Status::fail);
  EXPECT_FALSE(mends_with(finding, "table 101"));
  EXPECT_TRUE(mends_with(finding, "10.200.0.0/16 via 10.100.255.254 dev rail1 table 103"));
}

TEST(Routing, ArpGoesByTheGreaterOfAllAndTheInterface) {
  Host host = with_two_rails_in_one_subnet();
  (*host.network.ipv4_conf)["rail0"]["arp_ignore"] = 1;
  EXPECT_EQ(judge(host).one("route.arp", Status::warn).subject, "mlx5_1");
  (*host.network.ipv4_conf)["all"]["arp_ignore"] = 2;
  EXPECT_EQ(judge(host).alarms(), Strings{"warn route.egress mlx5_1"}) << "queue pairs now get through";
  (*host.network.ipv4_conf)["all"]["rp_filter"] = 1;
  EXPECT_TRUE(mends_with(judge(host).one("route.arp", Status::warn), "rail1.rp_filter=2"));
  (*host.network.ipv4_conf)["rail1"]["rp_filter"] = 2;
  EXPECT_EQ(judge(host).status("route.arp"), "pass");
}

TEST(Routing, WithoutTheKernelsAnswerItIsUnknown) {
  Host host = with_two_rails_in_one_subnet();
  for (RouteLookup& lookup : host.details.routes) lookup.route = unseen("a tree has no netlink");
  EXPECT_EQ(judge(host).status("route.egress"), "unknown");
}

TEST(Routing, APeerInAnotherSubnetNeedsAGateway) {
  Host host = roce_host();
  const std::vector<RouteQuery> queries{{"10.100.0.1", "10.200.0.2", "rail0"},
                                        {"10.100.0.1", "10.200.0.2", ""}};
  look_up_routes(host, queries);
  EXPECT_EQ(judge(host).alarms(), Strings{"warn route.egress mlx5_0"});
  host.network.routes->push_back({"10.200.0.0/16", "10.100.255.254", "rail0", "", kMainRouteTable});
  look_up_routes(host, queries);
  EXPECT_EQ(judge(host).alarms(), Strings{});
}

TEST(Routing, UnroutedRailsMatterOnlyToAWorkloadThatCrossesThem) {
  Host host = roce_host();
  const std::vector<RouteQuery> queries{{"10.100.0.1", "10.101.0.2", "rail0"}};
  const Policy deepep{.stacks = {Stack::deepep}};
  look_up_routes(host, queries);
  EXPECT_EQ(judge(host).status("route.cross-rail"), "skip");
  EXPECT_EQ(judge(host, deepep).status("route.cross-rail"), "warn");
  Host by_flag = host;
  by_flag.workload.hints = {"deepep", "deepep-normal"};
  EXPECT_EQ(judge(by_flag, deepep).status("route.cross-rail"), "skip");
  set_variable(host, "VLLM_ALL2ALL_BACKEND", "deepep_high_throughput");
  EXPECT_EQ(judge(host, deepep).status("route.cross-rail"), "skip");
  host.network.routes->push_back({"10.96.0.0/12", "10.100.255.254", "rail0", "", kMainRouteTable});
  look_up_routes(host, queries);
  EXPECT_EQ(judge(host, deepep).status("route.cross-rail"), "pass");
}

}  // namespace
}  // namespace railcheck::test
