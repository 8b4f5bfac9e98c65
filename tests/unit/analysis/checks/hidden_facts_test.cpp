// Hiding a fact never turns a failure into a pass: either a failure remains, or an unknown gives the reason
// for which that very fact is hidden. RAILCHECK_SEED picks another rail, and another sample of the faults;
// RAILCHECK_SEED=all tries every fault, and every fact by itself.

#include <functional>
#include <random>
#include <set>

#include "base/process.h"
#include "base/units.h"
#include "unit/analysis/checks/host_checks.h"
#include "unit/analysis/checks/workload/alarms.h"

namespace railcheck::test {
namespace {

constexpr const char* kHiddenByTest = "the test hid it";

struct PlantedFault {
  std::string check;
  Host host;
  Policy policy;
};

void lose_peer_memory(Host& host) {
  host.drivers.modules->erase("nvidia_peermem");
  host.drivers.peer_memory_clients->clear();
}

void cut_nvlinks(NvmlGpu& gpu) {
  for (Nvlink& link : *gpu.nvlinks) link.active = false;
}

// Faults on one rail, its GPU or the whole host. Each is built only when its turn comes.
class FaultTable {
 public:
  explicit FaultTable(int rail) : rail_(rail) {
    add_port_faults();
    add_bond_and_route_faults();
    add_pcie_faults();
    add_gpu_faults();
    add_qos_faults();
    add_library_faults();
    add_container_faults();
  }

  std::vector<std::pair<std::string, std::function<PlantedFault()>>> faults;

 private:
  using Make = std::function<Host()>;

  void add(const std::string& check, const Make& make, const std::function<void(Host&)>& spoil,
           const Policy& policy = crossing({Stack::nccl})) {
    faults.emplace_back(check, [=] {
      Host host = make();
      spoil(host);
      return PlantedFault{check, host, policy};
    });
  }

  void add_setting(const std::string& check, const Make& make, const std::string& name,
                   const std::string& value, Stack stack = Stack::nccl) {
    add(check, make, [=](Host& h) { set_variable(h, name, value); }, crossing({stack}));
  }

  void add_port_faults() {
    add("rdma.devices", roce_, [](Host& h) { h.rdma->clear(); });
    add("rdma.rail-count", roce_, [this](Host& h) { remove_device(h, nic_); }, {.rails = 8});
    for (const Make& make : {roce_, infiniband_, Make([] { return idle(infiniband_host()); })}) {
      add("port.state", make, [this](Host& h) { take_down(h, nic_); }, {});
      add("port.rate", make, [this](Host& h) { set_rate(h, nic_, 200); }, {});
    }
    add("port.rate", roce_, [](Host&) {}, {.rail_gbps = 800});
    add("port.mtu", roce_, [this](Host& h) { interface_of(h, net_).mtu = 1500; }, {.mtu = 9000});
    add("port.mtu", infiniband_, [this](Host& h) { verbs_of(h, nic_).ports[0].active_mtu = 1024; },
        {.mtu = 4096});
    add("port.gid", roce_, [this](Host& h) { set_address(h, net_, ""); }, {});
    add("port.gid", roce_, [this](Host& h) {
      std::erase_if(*port_of(h, nic_).gids, [](const Gid& gid) { return gid.type.is(GidType::v2); });
    });
    add(
        "port.gid", [this] { return macvlan_pod(roce_host(), 1, {rail_}); },
        [this](Host& h) {
          Host node = roce_host();
          h.network.interfaces->pop_back();
          port_of(h, nic_).gids = port_of(node, nic_).gids;
        });
    add("port.guid", infiniband_, [this](Host& h) {
      take_down(h, nic_);
      device_of(h, nic_).node_guid = "0000:0000:0000:0000";
    });
  }

