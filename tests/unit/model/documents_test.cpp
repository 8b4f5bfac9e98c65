#include <gtest/gtest.h>

#include "base/parallel.h"
#include "base/text.h"
#include "model/host_json.h"
#include "model/record_strings.h"
#include "model/redact.h"
#include "model/report.h"
#include "model/variables.h"
#include "support/hosts.h"
#include "support/snapshot_text.h"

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

TEST(Snapshot, HostsShareOnlyWhatIsEqualAndAChangeReachesOneOfThem) {
  std::vector<Host> written(20, test::roce_host());
  test::pci_of(written.back(), "mlx5_4").link.width = 8;
  std::vector<Host> hosts = snapshot_from_json(snapshot_to_json({.targets = written})).value().targets;
  // Each thread may decode its first host before any is remembered.
  const auto copies = distinct(hosts, [](const Host& host) { return host.pci.shared(); });
  EXPECT_FALSE(has(copies, nullptr));
  EXPECT_LE(copies.size(), computing_threads() + 1);
  test::pci_of(hosts[17], "mlx5_4").link.width = 4;
  EXPECT_TRUE(test::pci_of(hosts[18], "mlx5_4").link.width.is(16));
  EXPECT_TRUE(test::pci_of(hosts[19], "mlx5_4").link.width.is(8));
}

TEST(Redact, TreatsSharedFactsAsAHostsOwn) {
  std::vector<Host> own = test::fleet_of(20);
  for (Host& host : own) test::pci_of(host, "mlx5_4").numa_node = failed("gpu-3 did not answer");
  std::vector<Host> shared = snapshot_from_json(snapshot_to_json({.targets = own})).value().targets;
  redact(own, 1);
  redact(shared, 1);
  EXPECT_FALSE(contains(to_json(shared[19]), "gpu-3"));
  EXPECT_EQ(snapshot_to_json({.targets = shared}), snapshot_to_json({.targets = own}));
}

