#include <gtest/gtest.h>

#include "base/text.h"
#include "model/policy_file.h"
#include "model/waivers.h"
#include "support/temp_dir.h"

namespace railcheck {
namespace {

Result<Policy> policy_from(std::string_view text) {
  return parse_policy(text, "site.toml", {"pcie.link-width", "pcie.acs", "port.state"});
}

std::string policy_error(std::string_view text) {
  const Result<Policy> policy = policy_from(text);
  return policy ? "accepted" : policy.error().message;
}

TEST(PolicyFile, ReadsEverySection) {
  const Result<Policy> policy = policy_from(R"(
for = ["nccl", "nixl"]
profile = "roce-reference"
[expect]
gpus = 8
rails = 4
mtu = 9000
nvlinks = 18
lossless = false
dscp = 40
priority = 5
[test]
pass_ratio = 0.85
latency_usec = 15
tcp_gbps = "25G"
[groups]
leaf-a = ["gpu[1-2]", "gpu9"]
[[nic]]
match = "10.1.0.0/16"
rail = "a"
[[nic]]
match = "mlx5_8"
role = "front-end"
[severity]
pcie.link-width = "warn"
"pcie.acs" = "skip"
[[waiver]]
check = "pcie.*"
reason = "riser on order"
expires = 2027-01-31
)");
  ASSERT_TRUE(policy) << policy.error().message;
  EXPECT_EQ(policy->stacks, (std::vector{Stack::nccl, Stack::nixl}));
  EXPECT_EQ(policy->profile, Profile::roce_reference);
  EXPECT_EQ((std::vector{policy->gpus, policy->rails, policy->mtu, policy->nvlinks, policy->dscp}),
            (std::vector<std::optional<int>>{8, 4, 9000, 18, 40}));
  EXPECT_EQ(policy->priority, 5);
  EXPECT_EQ(policy->lossless, false);
  EXPECT_EQ(policy->pass_ratio, 0.85);
  EXPECT_EQ(policy->latency_usec, 15);
  EXPECT_EQ(policy->tcp_gbps, 25);
  EXPECT_EQ(policy->groups.at("leaf-a"), (Strings{"gpu1", "gpu2", "gpu9"}));
  EXPECT_EQ(policy->nics.at(0).rail, "a");
  EXPECT_EQ(policy->nics.at(1).role, NicRole::front_end);
  EXPECT_EQ(policy->severity,
            (NameMap<Status>{{"pcie.link-width", Status::warn}, {"pcie.acs", Status::skip}}));
  EXPECT_EQ(policy->waivers.at(0).expires, "2027-01-31");
}

TEST(PolicyFile, ReadsRatesAsPeopleWriteThem) {
  for (const std::string rate : {"400", "400.0", R"("400G")", R"("400Gb/s")", R"("50GB/s")"}) {
    EXPECT_EQ(policy_from("expect.rail_gbps = " + rate)->rail_gbps, 400) << rate;
  }
}

TEST(PolicyFile, NamesTheLineAndTheLikelyKey) {
  EXPECT_EQ(policy_error("[expect]\n\nrail = 8"),
            "site.toml, line 3: unknown key 'rail' in [expect]; did you mean 'rails'?");
  EXPECT_EQ(policy_error("[[waivers]]"), "site.toml, line 1: unknown key 'waivers'; did you mean 'waiver'?");
  EXPECT_EQ(policy_error("gpus = 8"), "site.toml, line 1: 'gpus' belongs under [expect]");
  EXPECT_EQ(policy_error("[severity]\npcie.link-with = 'warn'"),
            "site.toml, line 2: no check is called 'pcie.link-with'; did you mean 'pcie.link-width'?");
}

TEST(PolicyFile, RefusesWhatMakesNoSense) {
  const std::vector<std::pair<std::string, std::string>> cases{
      {"expect.gpus = '8'", "a whole number"},
      {"expect.gpus = -1", "a whole number"},
      {"expect.dscp = 106", "from 0 to 63"},
      {"expect.lossless = 'no'", "true or false"},
      {"expect.rail_gbps = nan", "a rate"},
      {"expect.rail_gbps = 400000", "a rate"},
      {"expect.rail_gbps = 'fast'", "a rate"},
      {"expect = 3", "a table"},
      {"test.pass_ratio = 90", "at most 1"},
      {"for = 'ncl'", "did you mean 'nccl'"},
      {"severity.'pcie.acs' = 'pass'", "cannot be 'pass'"},
      {"[[nic]]\nrole = 'spare'", "needs 'match'"},
      {"[[nic]]\nmatch = '10.0.0.0/40'", "not a subnet"},
      {"[groups]\na = 'n[1-3]'\nb = 'n3'", "n3 is in both"},
      {"[[waiver]]\ncheck = 'pcie.acs'\nexpires = 2027-01-31", "needs a 'reason'"},
      {"[[waiver]]\ncheck = 'pcie.acs'\nreason = 'x'", "needs an expiry date"},
      {"[[waiver]]\ncheck = 'pcie.acs'\nreason = 'x'\nexpires = '2027-02-30'", "a date such as"},
      {"[[waiver]]\ncheck = 'gpu.*'", "no check is called"},
      {"[[waiver]]\nreason = 'x'\nexpires = 2027-01-31", "needs a 'check'"},
      {"[[waiver]]\ntarget = 'gpu-[16-10]'", "line 2: '16-10' is not a rising range"},
      {"[expect\n", "line 1: not valid TOML"},
      {"a = " + std::string(5000, '['), "not valid TOML"},
      {replace_all(std::string(100000, 'a'), "a", "a.") + "a = 1", "dots in one line"},
  };
  for (const auto& [text, message] : cases) {
    EXPECT_TRUE(contains(policy_error(text), message)) << text.substr(0, 80) << ": " << policy_error(text);
  }
}

TEST(PolicyFile, ANamelessTableOrAStrayLetterIsAnError) {
  for (const char* text : {"[..[nic]]", "[[=]]", "[#", "latency_usec = 10µs", "gpus = 2×4"}) {
    EXPECT_TRUE(policy_error(text).starts_with("site.toml, line 1: not valid TOML")) << text;
  }
}

TEST(PolicyFile, ReadsAFileSavedOnWindows) {
  const test::TempDir folder;
  EXPECT_EQ(read_policy(folder.write("p.toml", "\xef\xbb\xbf[expect]\r\ngpus = 8\r\n"))->gpus, 8);
  EXPECT_TRUE(contains(read_policy(folder.path() + "/none.toml").error().message, "none.toml"));
}

Finding under_policy(const Policy& policy, Status status, std::string_view today = "2027-01-31T23:00:00Z") {
  Report report;
  report.targets.push_back({.name = "decode-3", .node = "gpu-17"});
  report.findings.push_back(
      {.check = "pcie.acs", .status = status, .target = "decode-3", .subject = "mlx5_4", .summary = "ACS"});
  apply_policy(report, policy, today);
  return report.findings.front();
}

TEST(Waivers, HoldThroughTheirLastDayAndThenSaySo) {
  const Policy policy{.waivers = {{.check = "pcie.*", .reason = "BIOS due", .expires = "2027-01-31"}}};
  const Finding waived = under_policy(policy, Status::fail);
  EXPECT_EQ(waived.status, Status::skip);
  EXPECT_EQ(waived.summary, "ACS (waived until 2027-01-31: BIOS due)");
  const Finding expired = under_policy(policy, Status::fail, "2027-02-01");
  EXPECT_EQ(expired.status, Status::fail);
  EXPECT_EQ(expired.consequence, "Its waiver (BIOS due) expired on 2027-01-31.");
  EXPECT_EQ(under_policy(policy, Status::pass).status, Status::pass);
}

TEST(Waivers, CoverOnlyWhatTheyName) {
  const auto status = [](const std::string& target, const std::string& subject) {
    return under_policy({.waivers = {{"", target, subject, "x", "2030-01-01"}}}, Status::warn).status;
  };
  EXPECT_EQ(status("decode-*", "mlx5_4"), Status::skip);
  EXPECT_EQ(status("gpu-17", ""), Status::skip);
  EXPECT_EQ(status("gpu-1", ""), Status::warn);
  EXPECT_EQ(status("", "mlx5_40"), Status::warn);
  for (const char* target :
       {"gpu-[10-20]", "gpu-[3,17]", "gpu-[17]", "a, gpu-17", "*-[16-18]", "gpu-1[0-9]", "gpu-[0-9]*"})
    EXPECT_EQ(status(target, ""), Status::skip) << target;
  for (const char* target : {"gpu-[1-7]", "gpu-[10-16]", "gpu-[017-020]", "gpu-[1-7][1-6]"})
    EXPECT_EQ(status(target, ""), Status::warn) << target;
  for (const char* subject : {"mlx5_[0-4]", "mlx5_[2-12]", "mlx5_[045]", "mlx5_[!5]", "mlx5_[0-13-4]"})
    EXPECT_EQ(status("", subject), Status::skip) << subject;
  EXPECT_EQ(status("", "mlx5_[10-14]"), Status::warn);
}

TEST(Severity, RegradesFaultsAndNothingElse) {
  const Policy strict{.severity = {{"pcie.acs", Status::fail}}};
  EXPECT_EQ(under_policy(strict, Status::warn).status, Status::fail);
  EXPECT_EQ(under_policy(strict, Status::pass).status, Status::pass);
  EXPECT_EQ(under_policy(strict, Status::unknown).status, Status::unknown);
  EXPECT_EQ(under_policy({.severity = {{"pcie.acs", Status::skip}}}, Status::unknown).status, Status::skip);
}

}  // namespace
}  // namespace railcheck
