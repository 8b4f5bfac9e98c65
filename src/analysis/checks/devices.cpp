// Whether the RDMA devices are there, and agree with one another in what they are.

#include "analysis/checks/areas.h"
#include "analysis/checks/rails.h"
#include "analysis/topology/essentials.h"
#include "analysis/topology/roles.h"
#include "hardware/nic_drivers.h"

namespace railcheck::analysis::checks {
namespace {

// A card that Linux drives, but whose RDMA half has no driver loaded.
std::string missing_rdma_module(const Host& host) {
  if (!host.drivers.modules.known()) return "";
  for (const NicDriver& driver : nic_drivers()) {
    if (driver.rdma_module.empty() || host.module(driver.rdma_module) != nullptr) continue;
    const auto is_bound = [&](const PciDevice& device) { return device.driver.is(driver.pci_driver); };
    if (any_of(host.pci.or_empty(), is_bound)) return std::string(driver.rdma_module);
  }
  return "";
}

Finding no_rdma_device(const CheckContext& context) {
  const std::string module = missing_rdma_module(context.host);
  const std::string unless =
      context.prediction.rdma_use() == Use::crosses ? "" : "; a workload that stays on one node needs none";
  Finding finding{.summary = "no RDMA device",
                  .observed = "none",
                  .expected = "at least one",
                  .consequence = "Traffic between nodes can only use TCP.",
                  .fix = "install the NIC's RDMA driver" + unless,
                  .owner = Owner::node,
                  .reproduce = "ls /sys/class/infiniband 2>/dev/null | wc -l",
                  .reproduce_shows = "0"};
  if (!module.empty()) {
    finding.summary += fmt::format(", because {} is not loaded", module);
    finding.fix = fmt::format("run `modprobe {}`, and list the module in /etc/modules-load.d", module);
    finding.remedy = {"modprobe -a ib_uverbs " + module};
  } else if (in_pod(context.host) && context.host.drivers.rdma_shared_mode.is(false)) {
    // In shared mode a pod lists all of its node's devices, so there it is the node that has none.
    finding.fix = "request an RDMA resource for the pod" + unless;
    finding.owner = Owner::pod;
  }
  return finding;
}

Finding no_rail(const CheckContext& context) {
  Strings roles;
  for (const Nic& nic : context.topology.nics)
    roles.push_back(fmt::format("{} ({})", nic.name, nic.role_reason));
  return {.summary = "no RDMA port serves as a rail",
          .observed = "none",
          .expected = "at least one",
          .consequence = fmt::format("The ports are {}.", list_of(roles, 4)),
          .fix = "connect the rails, or name them in a [[nic]] table of a --policy file",
          .owner = network_owner(context.host)};
}

Finding no_verbs_module() {
  return {.summary = "no program can open the RDMA devices, because ib_uverbs is not loaded",
          .observed = "not loaded",
          .expected = "loaded",
          .consequence = "Traffic between nodes can only use TCP.",
          .fix = "run `modprobe ib_uverbs`, and list the module in /etc/modules-load.d",
          .owner = Owner::node,
          .reproduce = "ls /sys/class/infiniband_verbs 2>/dev/null | wc -l",
          .reproduce_shows = "0",
          .remedy = {"modprobe ib_uverbs"}};
}

bool lacks_verbs_module(const Host& host) {
  const auto has_node = [](const RdmaDevice& device) { return !device.uverbs.is_absent(); };
  return host.module("ib_core") != nullptr && host.module("ib_uverbs") == nullptr &&
         !any_of(*host.rdma, has_node);
}

Findings check_rdma_devices(const CheckContext& context) {
  const Host& host = context.host;
  if (const std::optional<Gap> gap = unseen_devices(context.topology))
    return {not_seen(context, "", host.rdma.hidden() ? "RDMA devices" : "RDMA ports", *gap)};
  const size_t devices = host.rdma.or_empty().size();
  const size_t rails = context.topology.rails().size();
  if (rails > 0 && !lacks_verbs_module(host)) {
    return {passed(fmt::format("{}, with {}", count_of(devices, "RDMA device"), count_of(rails, "rail")),
                   "ls /sys/class/infiniband | wc -l", std::to_string(devices))};
  }
  if (context.prediction.avoids_rdma() && context.policy.rails.value_or(0) == 0)
    return {{.status = Status::info,
             .summary = "there is no RDMA rail, and the workload is set up to need none"}};
  Finding finding = devices == 0               ? no_rdma_device(context)
                    : lacks_verbs_module(host) ? no_verbs_module()
                                               : no_rail(context);
  const bool needed = !context.policy.stacks.empty() || context.policy.rails.value_or(0) > 0;
  finding.status = needed ? Status::fail : context.policy.rails == 0 ? Status::info : Status::warn;
  if (needed)
    finding.basis = context.policy.stacks.empty() ? "the policy" : "the workload crosses nodes (--for)";
  return {finding};
}

// Only rails are judged, so a faulty rail that is taken for another kind of port would go unreported.
Findings check_roles(const CheckContext& context) {
  Findings found;
  for (const Nic& nic : context.topology.nics) {
    if (nic.role == NicRole::rail || nic.role == NicRole::management || nic.software ||
        rule_for(nic, context.policy) != nullptr)
      continue;
    const Gap gap =
        gap_or("", nic.port->state, nic.port->link_layer, nic.active ? nic.port->rate_gbps : Fact<double>(),
               context.host.pci, nic.device->pci, fact_of(nic.pci, &PciDevice::vendor),
               fact_of(nic.pci, &PciDevice::device));
    if (gap.reason.empty()) continue;
    found.push_back(not_seen(context, nic.name, "whether the other ports are rails", gap,
                             "give each port its role in a [[nic]] table of a --policy file"));
  }
  return found;
}

Findings check_rail_count(const CheckContext& context) {
  const Nics rails = context.topology.rails();
  if (!context.policy.rails || rails.empty() || unseen_devices(context.topology)) return {};
  const auto expected = static_cast<size_t>(*context.policy.rails);
  if (rails.size() == expected) return {passed(count_of(expected, "rail") + ", as the policy expects")};
  const bool fewer = rails.size() < expected;
  return {{.status = fewer ? Status::fail : Status::warn,
           .summary = fmt::format("{}, not {}", count_of(rails.size(), "rail"), expected),
           .observed = std::to_string(rails.size()),
           .expected = std::to_string(expected),
           .basis = "the policy",
           .consequence = fmt::format("The rails are {}.", list_of(transformed(rails, &Nic::name), 16)),
           .fix = fewer ? "find the missing NIC; `railcheck show nics` gives each port's role and the reason"
                        : "give each port that is not a rail its role in a [[nic]] table of the policy",
           .owner = network_owner(context.host),
           .reproduce = "ls /sys/class/infiniband",
           .reproduce_shows = rails.front()->device->name}};
}

std::string firmware_of(const Nic& nic) { return nic.device->firmware.value_or(""); }

std::string driver_of(const Nic& nic) {
  if (nic.physical_interfaces.empty()) return "";
  const Interface& port = *nic.physical_interfaces.front();
  return std::string(trim(port.driver.value_or("") + " " + port.driver_version.value_or("")));
}

// What the rails with a rail's board have. Boards of one chip from different makers number their firmware
// differently.
class ValuesByBoard {
 public:
  struct Values {
    size_t count = 0;
    Majority<std::string> usual;
  };

