#include "analysis/diff/difference.h"

#include <gtest/gtest.h>

#include "support/hosts.h"

namespace railcheck::analysis {
namespace {

Strings change_lines(const Difference& difference) {
  Strings lines;
  for (const Change& c : difference.changes) {
    lines.push_back(
        fmt::format("{} {} {}: {} > {}", name_of(c.status), c.subject, c.what, c.before, c.after));
  }
  return lines;
}

TEST(SnapshotDifference, NamesAChangedFactAndNotWhatMovesByItself) {
  const Host before = test::roce_host(1);
  Host after = before;
  after.system.uptime_seconds = 1e9;
  (*after.nvml).gpus[0].performance_state = 8;
  test::pci_of(after, *after.nvml->gpus[0].pci).link.speed_gts = 2.5;
  (*after.workload.variables)["NCCL_IB_DISABLE"] = "1";
  test::port_of(after, "mlx5_1").state = PortState::down;
  EXPECT_EQ(change_lines(compare_snapshots({before}, {after})),
            (Strings{"warn mlx5_1 rdma.ports.1.state: active > down",
                     "warn  workload.variables.NCCL_IB_DISABLE: (none) > 1"}));
}

TEST(SnapshotDifference, TwoLikeMachinesDifferOnlyInTheFault) {
  Host bad = test::roce_host(2);
  EXPECT_EQ(change_lines(compare_snapshots({test::roce_host(1)}, {bad})), Strings{});
  bad.rdma->at(1).firmware = "1.0";
  EXPECT_EQ(compare_snapshots({test::roce_host(1)}, {bad}).changes.size(), 1U);
}

TEST(SnapshotDifference, ARenamedPodPairsByItsNode) {
  const auto partners =
      pair_targets({{.name = "a-1", .node = "n1"}, {.name = "b", .node = "n2"}, {.name = "c"}},
                   {{.name = "b", .node = "n3"}, {.name = "a-2", .node = "n1"}});
  EXPECT_EQ(partners, (std::vector<std::optional<size_t>>{1, 0, std::nullopt}));
}

Strings regressions_after(void (*change)(Host&)) {
  Host after = test::roce_host();
  change(after);
  Strings kinds;
  for (const Change& found : regressions({test::roce_host()}, {after})) {
    if (found.worse) add_unique(kinds, found.what);
  }
  return kinds;
}

TEST(Regressions, NameWhatGotWorse) {
  EXPECT_EQ(regressions_after([](Host& host) { test::take_down(host, "mlx5_3"); }), Strings{"port.state"});
  EXPECT_TRUE(has(regressions_after([](Host& host) { test::remove_device(host, "mlx5_3"); }), "rails"));
  EXPECT_TRUE(has(regressions_after([](Host& host) { host.unreachable = "timed out"; }), "inspected"));
  const auto all_slow = [](Host& host) {
    for (int i = 0; i < 8; ++i) test::set_rate(host, fmt::format("mlx5_{}", i), 200);
  };
  EXPECT_EQ(regressions_after(all_slow), Strings{"link rate in Gb/s"});
  const auto lossy = [](Host& host) {
    for (int i = 0; i < 8; ++i) test::interface_of(host, fmt::format("rail{}", i)).dcb->pfc_mask = 0;
  };
  EXPECT_TRUE(has(regressions_after(lossy), "PFC"));
}

TEST(Regressions, LeaveOutUpgradesRepairsAndOldFaults) {
  EXPECT_EQ(regressions_after([](Host& host) { host.system.kernel = "7.0"; }), Strings{});
  Host broken = test::roce_host();
  test::take_down(broken, "mlx5_3");
  EXPECT_TRUE(regressions({broken}, {test::roce_host()}).empty());
  EXPECT_TRUE(regressions({broken}, {broken}).empty());
}

TEST(ReportDifference, GivesNewFaultsMendedOnesAndSlowerPorts) {
  const auto flow = [](double gbps) {
    return Measurement{.test = TestName::parse("bw"), .from = {"a", "x"}, .to = {"b", "y"}, .gbps = gbps};
  };
  const Report before{.findings = {{.check = "old", .status = Status::warn, .summary = "was"}},
                      .measurements = {flow(390)}};
  const Report after{.findings = {{.check = "new", .status = Status::fail, .summary = "is"}},
                     .measurements = {flow(200)}};
  EXPECT_EQ(change_lines(compare_reports(before, after)),
            (Strings{"fail  new: not reported > fail: is", "warn x bw out: 390 Gb/s > 200 Gb/s",
                     "warn y bw in: 390 Gb/s > 200 Gb/s", "info  old: warn: was > not reported"}));
  EXPECT_EQ(change_lines(compare_reports({.measurements = {flow(390)}}, {.measurements = {flow(380)}})),
            Strings{});
}

TEST(ReportDifference, ComparesFiguresOfOneSize) {
  const Measurement small{.test = TestName::parse("bw"), .bytes = 4096, .gbps = 120};
  const Measurement large{.test = TestName::parse("bw"), .bytes = 1 << 20, .gbps = 390};
  EXPECT_EQ(change_lines(compare_reports({.measurements = {small, large}}, {.measurements = {small}})),
            Strings{});
}

}  // namespace
}  // namespace railcheck::analysis
