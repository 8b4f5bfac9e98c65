#include "render/fix_script.h"

#include <gtest/gtest.h>

#include "base/text.h"

namespace railcheck::render {
namespace {

Host place_called(const std::string& name, const std::string& hostname, const std::string& machine,
                  TargetKind kind = TargetKind::ssh) {
  Host host{.target = {.name = name, .kind = kind, .node = machine}};
  host.system.hostname = hostname;
  return host;
}

Finding mended_by(const std::string& target, const std::string& line, Owner owner = Owner::node) {
  return {.check = "a.b",
          .status = Status::warn,
          .target = target,
          .summary = line,
          .owner = owner,
          .remedy = {line}};
}

// The case pattern under which a line stands.
std::string pattern_over(const std::string& script, const std::string& line) {
  const size_t start = script.rfind("\n  '", script.find("{ " + line)) + 3;
  return script.substr(start, script.find(")\n", start) - start);
}

TEST(FixScript, SendsEachLineToItsOwnMachineOrPod) {
  const std::string script =
      fix_script({.findings = {mended_by("root@10.0.0.1", "one"), mended_by("decode-0", "two"),
                               mended_by("decode-0", "three", Owner::pod)}},
                 {place_called("root@10.0.0.1", "gpu-1", "gpu-1"),
                  place_called("decode-0", "decode-0", "gpu-2", TargetKind::pod)});
  EXPECT_EQ(pattern_over(script, "one"), "'root@10.0.0.1' | 'gpu-1'");
  EXPECT_EQ(pattern_over(script, "two"), "'gpu-2'");
  EXPECT_EQ(pattern_over(script, "three"), "'decode-0'");
}

TEST(FixScript, AHostNameThatTwoMachinesShareSelectsNeither) {
  const std::string script =
      fix_script({.findings = {mended_by("a", "one"), mended_by("b", "two")}},
                 {place_called("a", "localhost", "1"), place_called("b", "localhost", "2")});
  EXPECT_FALSE(contains(script, "localhost"));
  EXPECT_EQ(pattern_over(script, "two"), "'b'");
}

TEST(FixScript, MachinesWithTheSameFaultShareAPart) {
  const std::string script = fix_script({.findings = {mended_by("a", "one"), mended_by("b", "one")}},
                                        {place_called("a", "a", "1"), place_called("b", "b", "2")});
  EXPECT_EQ(pattern_over(script, "one"), "'a' | 'b'");
}

TEST(FixScript, ANodesRemedyIsKeptWhenItsPodReportedTheFaultFirst) {
  Finding from_pod = mended_by("decode-0", "one");
  from_pod.remedy.clear();
  const std::string script = fix_script({.findings = {from_pod, mended_by("gpu-1", "one")}},
                                        {place_called("decode-0", "decode-0", "gpu-1", TargetKind::pod),
                                         place_called("gpu-1", "gpu-1", "gpu-1")});
  EXPECT_TRUE(contains(script, "  'gpu-1')\n    # WARN a.b: one\n    { one; } || status=1\n    ;;"))
      << script;
}

TEST(FixScript, EachNameOfOneMachineSelectsItsPart) {
  const std::string script = fix_script({.findings = {mended_by("b", "one")}},
                                        {place_called("a", "gpu-1", "1"), place_called("b", "gpu-1", "1")});
  EXPECT_EQ(pattern_over(script, "one"), "'a' | 'gpu-1' | 'b'");
}

TEST(FixScript, WorkByHandComesWithItsEvidence) {
  const Finding finding{.check = "a.b",
                        .status = Status::warn,
                        .target = "a",
                        .consequence = "Set in\nnccl.conf.",
                        .fix = "remove the line"};
  EXPECT_TRUE(contains(fix_script({.findings = {finding}}, {place_called("a", "a", "1")}),
                       "#   Why: Set in\\x0anccl.conf.\n    #   By hand: remove the line\n"));
}

TEST(FixScript, LeavesOutWhatIsWaivedAndSaysWhatWasNotSeen) {
  Finding waived = mended_by("a", "one");
  waived.status = Status::skip;
  const Finding unknown{.check = "pcie.acs", .status = Status::unknown, .target = "a"};
  EXPECT_EQ(fix_script({.findings = {waived, unknown}}, {place_called("a", "a", "1")}),
            "#!/bin/sh\n# railcheck found nothing to mend.\n#\n# Not seen, and so not mended: pcie.acs\n");
}

}  // namespace
}  // namespace railcheck::render
