// The machine that differs from its like.

#include "analysis/checks/areas.h"
#include "analysis/checks/peer_comparison.h"
#include "analysis/checks/qos.h"
#include "analysis/topology/devices.h"
#include "analysis/topology/nics.h"

namespace railcheck::checks {
namespace {

// For a difference that is a warning whichever way it goes.
auto warn_that(const char* consequence, const char* fix) {
  return [=](const Ballot& /*ballot*/, const Consensus& /*consensus*/) {
    return std::optional(Finding{.status = Status::warn, .consequence = consequence, .fix = fix});
  };
}

// Less than the others is a fault, and more is information.
auto fault_if_less(Status status, const char* consequence, const char* fix) {
  return [=](const Ballot& ballot, const Consensus& consensus) {
    if (ballot.amount > consensus.example->amount) return std::optional(Finding{.status = Status::info});
    return std::optional(Finding{.status = status, .consequence = consequence, .fix = fix});
  };
}

Findings check_fleet_mtu(const std::vector<CheckContext>& contexts) {
  PeerComparison comparison;
  for (const CheckContext& context : contexts) {
    for (const Nic* nic : working_rails(context)) {
      const std::optional<int> mtu = mtu_of(*nic);
      if (!mtu) continue;
      comparison.cast(std::string(name_of(nic->transport)), {&context, nic, fmt::format("MTU {}", *mtu),
                                                             static_cast<double>(*mtu), mtu_evidence(*nic)});
    }
  }
  const auto dissent = [](const Ballot& ballot, const Consensus& consensus) -> std::optional<Finding> {
    const auto usual = static_cast<int>(consensus.example->amount);
    const bool infiniband = ballot.nic->transport == Transport::infiniband;
    const bool packets_differ =
        infiniband || analysis::roce_mtu(usual) != analysis::roce_mtu(static_cast<int>(ballot.amount));
    // Without a majority it takes a difference that RDMA itself sees.
    if (!consensus.holds() && !packets_differ) return std::nullopt;
    return Finding{
        .status = Status::warn,
        .consequence = packets_differ
                           ? "Its RDMA packets have another size than its peers', and connections "
                             "between them can fail with access or length errors."
                           : "RDMA packets keep their size, but large TCP frames between them are dropped.",
        .fix = fmt::format("set the MTU to {}, here and on the switch port", usual),
        .owner = infiniband ? Owner::switch_ : network_owner(ballot.context->host),
        .remedy = consensus.holds() ? mtu_remedy(*ballot.context, *ballot.nic, usual) : Strings{}};
  };
  return comparison.count("peers have the same MTU on each rail", dissent, 2);
}

Findings check_fleet_rate(const std::vector<CheckContext>& contexts) {
  PeerComparison comparison;
  for (const CheckContext& context : contexts) {
    for (const Nic* nic : working_rails(context)) {
      const std::optional<double> gbps = nic->bandwidth.link_gbps;
      if (!gbps) continue;
      // One model of GPU is sold beside several models of NIC.
      comparison.cast(
          analysis::model_name(context.host, *nic->device) + (nic->bandwidth.lower_bound ? ", at least" : ""),
          {&context, nic, format_gbps(*gbps), *gbps, rate_evidence(*nic)});
    }
  }
  return comparison.count(
      "like machines have the same rate on each rail",
      fault_if_less(Status::fail, "A job that includes it runs at its pace.",
                    "check the cables, the switch ports' speed and, under a bond, its members"));
}

Findings check_fleet_link_layer(const std::vector<CheckContext>& contexts) {
  PeerComparison comparison;
  for (const CheckContext& context : contexts) {
    std::vector<Transport> transports;
    const Nics rails = working_rails(context);
    for (const Nic* nic : rails) transports.push_back(nic->transport);
    const Transport usual = majority_of(transports).value;
    if (usual != Transport::infiniband && usual != Transport::roce) continue;
    const Nic& nic = **find_where(rails, [&](const Nic* rail) { return rail->transport == usual; });
    const bool infiniband = usual == Transport::infiniband;
    comparison.cast("", {&context,
                         nullptr,
                         infiniband ? "InfiniBand rails" : "RoCE rails",
                         0,
                         {"cat " + port_file(nic, "link_layer"), infiniband ? "InfiniBand" : "Ethernet"}});
  }
  return comparison.count(
      "like machines are on the same kind of fabric",
      warn_that("It cannot reach them by RDMA, and needs other GID settings.",
                "take it out of this pool, or change the ports' LINK_TYPE with mlxconfig"));
}

Findings check_fleet_firmware(const std::vector<CheckContext>& contexts) {
  PeerComparison comparison;
  for (const CheckContext& context : contexts) {
    for (const Nic* nic : working_rails(context)) {
      const std::string version = nic->device->firmware.value_or("");
      if (version.empty() || nic->software) continue;
      comparison.cast(
          nic->device->board_id.value_or(analysis::model_name(context.host, *nic->device)),
          {&context, nic, "firmware " + version, 0, {"cat " + rdma_file(*nic, "fw_ver"), version}});
    }
  }
  return comparison.count("like boards have the same firmware",
                          warn_that("Releases differ in defaults and congestion control.",
                                    "flash the same firmware everywhere, then reset the card"));
}

void cast_module_version(PeerComparison& comparison, const CheckContext& context, const std::string& name) {
  const KernelModule* module = context.host.module(name);
  if (module == nullptr) return;
  if (module->version.empty()) return comparison.cast(name, {&context, nullptr, "the kernel's own " + name});
  comparison.cast(name, {&context,
                         nullptr,
                         fmt::format("{} {}", name, module->version),
                         0,
                         {fmt::format("cat /sys/module/{}/version", name), module->version}});
}

Findings check_fleet_drivers(const std::vector<CheckContext>& contexts) {
  PeerComparison comparison;
  for (const CheckContext& context : contexts) {
    if (const Fact<std::string>& kernel = context.host.box.kernel; kernel.known()) {
      comparison.cast("kernel", {&context, nullptr, "kernel " + *kernel, 0, {"uname -r", *kernel}});
    }
    if (const Fact<std::string>& version = context.host.drivers.nvidia_version; version.known()) {
      comparison.cast(
          "nvidia",
          {&context, nullptr, "NVIDIA driver " + *version, 0, {"cat /proc/driver/nvidia/version", *version}});
    }
    for (const char* name : {"mlx5_core", "bnxt_re", "ionic_rdma", "irdma", "efa", "amdgpu"}) {
      cast_module_version(comparison, context, name);
    }
    if (const Fact<bool>& shared = context.host.drivers.rdma_shared_mode; shared.known()) {
      const std::string mode = *shared ? "shared" : "exclusive";
      comparison.cast(
          "mode",
          {&context, nullptr, fmt::format("RDMA in {} mode", mode), 0, {"rdma system", "netns " + mode}});
    }
  }
  return comparison.count("like machines have the same kernel and drivers",
                          warn_that("A fault that shows only on this machine may come from that.",
                                    "bring it in line with the others"));
}

Findings check_fleet_qos(const std::vector<CheckContext>& contexts) {
  PeerComparison comparison;
  for (const CheckContext& context : contexts) {
    for (const Nic* nic : working_rails(context, Transport::roce)) {
      const analysis::QosChain chain = analysis::qos_chain(*nic);
      if (!chain.dcb.known()) continue;
      Strings priorities;
      for (const int priority : analysis::priorities_in(chain.dcb->pfc_mask))
        priorities.push_back(std::to_string(priority));
      std::string value = priorities.empty() ? "no PFC" : "PFC on priority " + list_of(priorities);
      if (!priorities.empty())
        value += fmt::format(" under {} trust", name_of(analysis::trust_of(*chain.dcb)));
      const bool own = context.host.settled_by.empty();
      comparison.cast(
          "", {&context,
               nic,
               value,
               0,
               {own ? fmt::format("dcb pfc show dev {} prio-pfc", shell_quote(chain.interface->name)) : ""}});
    }
  }
  const auto dissent = [](const Ballot& ballot, const Consensus& consensus) {
    const bool drops = loses_protection(*ballot.context, {ballot.nic, analysis::qos_chain(*ballot.nic)},
                                        *analysis::qos_chain(*consensus.example->nic).dcb);
    return std::optional(Finding{
        .status = drops ? Status::fail : Status::warn,
        .consequence = "The switches are set up for the others, so this one's packets are not protected.",
        .fix = "apply the same QoS settings; with `priority` in a policy, `railcheck fix` writes them"});
  };
  return comparison.count("like machines have the same PFC and trust settings", dissent);
}

Findings check_fleet_pkeys(const std::vector<CheckContext>& contexts) {
  PeerComparison comparison;
  for (const CheckContext& context : contexts) {
    for (const Nic* nic : working_rails(context, Transport::infiniband)) {
      const std::vector<Pkey>& keys = nic->port->pkeys.or_empty();
      if (keys.empty() || keys.front().index != 0) continue;
      comparison.cast("",
                      {&context,
                       nic,
                       fmt::format("partition 0x{:04x}", keys.front().partition()),
                       0,
                       {"cat " + port_file(*nic, "pkeys/0"), fmt::format("0x{:04x}", keys.front().value)}});
    }
  }
  return comparison.count("like machines are in the same InfiniBand partition",
                          warn_that("Packets between different partitions are dropped in silence.",
                                    "put its ports in the others' partition, in the subnet manager"));
}

// Machines of another make may rightly have another number, and pods have what they asked for.
std::string same_make(const CheckContext& context) { return context.host.box.product.value_or(""); }

Findings check_fleet_gpu_count(const std::vector<CheckContext>& contexts) {
  PeerComparison comparison;
  for (const CheckContext& context : contexts) {
    const size_t gpus = context.host.pci.known() ? analysis::pci_gpus(context.host).size() : 0;
    if (gpus > 0)
      comparison.cast(same_make(context),
                      {&context, nullptr, count_of(gpus, "GPU"), static_cast<double>(gpus)});
  }
  return comparison.count(
      "like machines have the same number of GPUs",
      fault_if_less(Status::warn, "A GPU has probably dropped off the PCI bus.",
                    "look for Xid and PCIe errors in the kernel's log; power-cycle the machine"));
}

Findings check_fleet_rail_count(const std::vector<CheckContext>& contexts) {
  PeerComparison comparison;
  for (const CheckContext& context : contexts) {
    const size_t rails = context.topology.rails().size();
    const std::string pod = in_pod(context.host)
                                ? fmt::format("{} {}", context.host.target.role, context.topology.gpus.size())
                                : "";
    if (!context.host.rdma.hidden()) {
      comparison.cast(same_make(context) + pod,
                      {&context, nullptr, count_of(rails, "rail"), static_cast<double>(rails)});
    }
  }
  return comparison.count(
      "like targets have the same number of rails",
      fault_if_less(Status::fail, "Its GPUs share the rails that are left, and the job runs at their pace.",
                    "find the missing NIC; `railcheck show nics` gives each port's role and the reason"));
}

Findings check_nvlink_domains(const std::vector<CheckContext>& contexts) {
  NameMap<Strings> members;
  for (const CheckContext& context : contexts) {
    const Gpu* gpu = find_where(context.topology.gpus, [](const Gpu& of) { return !of.domain.empty(); });
    if (gpu != nullptr) members[gpu->domain].push_back(context.host.target.name);
  }
  if (members.empty() || (members.size() == 1 && members.begin()->second.size() == 1)) return {};
  if (members.size() == 1) return {passed("all targets are in one NVLink domain")};
  Findings found;
  for (const auto& [domain, targets] : members) {
    for (const std::string& target : targets) {
      found.push_back(
          {.status = Status::info,
           .target = target,
           .summary = fmt::format("is in one of {} NVLink domains: {}", members.size(), domain),
           .observed = domain,
           .consequence =
               "Traffic between domains takes the NICs. Keep each tensor- or expert-parallel group "
               "inside one, by the node label nvidia.com/gpu.clique."});
    }
  }
  return found;
}

}  // namespace

std::vector<Check> fleet_checks() {
  return {
      {.id = "fleet.mtu",
       .title = "Peers have the same MTU on each rail",
       .why = "Ends that disagree can fail to connect. Two machines are enough if their RDMA MTUs differ.",
       .on_fleet = check_fleet_mtu,
       .yields_to = "port.mtu, port.gid"},
      {.id = "fleet.rate",
       .title = "Like machines have the same rate on each rail",
       .why = "A machine whose rails are all slow agrees with itself; only its peers show it.",
       .on_fleet = check_fleet_rate,
       .yields_to = "port.rate, bond.members, fleet.link-layer"},
      {.id = "fleet.link-layer",
       .title = "Like machines are all on InfiniBand, or all on RoCE",
       .why = "A RoCE host in an InfiniBand pool fails every transfer.",
       .on_fleet = check_fleet_link_layer},
      {.id = "fleet.firmware",
       .title = "Like boards have the same firmware",
       .why = "A replaced card often keeps its factory firmware.",
       .on_fleet = check_fleet_firmware,
       .yields_to = "port.firmware"},
      {.id = "fleet.drivers",
       .title = "Like machines have the same kernel, drivers and RDMA namespace mode",
       .why = "A machine that missed an update fails in ways that the others do not.",
       .on_fleet = check_fleet_drivers},
      {.id = "fleet.qos",
       .title = "Like machines have the same PFC and trust settings",
       .why = "These settings do not survive a reboot, and one lossy machine looks healthy on its own.",
       .on_fleet = check_fleet_qos,
       .yields_to = "qos.pfc, qos.trust"},
      {.id = "fleet.pkey",
       .title = "Like machines are in the same InfiniBand partition",
       .why = "Packets between partitions are dropped in silence.",
       .on_fleet = check_fleet_pkeys,
       .yields_to = "port.pkey"},
      {.id = "fleet.gpu-count",
       .title = "Like machines have the same number of GPUs",
       .why = "A GPU that has dropped off the bus leaves no trace on its own machine.",
       .on_fleet = check_fleet_gpu_count,
       .yields_to = "gpu.count"},
      {.id = "fleet.rail-count",
       .title = "Like targets have the same number of rails",
       .why = "A NIC that has dropped off the bus leaves no port that could be seen to be down.",
       .on_fleet = check_fleet_rail_count,
       .yields_to = "rdma.devices, rdma.rail-count"},
      {.id = "fleet.nvlink-domain",
       .title = "Which multi-node NVLink domain each target is in (information)",
       .why = "Targets in different domains or cliques reach each other only through their NICs.",
       .on_fleet = check_nvlink_domains},
  };
}

}  // namespace railcheck::checks
