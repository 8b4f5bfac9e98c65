#include <fmt/core.h>

#include <array>

#include "analysis/topology/data_direct.h"
#include "analysis/workload/endpoints.h"
#include "analysis/workload/gid_choice.h"
#include "analysis/workload/libraries.h"
#include "analysis/workload/selection.h"
#include "base/text.h"

namespace railcheck::analysis {
namespace {

constexpr size_t kNcclMaxPorts = 32;
constexpr std::array kNumberedLevels{NcclPath::LOC, NcclPath::PIX, NcclPath::PXB, NcclPath::PHB,
                                     NcclPath::SYS};
constexpr int kDeepEpRevisionASl = 3;

// NCCL takes Broadcom's nested switches for one, and RCCL those inside a GPU.
Fact<bool> crosses_switches(const GpuPlan& gpu, const Host& host) {
  constexpr uint32_t kVendorBroadcomSwitch = 0x1000;
  const PciDevice* nic = gpu.nics.front()->pci;
  if (gpu.path != PciPath::PXB || gpu.gpu->vendor != kVendorNvidia || gpu.gpu->pci == nullptr ||
      nic == nullptr || host.workload.topology_file.known()) {
    return false;
  }
  const std::vector<const PciDevice*> bridges = bridges_between(host, *gpu.gpu->pci, *nic);
  Fact<bool> crosses = !bridges.empty();
  for (const PciDevice* bridge : bridges) {
    if (bridge->vendor.is(kVendorBroadcomSwitch)) return false;
    if (!bridge->vendor.known()) crosses = bridge->vendor.gap();
  }
  return crosses;
}

// The nearest that NCCL may take the GPU's NIC to be. Beside C2C, a NIC can have a direct path that sysfs
// hides.
NcclPath level_of(const GpuPlan& gpu, const Settings& settings, const Host& host) {
  const bool c2c = gpu.gpu->has_c2c() || is_gb300(*gpu.gpu);
  const NcclPath path =
      nccl_path(gpu.path.value_or(PciPath::PIX), c2c && settings.integer("NCCL_NET_GDR_C2C") != 0);
  if (path > NcclPath::P2C) return path;
  return !c2c && crosses_switches(gpu, host).is(true) ? NcclPath::PXB : NcclPath::PIX;
}

void limit_gpudirect_distance(LibraryPlan& plan, const Host& host) {
  const Setting* setting = plan.settings.given("NCCL_NET_GDR_LEVEL");
  const std::optional<NcclPath> limit = nccl_level(plan.settings.value("NCCL_NET_GDR_LEVEL"));
  for (GpuPlan& gpu : plan.gpus) {
    if (gpu.nics.empty() || gpu.gpudirect == false) continue;
    if (!gpu.path && limit != NcclPath::LOC) {
      gpu.gpudirect.reset();
      gpu.gpudirect_reason = "the PCI path was not seen";
      continue;
    }
    const NcclPath level = level_of(gpu, plan.settings, host);
    if (level == NcclPath::PIX && limit == NcclPath::PIX) {
      if (const Fact<bool> crosses = crosses_switches(gpu, host); crosses.hidden())
        gpu.switches_gap = crosses.gap();
    }
    if (level <= limit.value_or(NcclPath::PXB)) continue;
    if (level <= NcclPath::PXB) {
      block_gpudirect(gpu, *setting);
    } else {
      gpu.gpudirect = false;
      gpu.gpudirect_reason = fmt::format("{} is beyond {}", name_of(*gpu.path),
                                         limit ? setting->text() : "the default level, PXB");
    }
  }
}

const WorkloadLibrary* network_plugin(const LibraryPlan& plan, const Host& host) {
  return lower(plan.settings.value("NCCL_NET_PLUGIN")) == "none" ? nullptr : host.library("nccl-net");
}

bool lacks_network_plugin(const Host& host) {
  const Fact<WorkloadLibrary>* found = lookup(host.workload.libraries, "nccl-net");
  return found != nullptr && found->is_absent();
}

// NCCL does not start unless some network has the name that NCCL_NET gives.
void plan_named_network(LibraryPlan& plan, const Host& host) {
  const Setting& setting = *plan.settings.given("NCCL_NET");
  if (network_plugin(plan, host) != nullptr) {
    plan.wire = Wire::plugin;
    plan.wire_reason = setting.text();
  } else if (plan.library != nullptr && lacks_network_plugin(host)) {
    obstruct(plan, Wire::none, Obstacle::disabled,
             setting.text() + " is neither IB nor Socket, and no plug-in is installed", setting);
  } else {
    plan.wire_reason = setting.text() + " needs a plug-in, which was not seen";
  }
}

void plan_efa(LibraryPlan& plan, const Topology& topology, const std::vector<const Nic*>& efa) {
  const WorkloadLibrary* plugin = network_plugin(plan, *topology.host);
  // NVIDIA's images carry HPC-X's plug-in under the same file name.
  if (plugin != nullptr && contains(plugin->path, "nccl_rdma_sharp")) {
    obstruct(plan, Wire::tcp, Obstacle::no_plugin,
             "EFA needs the aws-ofi-nccl plug-in, but HPC-X's is found first");
  } else if (plugin != nullptr) {
    plan.wire = Wire::plugin;
    plan.wire_reason = plugin->path;
    for (const Nic* nic : efa) plan.ports.push_back({nic});
  } else if (lower(plan.settings.value("NCCL_NET_PLUGIN")) == "none") {
    obstruct(plan, Wire::tcp, Obstacle::disabled, "NCCL_NET_PLUGIN=none leaves EFA unused",
             plan.settings.first_of({"NCCL_NET_PLUGIN"}));
  } else if (lacks_network_plugin(*topology.host)) {
    obstruct(plan, Wire::tcp, Obstacle::no_plugin,
             "EFA needs the aws-ofi-nccl plug-in, which is not installed");
  } else {
    plan.wire_reason = "EFA needs the aws-ofi-nccl plug-in, which was not seen";
  }
}

void choose_network(LibraryPlan& plan, const Topology& topology) {
  const std::string network = lower(plan.settings.value("NCCL_NET"));
  const Wire fallback = network == "ib" ? Wire::none : Wire::tcp;
  std::vector<const Nic*> efa = topology.rails();
  std::erase_if(efa, [](const Nic* nic) { return nic->transport != Transport::efa; });

  if (network == "socket") {
    const Setting& setting = *plan.settings.given("NCCL_NET");
    obstruct(plan, Wire::tcp, Obstacle::disabled, setting.text() + " turns RDMA off", setting);
  } else if (!efa.empty()) {
    plan_efa(plan, topology, efa);
  } else if (!network.empty() && !network.starts_with("ib") && network != "rocm-ib") {
    plan_named_network(plan, *topology.host);
  } else if (plan.settings.integer("NCCL_IB_DISABLE").value_or(0) != 0) {
    const Setting& setting = *plan.settings.given("NCCL_IB_DISABLE");
    obstruct(plan, fallback, Obstacle::disabled, setting.text() + " turns RDMA off", setting);
  } else {
    select_ports(plan, topology, verbs_ports(topology), parsed_device_list(plan), fallback);
    if (plan.ports.size() > kNcclMaxPorts) plan.ports.resize(kNcclMaxPorts);
  }
}

void address_infiniband_ports(LibraryPlan& plan) {
  for (PortPlan& port : plan.ports) {
    if (port.nic->transport != Transport::infiniband) continue;
    port.pkey_index = plan.settings.integer("NCCL_IB_PKEY").value_or(0);
    const Gid* routable = routable_infiniband_gid(*port.nic->port, plan.settings);
    if (routable == nullptr || !version_at_least(plan.version, "2.22")) continue;
    port.gid = routable;
    port.gid_index = routable->index;
  }
}

Marking marking_of(const LibraryPlan& plan, int default_class) {
  const auto number = [&](const std::optional<Setting>& setting) {
    const int64_t value = setting ? setting->integer().value_or(-1) : -1;
    return static_cast<int>((value < 0 ? default_class : value) % 256);
  };
  return {number(plan.tos_setting), number(plan.sl_setting) % 16, plan.gpu_initiated};
}

}  // namespace

std::optional<NcclPath> nccl_level(std::string_view value) {
  if (const std::optional<NcclPath> level = enum_named<NcclPath>(value)) return level;
  const bool numbered = !value.empty() && parse_uint(value.substr(0, 1));
  const double number = numbered ? leading_number(value).value_or(0) : -1;
  if (number < 0) return std::nullopt;
  return kNumberedLevels.at(static_cast<size_t>(std::min(number, 4.0)));
}

void plan_nccl(LibraryPlan& plan, const Topology& topology) {
  const Settings& settings = plan.settings;
  plan.device_list = settings.first_of({"NCCL_IB_HCA"});
  plan.tos_setting = settings.first_of({"NCCL_IB_TC"});
  plan.sl_setting = settings.first_of({"NCCL_IB_SL"});
  plan.endpoint = bootstrap_endpoint(*topology.host, settings, "NCCL_SOCKET_IFNAME", "NCCL_SOCKET_FAMILY");
  choose_network(plan, topology);

  const GidSearch search = gid_search(settings, "NCCL_IB_");
  const bool searches = version_at_least(plan.version, "2.21");
  choose_gids(plan, "NCCL_IB_GID_INDEX",
              [&](const RdmaPort& port) { return searches ? nccl_gid(port, search) : 0; });
  address_infiniband_ports(plan);
  mark_ports(plan, marking_of(plan, 0));
  deal_ports(plan, topology);
  const bool dmabuf = settings.integer("NCCL_DMABUF_ENABLE") != 0;
  find_gpudirect(plan, *topology.host, dmabuf ? std::nullopt : settings.first_of({"NCCL_DMABUF_ENABLE"}));
  // RCCL raises the level by itself on the machines that it knows.
  if (!has_amd_gpus(topology) || settings.given("NCCL_NET_GDR_LEVEL") != nullptr)
    limit_gpudirect_distance(plan, *topology.host);
}

void plan_gin(LibraryPlan& plan, const LibraryPlan& nccl) {
  const Settings& settings = plan.settings;
  plan.gpu_initiated = true;
  plan.wire = nccl.wire == Wire::tcp ? Wire::none : nccl.wire;
  plan.wire_reason = nccl.wire_reason;
  plan.device_list = nccl.device_list;
  plan.gid_setting = nccl.gid_setting;
  plan.ports = nccl.ports;
  plan.gpus = nccl.gpus;
  plan.endpoint = nccl.endpoint;

  // DeepEP hands NCCL one number, which serves as both the service level and the ToS byte.
  const std::string_view gin_class =
      version_at_least(nccl.version, "2.30.7") ? "NCCL_GIN_IB_TC" : "NCCL_IB_TC";
  plan.tos_setting =
      settings.first_of({gin_class, "NCCL_IB_TC", "EP_OVERRIDE_RDMA_SL", "EP_DEFAULT_RDMA_SL"});
  plan.sl_setting = settings.first_of({"NCCL_IB_SL", "EP_OVERRIDE_RDMA_SL", "EP_DEFAULT_RDMA_SL"});
  const bool revision_a = plan.library != nullptr && has(plan.library->features.or_empty(), "revision-a");
  mark_ports(plan, marking_of(plan, revision_a ? kDeepEpRevisionASl : 0));
}

}  // namespace railcheck::analysis
