#include <linux/dcbnl.h>
#include <linux/netlink.h>

#include "base/codec.h"
#include "target/collect/ethtool.h"
#include "target/collect/rtnetlink.h"
#include "unit/target/collect/tree.h"

namespace railcheck::collect {
namespace {

constexpr const char* kRouteHeading = "Iface\tDestination\tGateway \tFlags\tRefCnt\tUse\tMetric\tMask\tMTU\n";

std::string trie_with(const Strings& addresses) {
  std::string trie = "Main:\n  +-- 0.0.0.0/0 3 0 5\n     |-- 10.0.0.0\n        /24 link UNICAST\n";
  for (const std::string& address : addresses)
    trie += fmt::format("     |-- {}\n        /32 host LOCAL\n", address);
  return trie;
}

std::string dcb_reply(const std::string& ieee) {
  return bytes_of(dcbmsg{.cmd = DCB_CMD_IEEE_GET}) + attribute(DCB_ATTR_IFNAME, "rail0") +
         attribute(DCB_ATTR_IEEE | NLA_F_NESTED, ieee);
}

std::string lossless_reply() {
  const std::string table = attribute(DCB_ATTR_IEEE_APP, bytes_of(dcb_app{5, 6, 48})) +
                            attribute(DCB_ATTR_IEEE_APP, bytes_of(dcb_app{3, 3, 4791})) +
                            attribute(DCB_ATTR_IEEE_APP, bytes_of(dcb_app{5, 3, 26}));
  return dcb_reply(attribute(DCB_ATTR_IEEE_ETS, bytes_of(ieee_ets{.prio_tc = {1, 0, 2, 3, 4, 5, 6, 7}})) +
                   attribute(DCB_ATTR_IEEE_PFC, bytes_of(ieee_pfc{.pfc_cap = 8, .pfc_en = 0x08})) +
                   attribute(DCB_ATTR_IEEE_APP_TABLE, table));
}

TEST(Dcb, ReadsPfcClassesAndOnlyDscpEntries) {
  EXPECT_EQ(to_json(parse_dcb(lossless_reply()).or_empty()),
            R"({"pfc_mask":8,"priority_to_class":[1,0,2,3,4,5,6,7],)"
            R"("dscp_map":[{"dscp":26,"priority":3},{"dscp":48,"priority":6}]})");
}

TEST(Dcb, LossyIsKnownAndSilenceIsNot) {
  const Fact<Dcb> lossy = parse_dcb(dcb_reply(attribute(DCB_ATTR_IEEE_PFC, bytes_of(ieee_pfc{}))));
  ASSERT_TRUE(lossy.known());
  EXPECT_EQ(lossy->pfc_mask, 0U);
  EXPECT_TRUE(lossy->dscp_map.empty());
  EXPECT_EQ(state_of(parse_dcb(dcb_reply(""))), "unseen");
}

TEST(Dcb, AMovedPortsEmptyMapDoesNotShowWhatItTrusts) {
  EXPECT_EQ(state_of(after_namespace_move(Dcb{.pfc_mask = 8})), "unseen");
  EXPECT_EQ(state_of(after_namespace_move(Dcb{})), "known");
  EXPECT_EQ(state_of(after_namespace_move(parse_dcb(lossless_reply()))), "known");
}

TEST(Dcb, ACutReplyIsNeverKnown) {
  const std::string whole = lossless_reply();
  for (size_t size = 0; size < whole.size(); ++size) {
    EXPECT_FALSE(parse_dcb(whole.substr(0, size)).known()) << size;
  }
}

TEST(Ethtool, TellsQueueStatisticsFromThePorts) {
  for (const char* name :
       {"rx12_packets", "ch0_events", "tx_queue_3_bytes", "[7]: rx_ucast_packets", "rx-0.bytes"}) {
    EXPECT_TRUE(is_queue_statistic(name)) << name;
  }
  for (const char* name : {"rx_prio3_pause", "rx_64_bytes_phy", "rx_crc_errors_phy", "rx_pfc_ena_frames_pri3",
                           "rx_priority_3_xoff.nic", "frames_rx_pri_3", "link_down_events_phy"}) {
    EXPECT_FALSE(is_queue_statistic(name)) << name;
  }
}

TEST(Netlink, AgreesWithTheFilesOnLoopback) {
  const Host host = read_host("/", {.own = true}).value();
  const Interface* loopback = host.interface("lo");
  ASSERT_NE(loopback, nullptr);
  EXPECT_TRUE(loopback->hardware_type.is(772));
  if (!loopback->up.is(true)) GTEST_SKIP() << "loopback is down";
  EXPECT_TRUE(has(loopback->addresses.or_empty(), "127.0.0.1/8"));
  const Details details = read_details(
      "/", {.routes = {{"127.0.0.1", "127.0.0.2"}, {"::1", "127.0.0.2"}, {"", "127.0.0.2", "no-such-link"}}});
  EXPECT_EQ(details.routes.at(0).route.or_empty().interface, "lo");
  EXPECT_EQ(state_of(details.routes.at(1).route), "failed");
  EXPECT_EQ(state_of(details.routes.at(2).route), "failed");
}

TEST(NetworkTree, ReadsABondWithAMemberDown) {
  const Tree tree;
  tree.add("sys/class/net", {{"bonding_masters", "bond0\n"},
                             {"bond0/bonding/slaves", "p0 p1\n"},
                             {"bond0/bonding/mode", "802.3ad 4\n"},
                             {"bond0/speed", "400000\n"},
                             {"bond0/flags", "0x1403\n"},
                             {"bond0/operstate", "up\n"},
                             {"p0/bonding_slave/mii_status", "up\n"},
                             {"p1/bonding_slave/mii_status", "down\n"},
                             {"p1/operstate", "down\n"},
                             {"p1/speed", "-1\n"}});
  const Host host = tree.host();
  ASSERT_EQ(host.network.interfaces.or_empty().size(), 3U);
  const Interface& bond = *host.interface("bond0");
  EXPECT_EQ(bond.kind, "bond");
  EXPECT_TRUE(bond.running.is(true));
  EXPECT_TRUE(bond.speed_mbps.is(400000));
  EXPECT_TRUE(bond.bond->mode.is("802.3ad"));
  EXPECT_TRUE(bond.bond->members.at(0).up.is(true));
  EXPECT_TRUE(bond.bond->members.at(1).up.is(false));
  EXPECT_EQ(host.interface("p1")->master, "bond0");
  EXPECT_EQ(state_of(host.interface("p1")->speed_mbps), "absent");
  EXPECT_EQ(state_of(bond.addresses), "unseen");
}

TEST(NetworkTree, ReadsOfedsQosFilesAndSysctls) {
  const Host host = Tree({{"sys/class/net/rail0/qos/trust", "pcp\n"},
                          {"sys/class/net/rail0/ecn/roce_np/enable/3", "1\n"},
                          {"sys/class/net/rail0/ecn/roce_rp/enable/3", "0\n"},
                          {"proc/sys/net/ipv4/conf/all/rp_filter", "2\n"},
                          {"proc/sys/net/ipv4/conf/default/rp_filter", "1\n"},
                          {"proc/sys/kernel/hostname", "GPU-1\n"},
                          {"etc/hosts", "127.0.1.1 gpu-1.example gpu-1\n10.0.0.9 gpu-10 # gpu-1\n"}})
                        .host();
  const Interface& rail = *host.interface("rail0");
  EXPECT_TRUE(rail.trusts_dscp.is(false));
  EXPECT_EQ(state_of(rail.dcb), "unseen");
  EXPECT_EQ(to_json(rail.ecn.or_empty()), R"({"notification_mask":8,"reaction_mask":0})");
  EXPECT_EQ(to_json(host.network.ipv4_conf.or_empty()), R"({"all":{"rp_filter":2}})");
  EXPECT_EQ(host.network.hostname_addresses.or_empty(), Strings{"127.0.1.1"});
}

TEST(NetworkTree, GivesAddressesToInterfacesByTheirRoutes) {
  const Host host = Tree({{"sys/class/net/eth0/mtu", "1500"},
                          {"sys/class/net/lo/mtu", "65536"},
                          {"proc/net/route", std::string(kRouteHeading) +
                                                 "eth0\t00000000\t0100000A\t0003\t0\t0\t100\t00000000\t0\n" +
                                                 "eth0\t0000000A\t00000000\t0001\t0\t0\t0\t00FFFFFF\t0\n"},
                          {"proc/net/fib_trie", trie_with({"10.0.0.5", "127.0.0.1", "10.0.0.5"})},
                          {"proc/net/if_inet6", "fd000000000000000000000000000005 02 40 00 80     eth0\n"}})
                        .host();
  EXPECT_EQ(host.network.interfaces.or_empty().at(0).name, "lo");
  EXPECT_EQ(host.interface("eth0")->addresses.or_empty(), (Strings{"10.0.0.5/24", "fd00::5/64"}));
  EXPECT_EQ(host.interface("lo")->addresses.or_empty(), Strings{"127.0.0.1/8"});
  const Route& route = host.network.routes.or_empty().at(0);
  EXPECT_EQ(route.destination, "0.0.0.0/0");
  EXPECT_EQ(route.gateway, "10.0.0.1");
  EXPECT_EQ(route.metric, 100U);
  EXPECT_EQ(state_of(host.network.rules), "unseen");
}

TEST(NetworkTree, InOneSubnetOnlyAGidTellsWhoseAddressItIs) {
  const std::string subnet = "\t0000000A\t00000000\t0001\t0\t0\t0\t00FFFFFF\t0\n";
  const Host host = Tree({{"sys/class/net/rail0/mtu", "9000"},
                          {"sys/class/net/rail1/mtu", "9000"},
                          {"proc/net/route", fmt::format("{}rail0{}rail1{}", kRouteHeading, subnet, subnet)},
                          {"proc/net/fib_trie", trie_with({"10.0.0.5", "10.0.0.6"})},
                          {"sys/class/infiniband/mlx5_1/ports/1/gids/3", "::ffff:10.0.0.5"},
                          {"sys/class/infiniband/mlx5_1/ports/1/gid_attrs/ndevs/3", "rail1"}})
                        .host();
  EXPECT_EQ(host.interface("rail1")->addresses.or_empty(), Strings{"10.0.0.5/24"});
  EXPECT_EQ(state_of(host.interface("rail0")->addresses), "unseen");
}

}  // namespace
}  // namespace railcheck::collect
