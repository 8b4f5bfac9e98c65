#include <gtest/gtest.h>

#include "base/text.h"
#include "model/env_file.h"
#include "model/host_json.h"
#include "model/redact.h"
#include "model/report.h"
#include "model/snapshot.h"
#include "model/variables.h"
#include "support/hosts.h"

namespace railcheck {
namespace {

TEST(Fact, KeepsItsGapThroughJson) {
  EXPECT_EQ(to_json(Fact<int>(denied("needs root"))), R"({"gap":"denied","reason":"needs root"})");
  EXPECT_TRUE(from_json<Fact<int>>(R"({"gap":"absent"})")->is_absent());
  EXPECT_TRUE(from_json<Fact<int>>("0")->is(0));
  EXPECT_TRUE(from_json<SystemInfo>("{}")->guest.hidden());
}

TEST(Snapshot, RoundTripsWhole) {
  const std::string text =
      snapshot_to_json({.note = "n", .targets = {test::roce_host(1), test::amd_host(2)}});
  EXPECT_EQ(snapshot_to_json(snapshot_from_json(text).value()), text);
}

TEST(Snapshot, SaysWhatIsWrongWithAFile) {
  const auto error = [](std::string_view text) { return snapshot_from_json(text).error().message; };
  EXPECT_TRUE(error(R"({"targets": [{"pci": 7}], "schema": 2})")
                  .starts_with("written by a newer railcheck (schema 2)"));
  EXPECT_TRUE(error(R"({"schema": 1, "findings": []})").starts_with("not a snapshot"));
  EXPECT_EQ(error(R"({"schema": 1, "kind": "snapshot", "targets": [{"pci": 7}]})"),
            "target 1: .pci: expected an array");
  EXPECT_EQ(error(R"({"schema": 1, "kind": "snapshot", "targets": []})"), "the snapshot has no targets");
}

ExitCode code_for(Status status, FailOn fail_on, bool strict = false, Strings unverified = {}) {
  Report report{.unverified = std::move(unverified), .findings = {{.status = status}}};
  conclude(report, strict);
  return exit_code(report, fail_on);
}

TEST(Report, ExitCodeFollowsTheThreshold) {
  EXPECT_EQ(code_for(Status::fail, FailOn::fail), ExitCode::faults);
  EXPECT_EQ(code_for(Status::warn, FailOn::fail), ExitCode::ok);
  EXPECT_EQ(code_for(Status::warn, FailOn::warn), ExitCode::faults);
  EXPECT_EQ(code_for(Status::fail, FailOn::never), ExitCode::ok);
}

TEST(Report, AFaultOutranksWhatWasNotVerified) {
  EXPECT_EQ(code_for(Status::unknown, FailOn::fail), ExitCode::ok);
  EXPECT_EQ(code_for(Status::unknown, FailOn::fail, true), ExitCode::unverified);
  EXPECT_EQ(code_for(Status::pass, FailOn::fail, false, {"lost"}), ExitCode::unverified);
  EXPECT_EQ(code_for(Status::fail, FailOn::fail, false, {"lost"}), ExitCode::faults);
}

TEST(Variables, SecretsStayOnTheTargetWhateverTheirPrefix) {
  for (const char* name :
       {"NCCL_IB_HCA", "NCCL_IB_PKEY", "nccl_ib_tc", "VLLM_NIXL_SIDE_CHANNEL_HOST", "EP_RDMA_GBS"}) {
    EXPECT_TRUE(is_fabric_variable(name)) << name;
  }
  for (const char* name :
       {"HF_TOKEN", "VLLM_API_KEY", "NCCL_AUTH_TOKEN", "NIXL_OBJ_SECRET_KEY", "MC_HOST_minio", "PATH"}) {
    EXPECT_FALSE(is_fabric_variable(name)) << name;
  }
}

TEST(EnvFile, MayBeWrittenForAShell) {
  const auto variables =
      parse_env_file("# c\n\n export A = \"x y\" # why\nB==mlx5_0\nC='$D'\nE=1 # one\nF=a#b\nG=\n");
  EXPECT_EQ(variables.value(),
            (NameMap<std::string>{
                {"A", "x y"}, {"B", "=mlx5_0"}, {"C", "$D"}, {"E", "1"}, {"F", "a#b"}, {"G", ""}}));
  EXPECT_EQ(parse_env_file("A=1\nhunter2\n").error().message, "line 2: expected NAME=value");
  EXPECT_EQ(parse_env_file("A=\"open\n").error().message, "line 1: the value's quotes do not match");
}

TEST(EnvFile, TakesWhatAShellWouldExport) {
  const Environment both{{"A", "1"}, {"NCCL_B", "x y"}};
  for (const std::string_view text :
       {"export A=1 NCCL_B='x y'\n", "export A=1; # one\nexport NCCL_B=x\\ y;\n",
        "export A=1 \\\n  NCCL_B=\"x y\"\n",
        "declare -x A=\"1\"\ndeclare -x OLDPWD\ndeclare -x NCCL_B=\"x y\"\n",
        "A=1\nNCCL_B=x y\nexport A NCCL_B\n"}) {
    EXPECT_EQ(parse_env_file(text).value(), both) << text;
  }
  EXPECT_EQ(parse_env_file({"A=1\0NCCL_B=x y\0", 15}).value(), both);
}

TEST(EnvFile, NeverTakesASecondVariableForPartOfAValue) {
  for (const std::string_view text : {"A=1 NCCL_B=2", "A=1 \\\nNCCL_B=2 vllm serve", "export A=1; export B=2",
                                      "export A=1 && B=2", "A='1' B='2'"}) {
    EXPECT_FALSE(parse_env_file(text)) << text;
  }
  EXPECT_EQ(parse_env_file("ARGS=--a b=c").value().at("ARGS"), "--a b=c");
}

TEST(Redact, LeavesNoNameAddressOrSerial) {
  const Host original = test::roce_host(1);
  std::vector<Host> hosts{original};
  (*hosts[0].workload.variables)["NCCL_COMM_ID"] = "head.corp.example:7000";
  (*hosts[0].workload.variables)["NCCL_TOPO_FILE"] = "/home/someone/topo.xml";
  redact(hosts, 1);
  const std::string text = to_json(hosts[0]);
  Strings secrets{original.target.name, "corp.example", "someone", *original.box.boot_id};
  for (const RdmaDevice& device : *original.rdma) {
    secrets.push_back(*device.node_guid);
    for (const Gid& gid : device.ports[0].gids.or_empty()) secrets.push_back('"' + gid.address + '"');
  }
  for (const std::string& secret : secrets) EXPECT_FALSE(contains(text, secret)) << secret;
}

}  // namespace
}  // namespace railcheck