  ValuesByBoard(const Nics& rails, std::string (*value_of)(const Nic&))
      : rails_(rails), value_of_(value_of) {}

  const Values& beside(const Nic& nic) {
    const std::string& board = nic.device->board_id.or_empty();
    return remembered(known_, kind_of_rail(nic) + " " + board, [&] {
      Strings values;
      for (const Nic* other : rails_like(nic, rails_)) {
        std::string value = value_of_(*other);
        if (other->device->board_id.or_empty() == board && !value.empty()) values.push_back(std::move(value));
      }
      return Values{values.size(), majority_of(values)};
    });
  }

 private:
  const Nics& rails_;
  std::string (*value_of_)(const Nic&);
  NameMap<Values> known_;
};

Findings check_firmware(const CheckContext& context) {
  Findings found;
  Readings readings;
  const Nics rails = context.topology.rails();
  ValuesByBoard by_board(rails, firmware_of);
  for (const Nic* nic : rails) {
    const auto& [versions, usual] = by_board.beside(*nic);
    const std::string version = firmware_of(*nic);
    const RdmaDevice& device = *nic->device;
    const bool board_unread = device.board_id.hidden() && versions < 2;
    if (!nic->software && rails.size() > 1 && (device.firmware.hidden() || board_unread))
      found.push_back(not_seen(context, nic->name, "firmware", gap_or("", device.firmware, device.board_id)));
    if (version.empty() || versions < 2) continue;
    readings.add(rdma_file(*nic, "fw_ver"), version);
    if (version == usual.value) continue;
    found.push_back({.status = Status::warn,
                     .subject = nic->name,
                     .summary = fmt::format("{} has firmware {}, not {}", nic->name, version, usual.value),
                     .observed = version,
                     .expected = usual.value,
                     .basis = "the other rails with the same board",
                     .consequence = fmt::format(
                         "{} {}. Firmware releases differ in their defaults and congestion control.",
                         other_rails(usual.count, versions, "has", "have"), usual.value),
                     .fix = "flash the same firmware on every rail, then reset the card",
                     .owner = Owner::node,
                     .reproduce = "cat " + rdma_file(*nic, "fw_ver"),
                     .reproduce_shows = version});
  }
  return or_pass(found, readings.pass("similar rails have the same firmware"), readings.size() > 0);
}

Findings check_driver(const CheckContext& context) {
  Findings found;
  const Nics rails = context.topology.rails();
  bool judged = false;
  ValuesByBoard by_board(rails, driver_of);
  for (const Nic* nic : rails) {
    const auto& [drivers, usual] = by_board.beside(*nic);
    const std::string driver = driver_of(*nic);
    if (drivers < 2 || nic->software) continue;
    if (driver.empty()) {
      found.push_back(not_seen(context, nic->name, "driver", unseen("no interface of the rail names it")));
      continue;
    }
    judged = true;
    // A version that could not be read on one of the two is no difference.
    if (driver.starts_with(usual.value) || usual.value.starts_with(driver)) continue;
    const Interface& port = *nic->physical_interfaces.front();
    found.push_back(
        {.status = Status::warn,
         .subject = nic->name,
         .summary = fmt::format("{} has the driver {}, not {}", nic->name, driver, usual.value),
         .observed = driver,
         .expected = usual.value,
         .basis = "the other rails with the same board",
         .consequence = fmt::format("{} {}.", other_rails(usual.count, drivers, "has", "have"), usual.value),
         .fix = "bind the same driver to every rail",
         .owner = Owner::node,
         .reproduce = "ethtool -i " + shell_quote(port.name),
         .reproduce_shows = port.driver_version.value_or(driver)});
  }
  return or_pass(found, passed("similar rails have the same driver"), judged);
}

bool is_vf_of_a_rail(const Nic& nic, const Nics& rails) {
  if (nic.pci == nullptr || !nic.pci->physfn.known()) return false;
  return any_of(rails, [&](const Nic* rail) { return rail->device->pci.is(*nic.pci->physfn); });
}

Findings check_guids(const CheckContext& context) {
  Findings found;
  Readings readings;
  const Nics rails = context.topology.rails();
  for (const Nic& nic : context.topology.nics) {
    const bool infiniband = nic.transport == Transport::infiniband;
    // An Ethernet VF gets its identity when a pod takes it; an InfiniBand one needs it beforehand.
    const bool pooled = infiniband && !in_pod(context.host) && is_vf_of_a_rail(nic, rails);
    const Fact<std::string>& guid = nic.device->node_guid;
    if ((nic.role != NicRole::rail && !pooled) || nic.transport == Transport::efa) continue;
    if (guid.hidden()) found.push_back(not_seen(context, nic.name, "node GUID", guid.gap()));
    if (!guid.known() || (is_down(nic) && !infiniband)) continue;
    readings.add(rdma_file(nic, "node_guid"), *guid);
    if (guid->empty() || guid->find_first_not_of("0:") != std::string::npos) continue;
    found.push_back(
        {.status = nic.role == NicRole::rail && is_down(nic) ? Status::fail : Status::warn,
         .subject = nic.name,
         .summary = nic.name + " has a node GUID of zero",
         .observed = *guid,
         .expected = "a unique GUID",
         .basis = "RDMA CM and the subnet manager identify a device by it",
         .consequence = infiniband
                            ? "The port cannot join the subnet, and a pod that is given it does not start."
                            : "Programs that connect through RDMA CM, such as `ib_write_bw -R`, can crash.",
         .fix = "give the VF a GUID with `ip link set PF vf N node_guid GUID` (on Ethernet, `mac ADDRESS`), "
                "then unbind and bind its driver",
         .owner = Owner::node,
         .reproduce = "cat " + rdma_file(nic, "node_guid"),
         .reproduce_shows = *guid});
  }
  return or_pass(found, readings.pass("every rail has a node GUID"), readings.size() > 0);
}

std::optional<int> vf_count(const Nic& nic) {
  if (nic.pci == nullptr || nic.virtual_function || !nic.pci->sriov_numvfs.known()) return std::nullopt;
  return *nic.pci->sriov_numvfs;
}

Findings check_vf_counts(const CheckContext& context) {
  Findings found;
  Readings readings;
  const Nics rails = context.topology.rails();
  for (const Nic* nic : rails) {
    const std::optional<int> count = vf_count(*nic);
    const Fact<int>& vfs = fact_of(nic->pci, &PciDevice::sriov_numvfs);
    if (!count && !vfs.hidden()) continue;
    std::vector<int> counts;
    for (const Nic* other : rails_like(*nic, rails)) {
      if (vf_count(*other)) counts.push_back(*vf_count(*other));
    }
    if (greatest_of(counts).value == 0) continue;
    if (vfs.hidden()) found.push_back(not_seen(context, nic->name, "VF count", vfs.gap()));
    if (!count || counts.size() < 2) continue;
    const std::vector<int> more = filtered(counts, [&](int other) { return other > *count; });
    const Majority<int> usual = majority_of(more);
    const std::string file = pci_file(nic->pci->address, "sriov_numvfs");
    readings.add(file, std::to_string(*count));
    // One port may have further VFs for another use, such as storage.
    if (is_small_minority(more.size(), counts.size())) continue;
    // Going from one count to another destroys the VFs in between, and running pods hold them.
    const bool can_add = *count == 0 && nic->pci->sriov_totalvfs.value_or(0) >= usual.value;
    found.push_back(
        {.status = Status::warn,
         .subject = nic->name,
         .summary = fmt::format("{} has {}, not {}", nic->name, count_of(static_cast<size_t>(*count), "VF"),
                                usual.value),
         .observed = std::to_string(*count),
         .expected = std::to_string(usual.value),
         .basis = "the other rails",
         .consequence = fmt::format("{} {}. A pod that asks for a VF on every rail can stay Pending.",
                                    other_rails(usual.count, counts.size(), "has", "have"), usual.value),
         .fix = can_add ? fmt::format("`echo {} > {}`", usual.value, file)
                        : fmt::format("drain the node; raise NUM_OF_VFS in the firmware if it is below {0}; "
                                      "then write 0 to {1}, followed by {0}",
                                      usual.value, file),
         .owner = Owner::node,
         .reproduce = "cat " + file,
         .reproduce_shows = std::to_string(*count),
         .remedy = can_add ? Strings{fmt::format("grep -qvx 0 {0} || echo {1} >{0}", file, usual.value)}
                           : Strings{}});
  }
  return or_pass(found, readings.pass("similar rails have the same number of VFs"), readings.size() > 0);
}

// "issm" and "umad", as far as the device has them both in sysfs and, where that can be told, in /dev.
Strings mad_kinds(const Host& host, const Nic& nic) {
  const bool whole_dev = !in_pod(host) && host.workload.device_nodes.known();
  Strings kinds;
  for (const std::string& name : nic.device->mad_devices.or_empty()) {
    if (!whole_dev || has(*host.workload.device_nodes, "infiniband/" + name))
      add_unique(kinds, name.substr(0, 4));
  }
  return kinds;
}

// Some healthy machines have none at all, so only a gap among like adapters counts.
Findings check_mad_devices(const CheckContext& context) {
  Findings found;
  const Nics rails = filtered(working_rails(context, Transport::infiniband), [](const Nic* nic) {
    return !nic->virtual_function && nic->device->mad_devices.known();
  });
  bool judged = false;
  for (const Nic* nic : rails) {
    const Strings own = mad_kinds(context.host, *nic);
    Strings missing;
    for (const Nic* other : rails_like(*nic, rails)) {
      for (const std::string& kind : mad_kinds(context.host, *other)) {
        judged = judged || other != nic;
        if (!has(own, kind)) add_unique(missing, kind);
      }
    }
    if (missing.empty()) continue;
    found.push_back(
        {.status = Status::warn,
         .subject = nic->name,
         .summary = fmt::format("{} lacks its {} device", nic->name, list_of(missing)),
         .observed = own.empty() ? "none" : list_of(own),
         .expected = list_of(missing),
         .basis = "the other rails",
         .consequence =
             "A pod cannot start if its device plug-in mounts that device, though the port is active.",
         .fix = "run `modprobe -r ib_umad && modprobe ib_umad`, or reboot",
         .owner = Owner::node,
         .reproduce = "grep -H . /sys/class/infiniband_mad/*/ibdev; ls /dev/infiniband"});
  }
  return or_pass(found, passed("similar rails have the same management devices"), judged);
}

Findings check_namespace_mode(const CheckContext& context) {
  if (!context.host.drivers.rdma_shared_mode.is(false) || context.topology.rails().empty() ||
      in_pod(context.host))
    return {};
  return {{.status = Status::info,
           .summary = "RDMA devices are exclusive to one network namespace",
           .observed = "exclusive",
           .consequence =
               "That suits SR-IOV with rdma-cni. The shared device plug-in does not start in this mode.",
           .reproduce = "rdma system",
           .reproduce_shows = "netns exclusive"}};
}

}  // namespace

std::vector<Check> device_checks() {
  return {
      {{"rdma.devices", "There is an RDMA device",
        "Without one, traffic between nodes uses TCP. That is a warning, and a failure under --for."},
       check_rdma_devices},
      {{"rdma.roles", "Each port's role can be determined",
        "Only rails are judged. A port whose PCI address, model or link cannot be seen may be a faulty "
        "rail."},
       check_roles},
      {{"rdma.rail-count", "There are as many rails as the policy expects",
        "A card that has dropped off the bus has no port that would show as down."},
       check_rail_count},
      {{"rdma.namespace-mode", "Whether RDMA devices are exclusive to one namespace (information)",
        "The shared device plug-in does not start on a host in exclusive mode."},
       check_namespace_mode},
      {{"rdma.mad-devices", "Similar InfiniBand rails have the same umad and issm devices",
        "A pod does not start if a device that its plug-in mounts is missing. A host with none is healthy."},
       check_mad_devices},
      {{"port.firmware", "Rails with the same board have the same firmware",
        "A replaced card often keeps its factory firmware, with other defaults."},
       check_firmware},
      {{"port.driver", "Rails with the same board have the same driver",
        "Rails under different drivers do not behave alike."},
       check_driver},
      {{"port.guid", "Rails, and their InfiniBand VFs, have a node GUID",
        "A VF with a GUID of zero cannot join an InfiniBand subnet, and crashes programs that use RDMA CM."},
       check_guids},
      {{"sriov.vf-count", "Similar rails have the same number of VFs",
        "A pod needs a VF on each rail, so the rail with the fewest limits the node."},
       check_vf_counts},
  };
}

}  // namespace railcheck::analysis::checks