TEST(Snapshot, SaysWhatIsWrongWithAFile) {
  const auto error = [](const std::string& text) { return snapshot_from_json(text).error().message; };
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

TEST(Redact, FindsNamesAndSerialsInsideOtherText) {
  std::vector<Host> hosts{test::roce_host(1)};
  hosts[0].target.name = "gpu-1.dc7.acme";
  hosts[0].target.kube_namespace = "cuda";
  hosts[0].target.node_labels["rack"] = "1";
  hosts[0].network.interfaces->push_back({.name = "enxb8cef6a1b2c3", .addresses = Strings{"10.9.8.7/24"}});
  hosts[0].network.ipv4_conf = NameMap<NameMap<int>>{{"enxb8cef6a1b2c3", {}}};
  hosts[0].workload.variables =
      NameMap<std::string>{{"NCCL_DEBUG_FILE", "/logs/alice/nccl_GPU-1.log"},
                           {"NCCL_TOPO_FILE", "/home/alice/10.9.8.7.xml"},
                           {"NIXL_ETCD_ENDPOINTS", "http://keeper:2379,login.dc7.acme:2379"},
                           {"CUDA_VISIBLE_DEVICES", "GPU-5fe1c0de-77aa"},
                           {"NCCL_SOCKET_IFNAME", "enxb8cef6a1b2c3"},
                           {"NCCL_IB_HCA", "mlx5_1:1"},
                           {"UCX_TLS", "cuda_copy"},
                           {"NCCL_CONF_FILE", "/etc/gpu-12.conf"}};
  redact(hosts, 1);
  const std::string text = to_json(hosts[0]);
  for (const char* name :
       {"GPU-1.", "alice", "10.9.8.7", "keeper", "login", "acme", "5fe1c0de", "b8cef6a1b2c3"})
    EXPECT_FALSE(contains(text, name)) << name;
  EXPECT_NE(hosts[0].interface(*hosts[0].variable("NCCL_SOCKET_IFNAME")), nullptr);
  EXPECT_EQ(*hosts[0].variable("NCCL_IB_HCA"), "mlx5_1:1");
  EXPECT_EQ(*hosts[0].variable("UCX_TLS"), "cuda_copy");
  EXPECT_EQ(*hosts[0].variable("NCCL_CONF_FILE"), "/etc/gpu-12.conf");
}

// Every list and map has one element, so every text member is there. Each holds a different text.
Host host_with_all_text() {
  Host host;
  int count = 1000;
  visit_nested(host, {}, [&]<typename T>(const Marks& /*marks*/, T& value) {
    if constexpr (std::is_same_v<T, std::string>) {
      value = fmt::format("abc{}", ++count);
    } else if constexpr (requires { value.or_empty(); }) {
      value = value.or_empty();
    } else if constexpr (requires { value.has_value(); }) {
      value = typename T::value_type{};
    } else if constexpr (requires { typename T::mapped_type; }) {
      value["key"];
    } else if constexpr (requires { value.emplace_back(); }) {
      value.emplace_back();
    }
  });
  return host;
}

TEST(Redact, FollowsTheMarkOfEveryTextMember) {
  Host original = host_with_all_text();
  std::vector<Host> hosts{original};
  redact(hosts, 1);
  const std::string redacted = to_json(hosts[0]);
  int members = 0;
  visit_strings(original, [&](const Marks& marks, std::string& text) {
    ++members;
    const bool hidden = marks.any_of(kSerial) || !marks.stand_in.empty() || &text == &original.target.address;
    EXPECT_TRUE(hidden || marks.any_of(kPlain | kAddress | kVersion | kFreeText | kSettingLine))
        << marks.key << " holds text, so it needs a mark from model/marks.h";
    EXPECT_NE(contains(redacted, text), hidden) << marks.key;
  });
  EXPECT_GT(members, 100);
}

TEST(Redact, LeavesNoNameAddressOrSerial) {
  const Host original = test::roce_host(1);
  std::vector<Host> hosts{original};
  (*hosts[0].workload.variables)["NCCL_COMM_ID"] = "head.corp.example:7000";
  (*hosts[0].workload.variables)["NCCL_TOPO_FILE"] = "/home/someone/topo.xml";
  redact(hosts, 1);
  const std::string text = to_json(hosts[0]);
  Strings secrets{original.target.name, "corp.example", "someone", *original.system.boot_id};
  for (const RdmaDevice& device : *original.rdma) {
    secrets.push_back(*device.node_guid);
    for (const Gid& gid : device.ports[0].gids.or_empty()) secrets.push_back('"' + gid.address + '"');
  }
  for (const std::string& secret : secrets) EXPECT_FALSE(contains(text, secret)) << secret;
}

TEST(Redact, FindsDashedAddressesAndUpperCaseHosts) {
  std::vector<Host> hosts{test::roce_host(1)};
  hosts[0].workload.variables =
      NameMap<std::string>{{"NCCL_DEBUG_FILE", "/logs/ip-10-9-8-7/nccl_10-9-6-5.log"},
                           {"NCCL_TOPO_FILE", "/x/GPU-7.corp.acme.com/HEAD.ACME.COM"},
                           {"NCCL_CONF_FILE", "/etc/2027-01-02/nccl-2-28-3.conf"}};
  redact(hosts, 1);
  const std::string text = to_json(hosts[0]);
  for (const char* name : {"10-9-8", "10-9-6", "orp.", "ACME"}) EXPECT_FALSE(contains(text, name)) << name;
  EXPECT_TRUE(hosts[0].variable("NCCL_TOPO_FILE")->starts_with("/x/host-"));
  EXPECT_EQ(*hosts[0].variable("NCCL_CONF_FILE"), "/etc/2027-01-02/nccl-2-28-3.conf");
}

}  // namespace
}  // namespace railcheck