  void add_bond_and_route_faults() {
    const Make bonded = [] { return bonded_host(); };
    add("bond.members", bonded, [this](Host& h) { take_member_down(h, net_ + "b"); });
    add("bond.members", bonded, [this](Host& h) {
      BondMember& member = interface_of(h, fmt::format("bond{}", rail_)).bond->members[1];
      member.aggregator = 2;
      member.active = false;
    });
    add("port.rate", bonded, [this](Host& h) {
      take_member_down(h, net_ + "b");
      h = macvlan_pod(h);
    });
    add("route.egress", roce_, [this](Host& h) { set_address(h, net_, "10.100.1.1/16"); });
    add("route.egress", roce_, [this](Host& h) { set_address(h, net_, "10.0.1.1/16"); });
  }

  void add_pcie_faults() {
    add("pcie.link-width", roce_, [this](Host& h) { pci_of(h, nic_).link.width = 8; });
    add("pcie.link-width", infiniband_, [this](Host& h) { pci_of(h, gpu_).link.width = 4; });
    add("pcie.link-speed", infiniband_, [this](Host& h) { pci_of(h, nic_).link.speed_gts = 16.0; });
    add("pcie.link-speed", roce_, [this](Host& h) {
      pci_of(h, gpu_).link.speed_gts = 5.0;
      gpu_of(h, rail_).pcie_generation = 2;
      gpu_of(h, rail_).utilization_percent = 100;
    });
    add("pcie.bandwidth", roce_, [this](Host& h) { pci_of(h, nic_).link = {16.0, 16, 16.0, 16}; });
    add("pcie.acs", roce_, [this](Host& h) { bridge_above(h, gpu_).acs_control = 0x1dU; });
  }

  void add_gpu_faults() {
    add("gpu.count", roce_, [this](Host& h) { gpu_of(h, rail_).pci = failed("GPU is lost"); });
    add("gpu.count", roce_, [](Host& h) { h.nvml->gpus.pop_back(); }, {.gpus = 8});
    add(
        "gpu.nic-distance", [this] { return macvlan_pod(infiniband_host(), 1, {(rail_ + 4) % 8}); },
        [this](Host& h) {
          const Host other = macvlan_pod(infiniband_host(), 1, {rail_});
          h.nvml = other.nvml;
          h.nvidia_gpus = other.nvidia_gpus;
        });
    add("gpu.gpudirect", roce_, [](Host& h) {
      lose_peer_memory(h);
      h.drivers.nvidia_open = false;
    });
    add("gpu.gpudirect", roce_, [](Host& h) {
      lose_peer_memory(h);
      for (VerbsDevice& device : h.verbs->devices) device.dmabuf = false;
    });
    add("gpu.fabric", roce_, [](Host& h) {
      for (NvmlGpu& gpu : h.nvml->gpus) {
        gpu.fabric = GpuFabric{FabricState::not_started};
        cut_nvlinks(gpu);
      }
    });
    add("nvlink.state", roce_, [this](Host& h) { cut_nvlinks(gpu_of(h, rail_)); });
  }

  void add_qos_faults() {
    add("qos.pfc", roce_, [this](Host& h) { interface_of(h, net_).dcb->pfc_mask = 0; });
    add("qos.trust", roce_, [this](Host& h) { interface_of(h, net_).dcb->dscp_map.clear(); }, {.dscp = 26});
    add("qos.dscp-map", roce_, [this](Host& h) { interface_of(h, net_).dcb->dscp_map[26].priority = 0; },
        {.dscp = 26});
    add("qos.host-override", roce_, [this](Host& h) { port_of(h, nic_).traffic_class->global_tos = 26; });
    add_setting("nccl.traffic-class", roce_, "NCCL_IB_TC", "0");
    add_setting("ucx.traffic-class", nixl_, "UCX_IB_TRAFFIC_CLASS", "0", Stack::nixl);
    add_setting("nvshmem.traffic-class", nvshmem_, "NVSHMEM_IB_TRAFFIC_CLASS", "0", Stack::deepep);
    add_setting("deepep.traffic-class", deepep_, "NCCL_GIN_IB_TC", "0", Stack::deepep);
  }

