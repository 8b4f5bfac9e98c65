#include "render/text.h"

#include <gtest/gtest.h>

#include "base/text.h"
#include "render/table.h"

namespace railcheck::render {
namespace {

TEST(Paragraph, KeepsACommandOnOneLine) {
  EXPECT_EQ(render_paragraph("run `ip link set a up` now", 0, 12), "run\n`ip link set a up`\nnow\n");
  EXPECT_EQ(render_paragraph("a stray ` does not hold", 0, 12), "a stray `\ndoes not\nhold\n");
}

Report report_on_pods(int count) {
  Report report{.command = "check"};
  for (int i = 0; i < count; ++i) {
    report.targets.push_back({.name = fmt::format("decode-{}", i),
                              .kind = TargetKind::pod,
                              .node = fmt::format("gpu-{}", 10 + i),
                              .gpus = {{.name = "GPU 0"}},
                              .rails = {{.name = "mlx5_0", .gbps = 400, .fabric = "RoCE v2"}}});
    report.findings.push_back({.check = "port.state", .target = report.targets.back().name, .summary = "up"});
  }
  return report;
}

Finding narrow_link(std::string target, const std::string& nic) {
  return {.check = "pcie.link-width",
          .status = Status::fail,
          .target = std::move(target),
          .subject = nic,
          .summary = nic + " runs at PCIe x8, not x16",
          .fix = "reseat the card",
          .owner = Owner::node,
          .reproduce = "cat width"};
}

std::string text_of(Report report, const TextOptions& options = {}) {
  conclude(report, false);
  return render_text(report, options);
}

TEST(TextReport, AHealthyFleetIsAHeadingAndACount) {
  EXPECT_EQ(text_of(report_on_pods(16)),
            "16 pods, 16 GPUs, 16 rails (RoCE v2, 400 Gb/s)\n\n0 failed, 0 warnings, 0 unknown, 1 passed\n");
}

TEST(TextReport, NamesThePodItsNodeAndTheFix) {
  Report report = report_on_pods(16);
  report.findings.push_back(narrow_link("decode-3", "mlx5_4"));
  const std::string text = text_of(report);
  EXPECT_TRUE(contains(text, "FAIL  decode-3 (node gpu-13)  mlx5_4 runs at PCIe x8, not x16")) << text;
  EXPECT_TRUE(contains(text, "pcie.link-width\n      Fix (node): reseat the card.\n")) << text;
  EXPECT_FALSE(contains(text, "cat width"));
  EXPECT_TRUE(contains(text_of(report, {.commands = true}), "$ cat width\n"));
}

TEST(TextReport, GivesAToolsCommandsForEachBadFigureAndOneGoodOne) {
  Report report{.command = "test"};
  for (const std::string to : {"b", "c", "d"}) {
    report.measurements.push_back({.test = TestName::parse("perftest.write-bw"),
                                   .from = {.target = "a", .device = "mlx5_0"},
                                   .to = {.target = to, .device = "mlx5_0"},
                                   .status = to == "d" ? Status::fail : Status::pass,
                                   .gbps = to == "d" ? 190 : 390,
                                   .expected_gbps = 392,
                                   .command = "ssh " + to + " server &\nssh a client"});
  }
  const std::string text = text_of(report, {.commands = true});
  EXPECT_TRUE(contains(text,
                       "# perftest.write-bw from a mlx5_0 to d mlx5_0: 190 Gb/s, not 392 Gb/s\n"
                       "$ ssh d server & sleep 3\n$ ssh a client\n"
                       "# perftest.write-bw from a mlx5_0 to b mlx5_0: 390 Gb/s\n"))
      << text;
  EXPECT_FALSE(contains(text, "ssh c"));
  EXPECT_TRUE(contains(text_of(report, {.verbose = true, .commands = true}), "ssh c"));
}

TEST(TextReport, GivesACauseOnceHoweverManyShareIt) {
  Report report = report_on_pods(16);
  for (const TargetOutline& target : report.targets) {
    for (const char* nic : {"mlx5_0", "mlx5_1"}) report.findings.push_back(narrow_link(target.name, nic));
  }
  const std::string text = text_of(report);
  EXPECT_TRUE(contains(text, "FAIL  all 16 pods  mlx5_[0-1] runs at PCIe x8")) << text;
  EXPECT_TRUE(contains(text, "\n1 failed,"));
}

TEST(TextReport, SaysWhichDeviceOnWhichTargetWhenTheyDiffer) {
  Report report = report_on_pods(4);
  append(report.findings, {narrow_link("decode-0", "mlx5_1"), narrow_link("decode-2", "mlx5_7")});
  EXPECT_TRUE(contains(text_of(report), "      decode-0: mlx5_1\n      decode-2: mlx5_7\n"));
}

TEST(TextReport, CountsTheRestOfALongRunOfLikeFindings) {
  Report report = report_on_pods(1000);
  for (const TargetOutline& target : report.targets) {
    report.findings.push_back(narrow_link(target.name, "mlx5_0"));
    report.findings.back().summary += " since " + target.node;
  }
  EXPECT_LT(split_lines(text_of(report)).size(), 40U);
  EXPECT_TRUE(contains(text_of(report), "996 more like these"));
}

TEST(TextReport, ListsWhatPodsCannotSeeAndHowToSeeIt) {
  Report report = report_on_pods(2);
  for (const TargetOutline& target : report.targets) {
    report.findings.push_back({.check = "pcie.acs",
                               .status = Status::unknown,
                               .target = target.name,
                               .summary = "ACS: not permitted",
                               .fix = "check the node, as root"});
    for (const char* what : {"PFC", "ECN"}) {
      report.findings.push_back({.check = "qos.pfc",
                                 .status = Status::unknown,
                                 .target = target.name,
                                 .summary = std::string(what) + ": only the node has it"});
    }
  }
  EXPECT_TRUE(
      contains(text_of(report),
               "Not visible from both pods:\n"
               "  ACS: not permitted. To see it: check the node, as root.\n"
               "  PFC; ECN: only the node has it.\n"
               "  To see what the nodes know, add --host 'gpu-[10-11]', or run the node DaemonSet.\n"));
}

TEST(TextReport, DoesNotAskForANodeThatIsInTheRun) {
  Report report = report_on_pods(1);
  report.targets.push_back({.name = "root@192.0.2.10", .kind = TargetKind::ssh, .node = "gpu-10"});
  report.findings.push_back(
      {.check = "pcie.acs", .status = Status::unknown, .target = "decode-0", .summary = "ACS: denied"});
  EXPECT_TRUE(contains(text_of(report), "ACS: denied.\n0 failed")) << text_of(report);
}

TEST(TextReport, GroupsPodsByModelAndRole) {
  Report report = report_on_pods(5);
  for (size_t i = 0; i < report.targets.size(); ++i) {
    report.targets[i].model = i < 4 ? "r1" : "qwen";
    report.targets[i].role = i < 2 ? "prefill" : "decode";
  }
  report.targets[3].reached = false;
  append(report.findings, {narrow_link("decode-0", "mlx5_0"), narrow_link("decode-1", "mlx5_0")});
  const std::string text = text_of(report);
  EXPECT_TRUE(contains(text,
                       "qwen   decode   -          1        no fault found\n"
                       "r1     decode   -          2        1 not reached (decode-3)\n"
                       "r1     prefill  -          2        2 failed\n"))
      << text;
  EXPECT_TRUE(contains(text, "FAIL  both prefill pods of r1 (nodes gpu-[10-11])")) << text;
}

TEST(TextReport, SaysWhoseEvidenceItShowsWhenTheyDiffer) {
  Report report = report_on_pods(2);
  append(report.findings, {narrow_link("decode-0", "mlx5_1"), narrow_link("decode-1", "mlx5_7")});
  for (Finding& finding : report.findings) finding.consequence = "GPU 1 depends on it.";
  EXPECT_TRUE(contains(text_of(report), "\n      GPU 1 depends on it.\n"));
  report.findings.back().consequence = "GPU 7 depends on it.";
  EXPECT_TRUE(contains(text_of(report), "\n      For decode-0 mlx5_1: GPU 1 depends on it.\n"));
}

TEST(TextReport, NamesAHostThatIsNotTheLoneTarget) {
  Report report = report_on_pods(1);
  append(report.findings, {narrow_link("decode-0", "mlx5_1"), narrow_link("other", "mlx5_7")});
  report.findings.back().status = Status::warn;
  const std::string text = text_of(report);
  EXPECT_TRUE(contains(text, "FAIL  mlx5_1 runs") && contains(text, "WARN  other  mlx5_7 runs")) << text;
}

TEST(TextReport, CountsADeviceOnceHoweverManyPodsSeeIt) {
  Report report = report_on_pods(2);
  for (TargetOutline& target : report.targets) {
    target.gpus[0].pci = target.name;
    target.rails[0].pci = "0000:14:00.0";
  }
  EXPECT_TRUE(text_of(report).starts_with("2 pods, 2 GPUs, 2 rails"));
  report.targets[1].node = report.targets[0].node;
  EXPECT_TRUE(text_of(report).starts_with("2 pods, 2 GPUs, 1 rail ")) << text_of(report);
  for (TargetOutline& target : report.targets) target.kind = TargetKind::ssh;
  EXPECT_TRUE(text_of(report).starts_with("2 hosts, 2 GPUs, 2 rails")) << "hosts may share a host name";
}

TEST(TextReport, EscapesComeOnlyFromColour) {
  Report report = report_on_pods(2);
  report.findings.push_back(narrow_link("decode-0", "\x1b]0;x\a"));
  EXPECT_FALSE(contains(text_of(report, {.verbose = true, .commands = true}), "\x1b"));
  EXPECT_TRUE(contains(text_of(report, {.colour = true}), "\x1b[1;31mFAIL\x1b[0m"));
}

}  // namespace
}  // namespace railcheck::render
