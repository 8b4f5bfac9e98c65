// Whether each library's list of devices selects the rails, and nothing else.

#include "analysis/checks/rails.h"
#include "analysis/checks/workload/libraries.h"
#include "analysis/workload/libraries.h"
#include "analysis/workload/selection.h"

namespace railcheck::analysis::checks {
namespace {

Finding list_fault(const CheckContext& context, const LibraryPlan& plan, Status status, std::string_view what,
                   std::string why) {
  const std::string who = plan.device_list ? plan.device_list->text() : plan.name + ", given no device list,";
  return about(context, plan.device_list,
               {.status = status,
                .subject = plan.name,
                .summary = fmt::format("{} {}", who, what),
                .expected = nic_names(open_rails(context)),
                .basis = "the rails of this target",
                .consequence = std::move(why),
                .fix = list_fix(plan)});
}

// Why an entry matches no device, where its spelling shows it.
std::string why_entry_is_dead(const LibraryPlan& plan, const DeviceEntry& entry) {
  if (plan.kind == LibraryKind::ucx && entry.name.starts_with('^') && !version_at_least(plan.version, "1.21"))
    return "UCX before 1.21 cannot exclude devices.";
  if (entry.name.starts_with('^')) return "Only a leading ^ excludes, and it covers the whole list.";
  if (entry.name.starts_with('=')) {
    return plan.kind == LibraryKind::nccl ? "Only a leading = asks for exact names."
                                          : "Names are always exact here, and = is part of one.";
  }
  if (plan.kind == LibraryKind::ucx && contains(entry.name, "["))
    return "UCX reads one range such as [0-7] in a name, and only from 1.22 on.";
  if (entry.name.find_first_of("*?") != std::string::npos) return "The list does not support wildcards.";
  if (entry.name.find_first_of(" \t\"'") != std::string::npos) return "Spaces and quotes are part of a name.";
  return "";
}

std::optional<Finding> dead_entry(const CheckContext& context, const LibraryPlan& plan) {
  const DeviceList list = parsed_device_list(plan);
  for (const DeviceEntry& entry : list.entries) {
    const auto matches = [&](const Nic& nic) {
      return list.matches(entry, nic.device->name, nic.port->number);
    };
    if (any_of(context.topology.nics, matches) || context.host.interface(entry.name) != nullptr) continue;
    // To exclude what is not there, or to list what only other nodes have, is harmless in itself.
    const std::string why = why_entry_is_dead(plan, entry);
    if (why.empty()) continue;
    return list_fault(context, plan, Status::warn,
                      fmt::format("has an entry that matches nothing: '{}'", entry.text), why);
  }
  return std::nullopt;
}

// A name that is a device's own was surely not meant as a prefix of others.
std::optional<Finding> prefix_accident(const CheckContext& context, const LibraryPlan& plan) {
  const DeviceList list = parsed_device_list(plan);
  DeviceList exact = list;
  exact.exact = true;
  std::vector<const Nic*> caught;
  for (const Nic* nic : verbs_ports(context.topology)) {
    const auto catches = [&](const DeviceEntry& entry) {
      return context.host.rdma_device(entry.name) != nullptr &&
             list.matches(entry, nic->device->name, nic->port->number);
    };
    const bool differs = selects(list, *nic) != selects(exact, *nic);
    const bool matters = (nic->role == NicRole::rail) == list.exclude;
    if (differs && matters && any_of(list.entries, catches)) caught.push_back(nic);
  }
  if (caught.empty()) return std::nullopt;
  return list_fault(context, plan, Status::warn,
                    fmt::format("also {} {}", list.exclude ? "excludes" : "selects", nic_names(caught)),
                    "Each name in the list matches as a prefix, unless the list begins with = or ^=.");
}

std::optional<Finding> stray_ports(const CheckContext& context, const LibraryPlan& plan) {
  const std::vector<const PortPlan*> busy = plan.busy_ports();
  const std::vector<const Nic*> rails = open_rails(context);
  std::vector<const Nic*> strays;
  bool carries = false;
  bool mixed = false;
  for (const PortPlan& port : plan.ports) {
    if (port.nic->role == NicRole::rail || (!has(busy, &port) && !plan.device_list)) continue;
    strays.push_back(port.nic);
    carries = carries || has(busy, &port);
    mixed = mixed || (!rails.empty() && port.nic->transport != rails.front()->transport);
  }
  if (strays.empty() || rails.empty()) return std::nullopt;
  const bool only_strays = !any_of(busy, &PortPlan::is_rail);
  const std::string why = fmt::format(
      "{} is not a rail: {}. {}", strays.front()->name, strays.front()->role_reason,
      carries ? "Traffic will use that port." : "Traffic uses that port when a rail is busy or down.");
  return list_fault(context, plan, only_strays || (mixed && carries) ? when_broken(plan) : Status::warn,
                    fmt::format("selects {}{}", nic_names(strays),
                                mixed ? ", of another link layer than the rails" : ", off the rails"),
                    why);
}

std::optional<Finding> mixed_link_layers(const CheckContext& context, const LibraryPlan& plan) {
  std::vector<const Nic*> infiniband;
  std::vector<const Nic*> ethernet;
  for (const PortPlan* port : plan.busy_ports()) {
    (port->nic->transport == Transport::infiniband ? infiniband : ethernet).push_back(port->nic);
  }
  if (infiniband.empty() || ethernet.empty()) return std::nullopt;
  return list_fault(context, plan, Status::warn, "mixes InfiniBand and Ethernet ports",
                    fmt::format("{} cannot connect to {}.", nic_names(infiniband), nic_names(ethernet)));
}

std::optional<Finding> skipped_names(const CheckContext& context, const LibraryPlan& plan) {
  if (plan.kind != LibraryKind::nvshmem) return std::nullopt;
  const NameFilter filter = nvshmem_name_filter(plan);
  std::vector<const Nic*> skipped = open_rails(context);
  std::erase_if(skipped, [&](const Nic* rail) { return filter.admits(*rail); });
  if (skipped.empty()) return std::nullopt;
  return Finding{.status = Status::warn,
                 .subject = plan.name,
                 .summary = fmt::format("NVSHMEM skips {}: {}", filter.skipped(), nic_names(skipped)),
                 .fix = name_filter_fix(plan),
                 .owner = Owner::pod};
}

constexpr std::string_view kDeepEpMapping = "DEEP_EP_DEVICE_TO_HCA_MAPPING";

bool is_mapped_by_deepep(const CheckContext& context, const LibraryPlan& plan) {
  return plan.kind == LibraryKind::nvshmem && context.host.variable(kDeepEpMapping) != nullptr;
}

// What is wrong with the entries GPU:DEVICE[:PORT]; empty if nothing is.
std::string mapping_fault(const CheckContext& context, const LibraryPlan& plan, std::string_view mapping) {
  NameMap<std::string_view> devices;
  for (const std::string_view entry : split(mapping, ',')) {
    const std::vector<std::string_view> parts = split(entry, ':');
    if (parts.size() > 1) devices[std::string(trim(parts[0]))] = parts[1];
  }
  const std::vector<const Nic*> rails = open_rails(context);
  std::vector<const Nic*> idle = rails;
  std::string shared;
  for (const GpuPlan& gpu : plan.gpus) {
    const std::string_view* device = lookup(devices, std::to_string(gpu.gpu->index));
    if (device == nullptr) return "has no entry for " + gpu.gpu->name;
    const auto is_it = [&](const Nic* rail) { return rail->device->name == *device; };
    // A rail that is down is the port check's finding.
    if (any_of(context.topology.rails(), [&](const Nic* rail) { return is_it(rail) && is_down(*rail); }))
      continue;
    if (!any_of(rails, is_it))
      return fmt::format("gives {} the device {}, which is not one of this target's working rails",
                         gpu.gpu->name, *device);
    if (std::erase_if(idle, is_it) == 0) shared = *device;
  }
  if (shared.empty() || idle.empty()) return "";
  return fmt::format("gives {} to several GPUs, and leaves {} idle", shared, nic_names(idle));
}

// Only some builds of DeepEP read the variable, llm-d's among them, so a mistake in it only warns.
std::optional<Finding> deepep_mapping(const CheckContext& context, const LibraryPlan& plan) {
  if (!is_mapped_by_deepep(context, plan)) return std::nullopt;
  const Setting setting{.name = std::string(kDeepEpMapping), .value = *context.host.variable(kDeepEpMapping)};
  const std::string fault = mapping_fault(context, plan, setting.value);
  if (fault.empty()) return std::nullopt;
  return about(context, setting,
               {.status = Status::warn,
                .summary = fmt::format("{} {}", kDeepEpMapping, fault),
                .consequence = "A DeepEP that reads it gives each GPU that device alone.",
                .fix = "give each GPU the rail that `railcheck show topo` lists beside it"});
}

// A short list is no fault while each GPU still has a near port of its own.
std::optional<Finding> idle_rails(const CheckContext& context, const LibraryPlan& plan) {
  const std::vector<const Nic*> rails = open_rails(context);
  const std::vector<const PortPlan*> busy = plan.busy_ports();
  std::vector<const Nic*> idle;
  Strings deprived;
  for (const GpuPlan& gpu : plan.gpus) {
    if (gpu.nics.empty() || !gpu.path || context.topology.hidden_switches) continue;
    const auto shares = [&](const GpuPlan& other) {
      return &other != &gpu && has(other.nics, gpu.nics.front());
    };
    const bool near = gpu.path <= std::max(gpu.gpu->path.value_or(PciPath::SYS), PciPath::PXB);
    if (near && !any_of(plan.gpus, shares)) continue;
    for (const size_t index : gpu.gpu->nics) {
      const Nic* own = &context.topology.nics[index];
      if (!has(rails, own) || has(busy, plan.port(*own))) continue;
      add_unique(idle, own);
      add_unique(deprived, gpu.gpu->name);
    }
  }
  if (idle.empty() || is_mapped_by_deepep(context, plan)) return std::nullopt;
  Finding finding =
      list_fault(context, plan, Status::warn, fmt::format("leaves {} idle", nic_names(idle)),
                 fmt::format("{} must share another port, or use a distant one.", list_of(deprived)));
  if (plan.port(*idle.front()) != nullptr) {
    finding.consequence +=
        " DeepEP's normal kernels make each GPU the first PE of its own team, so every GPU chooses the same "
        "port.";
    finding.fix = "give each rank the list that `railcheck env --for deepep --gpu N` prints";
  }
  return finding;
}

// What only a recent UCX understands, where its version was not seen.
std::optional<Finding> recent_ucx_grammar(const CheckContext& context, const LibraryPlan& plan) {
  if (plan.kind != LibraryKind::ucx || !plan.version.empty() || !plan.device_list) return std::nullopt;
  const DeviceList old = parse_ucx_devices(plan.device_list->value, "1.20");
  if (!any_of(plan.ports, [&](const PortPlan& port) { return !selects(old, *port.nic); }))
    return std::nullopt;
  return list_fault(context, plan, Status::warn, "needs a recent UCX",
                    "UCX before 1.21 matches only the form mlx5_0:1, and ranges need 1.22. railcheck could "
                    "not see this UCX's version.");
}

// UCX opens every port that its list admits, even one that will carry nothing.
std::optional<Finding> ports_opened_needlessly(const CheckContext& context, const LibraryPlan& plan) {
  if (plan.kind != LibraryKind::ucx || plan.device_list || open_rails(context).empty()) return std::nullopt;
  std::vector<const Nic*> others = transformed(plan.ports, &PortPlan::nic);
  std::erase_if(others, [](const Nic* nic) { return nic->role == NicRole::rail; });
  if (others.empty()) return std::nullopt;
  return list_fault(context, plan, Status::info, "also opens " + nic_names(others),
                    "Those ports are not rails. If UCX cannot set one up, NIXL stops with NIXL_ERR_BACKEND.");
}

}  // namespace

// One list is one cause: the worst symptom speaks for it, and among equals the most specific.
Findings library_devices(const CheckContext& context, const LibraryPlan& plan) {
  // A rail that is lost to its GID is the GID check's finding.
  if (plan.wire != Wire::rdma || any_of(plan.ports_without_gid, &PortPlan::is_rail)) return {};
  std::optional<Finding> worst;
  for (const auto rule : {deepep_mapping, dead_entry, prefix_accident, skipped_names, stray_ports,
                          mixed_link_layers, ports_opened_needlessly, idle_rails, recent_ucx_grammar}) {
    std::optional<Finding> found = rule(context, plan);
    if (found && (!worst || severity_rank(found->status) < severity_rank(worst->status)))
      worst = std::move(found);
  }
  return or_pass(worst ? Findings{*worst} : Findings{}, passed(plan.name + " selects the right ports"),
                 plan.wire_doubt.empty());
}

}  // namespace railcheck::analysis::checks
