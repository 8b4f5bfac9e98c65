#include "unit/analysis/checks/host_checks.h"

namespace railcheck::test {
namespace {

void set_all_mtus(Host& host, int mtu) {
  for_all_eight([&](int i) { interface_of(host, rail_interface(i)).mtu = mtu; });
}

// The checks that raise an alarm, each of which has to be about the last host.
Strings checks_against_last(const std::vector<Host>& hosts) {
  Strings ids;
  const Verdicts verdicts = judge(hosts);
  for (const Finding& finding : verdicts.all()) {
    if (finding.status != Status::warn && finding.status != Status::fail) continue;
    EXPECT_EQ(finding.target, hosts.back().target.name) << finding.summary;
    add_unique(ids, finding.check);
  }
  return ids;
}

template <typename Spoil>
Strings odd_one_of_four(const Spoil& spoil, Host (*make)(int) = roce_host) {
  std::vector<Host> hosts = fleet_of(4, make);
  spoil(hosts.back());
  return checks_against_last(hosts);
}

TEST(Fleet, NamesTheHostWithAnotherMtu) {
  std::vector<Host> hosts = fleet_of(32);
  set_all_mtus(hosts.back(), 4200);
  EXPECT_EQ(checks_against_last(hosts), Strings{"fleet.mtu"});
  const Finding finding = judge(hosts).of("fleet.mtu").at(0);
  EXPECT_EQ(finding.summary, "mlx5_0 has MTU 4200; 31 hosts have MTU 9000");
  EXPECT_EQ(finding.remedy, Strings{"ip link set dev rail0 mtu 9000"});
}

TEST(Fleet, TwoPeersAreEnoughIfTheirRdmaMtusDiffer) {
  std::vector<Host> hosts = fleet_of(2);
  set_all_mtus(hosts.back(), 4200);
  EXPECT_EQ(checks_against_last(hosts), Strings{});
  set_all_mtus(hosts.back(), 1500);
  EXPECT_EQ(checks_against_last(hosts), Strings{"fleet.mtu"});
}

TEST(Fleet, OtherVotesNeedThreeMachinesHoweverManyPods) {
  const Host usual = roce_host(1);
  Host odd = roce_host(2);
  odd.box.kernel = "5.15.0-91-generic";
  std::vector<Host> targets{macvlan_pod(usual, 1), macvlan_pod(usual, 2), odd};
  EXPECT_EQ(judge(targets).status("fleet.drivers"), "none");

  targets = {usual, roce_host(3), macvlan_pod(odd, 1), macvlan_pod(odd, 2), macvlan_pod(odd, 3)};
  const checks::Findings findings = judge(targets).of("fleet.drivers");
  ASSERT_EQ(findings.size(), 3U);
  EXPECT_EQ(findings.front().target, "pod-1");
}

TEST(Fleet, MatchesRailsByPositionAndNotByName) {
  std::vector<Host> hosts = fleet_of(4);
  for (Host& host : hosts) {
    device_of(host, "mlx5_0").board_id = "OEM";
    device_of(host, "mlx5_0").firmware = "28.1.1";
    interface_of(host, "rail0").mtu = 4200;
  }
  RdmaDevice& first = device_of(hosts.back(), "mlx5_0");
  std::swap(first.name, device_of(hosts.back(), "mlx5_1").name);
  EXPECT_EQ(judge(hosts).status("fleet.firmware"), "pass");
  EXPECT_EQ(judge(hosts).status("fleet.mtu"), "pass");
}

TEST(Fleet, MachinesOfAnotherKindAreNotCompared) {
  std::vector<Host> hosts = fleet_of(3);
  hosts.push_back(bonded_host(4));
  hosts.back().box.kernel = "6.14.0-1-generic";
  EXPECT_EQ(judge(hosts).status("fleet.drivers"), "pass");
  EXPECT_EQ(judge(hosts).status("fleet.rate"), "pass");
}

TEST(Fleet, FindsAHostWhoseRailsAreAllSlow) {
  const auto slow = [](Host& host) { for_all_eight([&](int i) { set_rate(host, rail_device(i), 200); }); };
  EXPECT_EQ(odd_one_of_four(slow), Strings{"fleet.rate"});
  EXPECT_EQ(odd_one_of_four([](Host& host) { set_rate(host, "mlx5_1", 200); }), Strings{"port.rate"});
  const auto older_cards = [&](Host& host) {
    slow(host);
    for_all_eight([&](int i) { pci_of(host, rail_device(i)).device = 0x101bU; });
  };
  EXPECT_EQ(odd_one_of_four(older_cards), Strings{});
}

TEST(Fleet, FindsARoceHostInAnInfinibandPool) {
  EXPECT_TRUE(
      has(odd_one_of_four([](Host& host) { host = roce_host(4); }, infiniband_host), "fleet.link-layer"));
}

TEST(Fleet, FindsOtherFirmwareAndDrivers) {
  const auto old = [](Host& host) {
    for_all_eight([&](int i) { device_of(host, rail_device(i)).firmware = "28.1.1"; });
  };
  EXPECT_EQ(odd_one_of_four(old), Strings{"fleet.firmware"});
  EXPECT_EQ(odd_one_of_four([](Host& host) { host.drivers.nvidia_version = "570.1"; }),
            Strings{"fleet.drivers"});
  EXPECT_EQ(odd_one_of_four([](Host& host) { (*host.drivers.modules)["mlx5_core"] = {}; }),
            Strings{"fleet.drivers"});
  EXPECT_EQ(odd_one_of_four([](Host& host) { host.drivers.rdma_shared_mode = false; }),
            Strings{"fleet.drivers"});
}

TEST(Fleet, FindsTheHostThatLostItsPfc) {
  const auto lossy = [](Host& host) {
    for_all_eight([&](int i) { interface_of(host, rail_interface(i)).dcb->pfc_mask = 0; });
  };
  EXPECT_EQ(odd_one_of_four(lossy), Strings{"fleet.qos"});
}

TEST(Fleet, FindsAPortInAnotherPartition) {
  const auto moved = [](Host& host) { port_of(host, "mlx5_3").pkeys = std::vector<Pkey>{{0, 0x8012}}; };
  EXPECT_EQ(odd_one_of_four(moved, infiniband_host), Strings{"fleet.pkey"});
}

TEST(Fleet, FindsWhatHasDroppedOffTheBus) {
  const auto no_nic = [](Host& host) {
    remove_device(host, "mlx5_5");
    set_variable(host, "NCCL_IB_HCA", "^=mlx5_8,mlx5_9");
  };
  EXPECT_TRUE(has(odd_one_of_four(no_nic), "fleet.rail-count"));
  const auto no_gpu = [](Host& host) {
    const std::string address = *gpu_of(host, 7).pci;
    std::erase_if(*host.pci, [&](const PciDevice& device) { return device.address == address; });
    host.nvml->gpus.pop_back();
    host.nvidia_gpus->pop_back();
  };
  EXPECT_EQ(odd_one_of_four(no_gpu), Strings{"fleet.gpu-count"});
}

TEST(Fleet, PodsOfDifferentSizesAreNoOutliers) {
  const std::vector<Host> pods{macvlan_pod(roce_host(1), 1), macvlan_pod(roce_host(2), 2),
                               macvlan_pod(roce_host(3), 3), macvlan_pod(roce_host(4), 4, {0, 1})};
  EXPECT_EQ(checks_against_last(pods), Strings{});
}

TEST(Fleet, SaysWhenTargetsAreInDifferentNvlinkDomains) {
  std::vector<Host> hosts = fleet_of(2);
  for (Host& host : hosts) for_all_eight([&](int i) { gpu_of(host, i).fabric->cluster_uuid = "7c1d"; });
  EXPECT_EQ(judge(hosts).status("fleet.nvlink-domain"), "pass");
  for_all_eight([&](int i) { gpu_of(hosts.back(), i).fabric->clique = 9; });
  EXPECT_EQ(judge(hosts).status("fleet.nvlink-domain"), "info");
}

}  // namespace
}  // namespace railcheck::test