  void add_library_faults() {
    const Policy nixl = crossing({Stack::nixl});
    add_setting("nccl.transport", roce_, "NCCL_IB_DISABLE", "1");
    add_setting("nccl.transport", roce_, "NCCL_NET", "gIB");
    add("nccl.transport", roce_,
        [](Host& h) { add_config(h, ConfigKind::nccl, "/etc/nccl.conf", {"NCCL_IB_DISABLE=1"}); });
    add(
        "nccl.transport", [] { return efa_host(); },
        [](Host& h) { h.workload.libraries["nccl-net"] = absent(); });
    add("ucx.transport", nixl_, [](Host& h) { add_library(h, "ucx", "1.19.0", {"uct_cuda"}); }, nixl);
    add("ucx.gpu-memory", nixl_, [](Host& h) { add_library(h, "ucx", "1.19.0", {"uct_ib"}); }, nixl);
    add_setting("nvshmem.transport", nvshmem_, "NVSHMEM_HCA_LIST", "ibp0:1", Stack::deepep);
    add_setting("nccl.devices", roce_, "NCCL_IB_HCA", "=mlx5_8");
    add_setting("ucx.devices", nixl_, "UCX_NET_DEVICES", "mlx5_8:1", Stack::nixl);
    add_setting("nvshmem.devices", nvshmem_, "NVSHMEM_HCA_LIST", "mlx5_8:1", Stack::deepep);
    add_setting("nccl.gid", roce_, "NCCL_IB_GID_INDEX", "9");
    add_setting("ucx.gid", nixl_, "UCX_IB_GID_INDEX", "9", Stack::nixl);
    add_setting("nvshmem.gid", nvshmem_, "NVSHMEM_IB_GID_INDEX", "9", Stack::deepep);
    add("mooncake.gid", roce_, [](Host& h) {
      h.workload.hints = {"mooncake"};
      set_variable(h, "MC_GID_INDEX", "9");
    });
    add_setting("settings.gpudirect", roce_, "NCCL_NET_GDR_LEVEL", "0");
    add("settings.gpudirect", roce_, [this](Host& h) {
      set_variable(h, "NCCL_NET_GDR_LEVEL", "PIX");
      for (const char* bus : {"a", "b"}) {
        PciDevice bridge = bridge_above(h, gpu_);
        bridge.address = fmt::format("0000:{}{}:00.0", rail_ + 1, bus);
        bridge.bridges = pci_of(h, gpu_).bridges;
        h.pci->push_back(bridge);
        pci_of(h, gpu_).bridges.push_back(bridge.address);
      }
      for (PciDevice& device : *h.pci) {
        if (device.class_code.is(0x060400U)) device.vendor = kVendorMellanox;
      }
    });
    add("settings.gpudirect", roce_, [](Host& h) {
      lose_peer_memory(h);
      set_variable(h, "NCCL_DMABUF_ENABLE", "0");
    });
    add_setting("settings.harmful", deepep_, "EP_DISABLE_GIN", "1", Stack::deepep);
    add_setting("deepep.bandwidth", deepep_, "EP_RDMA_GBS", "0", Stack::deepep);
  }

  void add_container_faults() {
    add_setting("nccl.bootstrap", infiniband_, "NCCL_SOCKET_IFNAME", "eth1");
    add_setting("nvshmem.bootstrap", nvshmem_, "NVSHMEM_BOOTSTRAP_UID_SOCK_IFNAME", "ib0", Stack::deepep);
    add("gloo.interface", infiniband_, [](Host& h) { h.network.hostname_addresses = Strings{"10.9.9.9"}; });
    add_setting(
        "nixl.side-channel", [] { return with_nixl(infiniband_host()); }, "VLLM_NIXL_SIDE_CHANNEL_HOST",
        "10.9.9.9", Stack::nixl);
    add("container.device-nodes", roce_,
        [this](Host& h) { verbs_of(h, nic_).open_error = "Permission denied"; });
    add("container.verbs", roce_, [](Host& h) { h.verbs->devices.clear(); });
    add("container.memlock", pod_, [](Host& h) {
      h.workload.ipc_lock = false;
      h.workload.memlock_bytes = int64_t{8 * kMiB};
    });
    add("container.shm", pod_, [](Host& h) { h.workload.shm_bytes = h.workload.shm_free_bytes = 64 * kMiB; });
  }

