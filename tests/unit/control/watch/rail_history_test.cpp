#include "control/watch/rail_history.h"

#include <gtest/gtest.h>

#include "base/text.h"
#include "hardware/kernel_messages.h"
#include "support/hosts.h"

namespace railcheck::watch {
namespace {

class History : public testing::Test {
 protected:
  // The findings of a look after this many seconds: "warn port.flaps mlx5_3".
  std::string look(double seconds = 30) {
    const std::vector<Host> hosts{host};
    return join(transformed(history.update(analysis::survey(hosts, {})[0], now += seconds),
                            [](const Finding& each) {
                              return fmt::format("{} {} {}", name_of(each.status), each.check, each.subject);
                            }),
                ", ");
  }

  void drop(const std::string& interface = "rail3") {
    auto& changes = test::interface_of(host, interface).carrier_changes;
    changes = changes.value_or(0) + 2;
  }

  void unbind(const std::string& device) {
    std::erase_if(*host.rdma, [&](const RdmaDevice& each) { return each.name == device; });
  }

  Host host = test::roce_host();
  RailHistory history{600};
  double now = 1e6;
};

constexpr std::string_view kFlaps = "warn port.flaps mlx5_3";

TEST_F(History, OldDropsAndOneNewOneAreNoFlap) {
  test::interface_of(host, "rail3").carrier_changes = 101;
  EXPECT_EQ(look(), "");
  drop();
  EXPECT_EQ(look(), "");
  drop();
  EXPECT_EQ(look(), kFlaps);
  EXPECT_EQ(look(590), kFlaps);
  EXPECT_EQ(look(), "");
}

TEST_F(History, DropsThatOneLookFindsHappenedSinceTheLookBefore) {
  drop();
  look();
  for (int i = 0; i < 3; ++i) drop();
  const std::vector<Host> hosts{host};
  EXPECT_TRUE(history.update(analysis::survey(hosts, {})[0], now + 30)
                  .at(0)
                  .consequence.starts_with("It went down 3 times in the last 30 s"));
}

TEST_F(History, OneDropThatTwoCountersShowAtDifferentTimesIsOne) {
  CounterValues& counters = *test::counters_of(host, "mlx5_3").standard;
  counters["link_downed"] = 0;
  drop();
  look();
  counters["link_downed"] = 1;
  look();
  drop();
  EXPECT_EQ(look(), "");
  std::vector<render::RailSeries> series{{.device = "mlx5_3"}};
  history.complete(series, "gpu-1");
  EXPECT_EQ(series[0].link_drops, 1);
}

TEST_F(History, ASlowFlapDoesNotClearBetweenItsDrops) {
  drop();
  look();
  for (int drops = 1; drops < 20; ++drops) {
    drop();
    EXPECT_EQ(look(1), drops < 3 ? "" : kFlaps);
    EXPECT_EQ(look(1200), drops < 3 ? "" : kFlaps);
  }
  EXPECT_EQ(look(5 * 1200), "");
}

TEST_F(History, TheKernelsLogGivesTheDropsFromBeforeTheFirstLook) {
  host.kernel_log = KernelLog{.end_seconds = 9000,
                              .events = {{.kind = std::string(kLinkDownMessage),
                                          .pci = test::pci_of(host, "mlx5_3").address,
                                          .count = 2,
                                          .seconds = {8900, 8950}}}};
  EXPECT_EQ(look(), kFlaps);
  host.kernel_log->events[0].seconds = {100, 8950};
  EXPECT_EQ(look(), "");
}

TEST_F(History, ARebootIsNoFlap) {
  drop();
  look();
  host.system.boot_id = "another";
  drop();
  drop();
  EXPECT_EQ(look(), "");
}

TEST_F(History, EachMemberOfABondMayDropOnce) {
  host = test::bonded_host();
  for (int round = 0; round < 2; ++round) {
    drop("rail3a");
    drop("rail3b");
    EXPECT_EQ(look(), "");
  }
  drop("rail3b");
  EXPECT_EQ(look(), "warn port.flaps mlx5_bond_3");
}

TEST_F(History, AnMtuThatFallsWarnsIfRdmaPacketsShrink) {
  look();
  for (const auto& [mtu, expected] :
       {std::pair(4200, ""), {1500, "warn watch.mtu mlx5_3"}, {9216, ""}, {9000, ""}}) {
    test::interface_of(host, "rail3").mtu = mtu;
    EXPECT_EQ(look(), expected) << mtu;
  }
}

TEST_F(History, ARailThatVanishesFailsUntilItReturns) {
  look();
  test::remove_device(host, "mlx5_3");
  EXPECT_EQ(look(), "fail watch.rail-lost mlx5_3");
  EXPECT_EQ(look(1e6), "fail watch.rail-lost mlx5_3");
  host = test::roce_host();
  EXPECT_EQ(look(), "");
}

TEST_F(History, ARailThatWasNeverUpDoesNotHideTheLossOfAnother) {
  test::port_of(host, "mlx5_0").state = PortState::down;
  look();
  test::remove_device(host, "mlx5_3");
  EXPECT_EQ(look(), "fail watch.rail-lost mlx5_3");
}

TEST_F(History, ARailThatMayHaveMovedIntoAPodIsOnlyUnknown) {
  host.drivers.rdma_shared_mode = false;
  look();
  unbind("mlx5_3");
  EXPECT_EQ(look(), "fail watch.rail-lost mlx5_3");
  std::erase_if(*host.network.interfaces, [](const Interface& each) { return each.name == "rail3"; });
  EXPECT_EQ(look(), "unknown watch.rail-lost mlx5_3");
}

TEST_F(History, ANewPodOfTheSameNameMayHaveOtherRails) {
  host = test::macvlan_pod(test::roce_host(1), 1, {0, 1});
  look();
  host = test::macvlan_pod(test::roce_host(1), 1, {4, 5});
  EXPECT_EQ(look(), "");
  host = test::macvlan_pod(test::roce_host(2), 1, {6});
  EXPECT_EQ(look(), "");
}

}  // namespace
}  // namespace railcheck::watch