  int rail_;
  std::string nic_ = rail_device(rail_);
  std::string net_ = rail_interface(rail_);
  std::string gpu_ = fmt::format("GPU {}", rail_);
  Make roce_ = [] { return roce_host(); };
  Make infiniband_ = [] { return infiniband_host(); };
  Make pod_ = [] { return macvlan_pod(roce_host()); };
  Make nixl_ = [] { return with_nixl(roce_host()); };
  Make nvshmem_ = [] { return with_legacy_deepep(roce_host()); };
  Make deepep_ = [] { return with_deepep(roce_host()); };
};

// Goes through every Fact of a Host. A fact is named by its fields, as in ".rdma.ports.state", which stands
// for that fact of all the devices; with " of the rail" after it, it stands for that of one rail and its GPU
// alone.
struct FactWalk {
  int rail = 0;
  std::set<std::string> hide;
  std::set<std::string> names;

  template <typename T>
  bool is_of_the_rail(const T& part) const {
    if constexpr (std::is_same_v<T, PciDevice>)
      return part.address.starts_with(fmt::format("0000:{}", rail + 1));
    if constexpr (std::is_same_v<T, NvmlGpu>) return part.index == rail;
    if constexpr (std::is_same_v<T, RdmaDevice> || std::is_same_v<T, VerbsDevice> ||
                  std::is_same_v<T, Interface>)
      return !part.name.starts_with("eth") &&
             part.name.find(static_cast<char>('0' + rail), part.name.size() - 2) != std::string::npos;
    return false;
  }

  template <typename T>
  void walk(Fact<T>& fact, const std::string& name, bool of_rail) {
    const std::string alone = of_rail ? name + " of the rail" : name;
    names.insert({name, alone});
    if (hide.contains(name) || hide.contains(alone)) fact = denied(kHiddenByTest);
    if (fact.known()) walk(*fact, name, of_rail);
  }
  template <typename T>
  void walk(std::vector<T>& parts, const std::string& name, bool of_rail) {
    for (T& part : parts) walk(part, name, of_rail || is_of_the_rail(part));
  }
  template <typename T>
  void walk(NameMap<Fact<T>>& parts, const std::string& name, bool of_rail) {
    for (auto& [key, part] : parts) walk(part, fmt::format("{}.{}", name, key), of_rail);
  }
  template <typename T>
  void walk(std::optional<T>& part, const std::string& name, bool of_rail) {
    if (part) walk(*part, name, of_rail);
  }
  // Sixty-four entries for each interface, and no fact among them.
  void walk(Dcb& /*dcb*/, const std::string& /*name*/, bool /*of_rail*/) {}
  template <typename T>
  void walk(T& part, const std::string& name, bool of_rail) {
    if constexpr (Record<T>) {
      for_each_field(part, [&](const Marks& field, auto& member) {
        this->walk(member, name + "." + std::string(field.key), of_rail);
      });
    }
  }
};

struct Outcome {
  bool fails = false;
  bool keeps_its_failure = false;
  bool names_it = false;
};

Outcome outcome_without(const PlantedFault& fault, int rail, const Strings& facts) {
  Host host = fault.host;
  FactWalk hiding{rail, {facts.begin(), facts.end()}, {}};
  hiding.walk(host, "", false);
  EXPECT_TRUE(facts.size() > 1 || hiding.names.contains(facts[0])) << "there is no fact " << facts[0];
  const Verdicts verdicts = judge(host, fault.policy);
  Outcome outcome;
  for (const Finding& finding : verdicts.all()) {
    outcome.fails |= finding.status == Status::fail;
    outcome.keeps_its_failure |= finding.status == Status::fail && finding.check == fault.check;
    outcome.names_it |= finding.status == Status::unknown && contains(finding.summary, kHiddenByTest);
  }
  return outcome;
}

// A failure that outlasts the loss of many facts at once is taken to outlast the loss of each.
void expect_noticed(const PlantedFault& fault, int rail, const Strings& facts, bool one_by_one) {
  if (facts.size() == 1) {
    const Outcome outcome = outcome_without(fault, rail, facts);
    EXPECT_TRUE(outcome.fails || outcome.names_it) << fault.check << " passes silently without " << facts[0];
  } else if (one_by_one || !outcome_without(fault, rail, facts).keeps_its_failure) {
    const auto middle = facts.begin() + std::ssize(facts) / 2;
    expect_noticed(fault, rail, Strings(facts.begin(), middle), one_by_one);
    expect_noticed(fault, rail, Strings(middle, facts.end()), one_by_one);
  }
}

TEST(HiddenFacts, EveryPlantedFaultFails) {
  const FaultTable table(3);
  for (const auto& [check, plant] : table.faults) {
    const PlantedFault fault = plant();
    EXPECT_EQ(judge(fault.host, fault.policy).status(check), "fail") << check;
  }
}

// The sample may miss these, each of which needs a rule of its own.
TEST(HiddenFacts, OnWhichAFailureRestsIndirectlyAreNamed) {
  const NameMap<Strings> facts_by_check{
      {"port.state", {".rdma.pci of the rail", ".rdma.ports.link_layer of the rail"}},
      {"port.rate", {".rdma.hca_type of the rail", ".network.interfaces.speed_mbps"}},
      {"port.mtu", {".verbs"}},
      {"port.gid", {".network.interfaces"}},
      {"bond.members", {".network.interfaces.bond.members.aggregator"}},
      {"route.egress", {".network.interfaces.addresses"}},
      {"pcie.link-width", {".pci.device of the rail"}},
      {"pcie.link-speed", {".nvml.gpus.utilization_percent"}},
      {"pcie.bandwidth", {".rdma.ports.rate_gbps"}},
      {"gpu.count", {".nvml", ".nvml.gpus.pci"}},
      {"gpu.nic-distance", {".rdma.ports.rate_gbps"}},
      {"gpu.gpudirect", {".verbs.devices.dmabuf"}},
      {"gpu.fabric", {".nvml.gpus.fabric"}},
      {"nvlink.state", {".nvml.gpus.name of the rail"}},
      {"ucx.transport", {".workload.libraries.ucx.features"}},
      {"settings.gpudirect", {".drivers.modules", ".pci.vendor", ".pci.vendor of the rail"}},
      {"nccl.bootstrap", {".network.interfaces.running"}},
      {"gloo.interface", {".network.hostname_addresses"}},
      {"nixl.side-channel", {".network.interfaces.addresses"}},
      {"container.verbs", {".verbs"}},
      {"container.memlock", {".workload.ipc_lock"}}};
  const FaultTable table(3);
  for (const auto& [check, plant] : table.faults) {
    if (const Strings* facts = lookup(facts_by_check, check)) expect_noticed(plant(), 3, *facts, true);
  }
}

TEST(HiddenFacts, NeverTurnAFailureIntoASilentPass) {
  constexpr size_t kSampledFaults = 4;
  const std::string seed = own_variable("RAILCHECK_SEED").value_or("1");
  std::mt19937_64 random(parse_uint(seed).value_or(0));
  const int rail = 1 + static_cast<int>(random() % 7);
  FaultTable table(rail);
  std::shuffle(table.faults.begin(), table.faults.end(), random);
  if (seed != "all") table.faults.resize(std::min(kSampledFaults, table.faults.size()));
  for (const auto& [check, plant] : table.faults) {
    PlantedFault fault = plant();
    FactWalk listing{rail, {}, {}};
    listing.walk(fault.host, "", false);
    ASSERT_TRUE(listing.names.contains(".workload.variables"));
    // Apart, since a fact that one rail alone lacks sets it off from its siblings.
    Strings of_all;
    Strings of_rail;
    for (const std::string& name : listing.names) (name.ends_with("rail") ? of_rail : of_all).push_back(name);
    for (const Strings& facts : {of_all, of_rail}) expect_noticed(fault, rail, facts, seed == "all");
  }
}

}  // namespace
}  // namespace railcheck::test
