#include "target/collect/machine.h"

#include "base/ip.h"
#include "base/parallel.h"
#include "base/text.h"
#include "hardware/nic_drivers.h"
#include "target/collect/collect.h"
#include "target/collect/nldev.h"

namespace railcheck::collect {
namespace {

constexpr size_t kRdmaReaders = 8;
constexpr int kPkeyBlock = 32;
constexpr std::string_view kEmptyGid = "0000:0000:0000:0000:0000:0000:0000:0000";

// "4: ACTIVE" gives "ACTIVE".
std::string after_number(std::string_view text) { return std::string(trim(text.substr(text.find(':') + 1))); }

std::optional<PortState> parse_port_state(std::string_view text) {
  if (const auto named = enum_named<PortState>(lower(after_number(text)))) return named;
  const double number = leading_number(text).value_or(-1);
  if (number < 0 || number > static_cast<int>(PortState::active_defer)) return std::nullopt;
  return static_cast<PortState>(static_cast<int>(number));
}

std::optional<GidType> parse_gid_type(std::string_view text) {
  if (text.ends_with("v2")) return GidType::v2;
  return text.ends_with("v1") ? std::optional(GidType::v1) : std::nullopt;
}

Fact<std::vector<int>> numbered_entries(const TargetPath& folder) {
  return transform(folder.list(), [](const Strings& names) {
    std::vector<int> numbers;
    for (const std::string& name : names) {
      const std::optional<uint64_t> number = parse_uint(name);
      if (number && std::in_range<int>(*number)) numbers.push_back(static_cast<int>(*number));
    }
    return numbers;
  });
}

// InfiniBand shows an empty slot as the subnet's prefix with no GUID. On RoCE that could be an address.
bool is_empty_gid(const IpAddress& gid, bool infiniband) {
  if (infiniband)
    return std::all_of(gid.bytes.begin() + 8, gid.bytes.end(), [](uint8_t byte) { return byte == 0; });
  return gid == IpAddress{} || gid == IpAddress::parse("fe80::");
}

Fact<std::map<int, std::string>> first_slots(const TargetPath& folder, int count) {
  std::map<int, std::string> texts;
  for (int slot = 0; slot < count; ++slot) {
    const Fact<std::string> text = (folder / slot).text();
    if (!text.known()) return text.gap();
    texts.emplace(slot, *text);
  }
  return texts;
}

Fact<std::vector<Gid>> read_gids(const TargetPath& port, bool infiniband, std::optional<int> count = {}) {
  const TargetPath folder = port / "gids";
  const Fact<std::map<int, std::string>> slots =
      count ? first_slots(folder, *count) : folder.slots(kEmptyGid);
  if (!slots.known()) return slots.gap();
  std::vector<Gid> gids;
  for (const auto& [slot, text] : *slots) {
    const std::optional<IpAddress> address = text.empty() ? IpAddress{} : IpAddress::parse(text);
    if (!address) return (folder / slot).malformed();
    if (is_empty_gid(*address, infiniband)) continue;
    Gid& gid = gids.emplace_back(Gid{.index = slot, .address = address->text()});
    gid.type = infiniband ? GidType::v1 : (port / "gid_attrs/types" / slot).parsed(parse_gid_type);
    gid.netdev = infiniband ? absent() : (port / "gid_attrs/ndevs" / slot).text();
    // A capture of a file whose read fails is empty.
    if (gid.netdev.is(""))
      gid.netdev = failed(fmt::format("{}/gid_attrs/ndevs/{} is empty", port.name(), slot));
  }
  return gids;
}

// Each live read is a firmware command, and a subnet manager fills the table from its start: a whole
// block of empty slots ends it.
Fact<std::vector<Pkey>> read_pkeys(const TargetPath& folder) {
  const Fact<std::vector<int>> slots = numbered_entries(folder);
  if (!slots.known()) return slots.gap();
  std::vector<Pkey> pkeys;
  for (const int slot : *slots) {
    if (!folder.in_tree() && slot > (pkeys.empty() ? 0 : pkeys.back().index) + kPkeyBlock) break;
    const Fact<uint32_t> value = (folder / slot).hex();
    if (!value.known()) return value.gap();
    if (const Pkey pkey{slot, *value}; pkey.partition() != 0) pkeys.push_back(pkey);
  }
  return pkeys;
}

TrafficClassOverride parse_traffic_class(const std::string& text) {
  TrafficClassOverride setting;
  for (const std::string_view line : split_lines(text)) {
    // A tree made by hand holds the number as it was written to the file.
    const std::optional<int64_t> tos = parse_int(field_of(line, "Global tclass", '=').value_or(line));
    if (tos && *tos >= 0 && *tos <= UINT8_MAX) setting.global_tos = static_cast<int>(*tos);
    if (!tos && !trim(line).empty()) setting.rules.emplace_back(trim(line));
  }
  return setting;
}

Fact<TrafficClassOverride> read_traffic_class(const TargetPath& device, int port, bool ofed) {
  const Fact<std::string> text = (device / "tc" / port / "traffic_class").optional().text();
  // A namespace that merely shares the device gets neither this file nor the counters.
  const TargetPath files = device / "ports" / port;
  if (text.is_absent() && ofed && !(files / "counters").exists() && !(files / "hw_counters").exists()) {
    return unseen("only the host's network namespace shows the traffic-class override");
  }
  return transform(text, parse_traffic_class);
}

RdmaPort read_port(const TargetPath& device, const std::string& name, int number, bool ofed) {
  const TargetPath folder = device / "ports" / number;
  RdmaPort port{.number = number};
  port.state = (folder / "state").parsed(parse_port_state);
  port.physical_state = transform((folder / "phys_state").text(), after_number);
  port.link_layer = transform((folder / "link_layer").text(), [](const std::string& text) {
    return enum_named<LinkLayer>(lower(text)).value_or(LinkLayer::unknown);
  });
  port.rate_text = (folder / "rate").text();
  if (const std::optional<double> rate = leading_number(port.rate_text.or_empty()); rate >= 0.0) {
    port.rate_gbps = *rate;
  } else {
    port.rate_gbps = port.rate_text.known() ? (folder / "rate").malformed() : port.rate_text.gap();
  }
  port.lid = (folder / "lid").hex();
  port.sm_lid = (folder / "sm_lid").hex();
  const bool infiniband = port.link_layer.is(LinkLayer::infiniband);
  if (folder.in_tree() || !port.link_layer.is(LinkLayer::ethernet)) port.gids = read_gids(folder, infiniband);
  port.pkeys = read_pkeys(folder / "pkeys");
  port.netdev = (device / "parent").source().text();
  port.traffic_class = read_traffic_class(device, number, ofed && !infiniband);
  const TargetPath configfs = device / "/sys/kernel/config/rdma_cm" / name / "ports" / number;
  port.cm_default_tos = (configfs / "default_roce_tos").source().integer();
  return port;
}

void read_device_files(const TargetPath& folder, const Drivers& drivers, RdmaDevice& device) {
  device.node_type = transform((folder / "node_type").text(), after_number);
  device.node_guid = (folder / "node_guid").text();
  device.system_guid = (folder / "sys_image_guid").text();
  device.firmware = (folder / "fw_ver").text();
  if (device.firmware.is("")) device.firmware = absent();
  device.hca_type = (folder / "hca_type").text();
  device.board_id = (folder / "board_id").text();
  const KernelModule* mlx5 = lookup(drivers.modules.or_empty(), "mlx5_ib");
  const bool ofed =
      mlx5 != nullptr && mlx5->out_of_tree && device.driver.value_or("mlx5").starts_with("mlx5");
  const Fact<std::vector<int>> numbers = numbered_entries(folder / "ports");
  for (const int number : numbers.or_empty())
    device.ports.push_back(read_port(folder, device.name, number, ofed));
}

void read_hardware(const TargetPath& folder, PciBus& bus, RdmaDevice& device) {
  if ((folder / "parent").exists() || (folder.in_tree() && nic_driver(device.name).software)) {
    device.pci = absent("a software device");
    const bool iwarp = (folder / "node_type").text().or_empty().ends_with("RNIC");
    device.driver = iwarp || nic_driver(device.name).iwarp ? "siw" : "rxe";
    return;
  }
  device.pci = bus.claim(folder, "infiniband");
  const TargetPath* function = bus.folder(device.pci.or_empty());
  const TargetPath parent =
      function == nullptr || (folder / "device").exists() ? folder / "device" : *function;
  device.driver = driver_of(parent);
  if (!device.driver.known() && function != nullptr) device.driver = driver_of(*function);
  device.netdevs = (parent / "net").list().or_empty();
}

// The entries of a class of character devices, by the RDMA device that each belongs to.
Fact<NameMap<Strings>> character_devices(const TargetPath& folder) {
  return transform(folder.list(), [&](const Strings& names) {
    NameMap<Strings> by_device;
    for (const std::string& name : names) {
      const Fact<std::string> owner = (folder / name / "ibdev").text();
      if (owner.known()) by_device[*owner].push_back(name);
    }
    return by_device;
  });
}

void read_uverbs(const TargetPath& folder, const Fact<NameMap<Strings>>& mapped,
                 const TargetPath& workload_root, RdmaDevice& device) {
  TargetPath parent = folder / "/sys/class/infiniband_verbs";
  Strings names;
  if (const Strings* found = lookup(mapped.or_empty(), device.name)) {
    names = *found;
  } else if (folder.in_tree()) {
    parent = folder / "device/infiniband_verbs";
    names = parent.list().or_empty();
  }
  const TargetPath nodes = workload_root / "/dev/infiniband";
  if (!names.empty()) {
    device.uverbs = names.front();
    device.uverbs_abi = (parent / names.front() / "abi_version").integer();
    device.can_open = (nodes / names.front()).can_open();
    return;
  }
  const Gap gap = mapped.known() ? absent(device.name + " has no uverbs device") : mapped.gap();
  device.uverbs = gap;
  device.uverbs_abi = gap;
  // If there is no device node at all, this device's node is missing too, whatever its name.
  const bool no_nodes = (workload_root / "/dev").is_folder() && nodes.list().or_empty().empty();
  device.can_open = gap.gap == GapKind::absent || no_nodes ? Fact<bool>(false) : gap;
}

Fact<CounterValues> read_counter_folder(const TargetPath& folder) {
  const Fact<Strings> names = folder.source().list();
  if (!names.known()) return names.gap();
  CounterValues values;
  std::optional<Gap> trouble;
  for (const std::string& name : *names) {
    if (name == "lifespan") continue;
    const Fact<uint64_t> value = (folder / name).count();  // or "N/A (no PMA)"
    if (value.known()) {
      values[name] = *value;
    } else {
      trouble = value.gap();
    }
  }
  return values.empty() && trouble ? *trouble : Fact<CounterValues>(std::move(values));
}

}  // namespace

Fact<std::vector<RdmaDevice>> read_rdma_devices(const TargetPath& root, const TargetPath& workload_root,
                                                const Drivers& drivers, PciBus& bus) {
  const TargetPath folder = root / "sys/class/infiniband";
  const Fact<Strings> names = folder.list();
  if (names.hidden()) return names.gap();
  if (!(root / "sys/class").is_folder()) return unseen("sysfs is not mounted");

  const Fact<NameMap<Strings>> uverbs = character_devices(root / "sys/class/infiniband_verbs");
  const Fact<NameMap<Strings>> mad = character_devices(root / "sys/class/infiniband_mad");
  std::vector<RdmaDevice> devices;
  for (const std::string& name : names.or_empty()) {
    if ((folder / name).is_file()) continue;
    RdmaDevice& device = devices.emplace_back(RdmaDevice{.name = name});
    read_hardware(folder / name, bus, device);
    read_uverbs(folder / name, uverbs, workload_root, device);
    device.mad_devices = transform(mad, [&](const NameMap<Strings>& by_device) {
      return by_device.contains(name) ? by_device.at(name) : Strings();
    });
  }
  // Port attributes wait on each card's firmware.
  parallel_for(devices.size(), kRdmaReaders,
               [&](size_t i) { read_device_files(folder / devices[i].name, drivers, devices[i]); });

  if (root.in_tree() || devices.empty()) return devices;
  Nldev nldev;
  for (RdmaDevice& device : devices) {
    for (RdmaPort& port : device.ports) {
      // `parent` also names an interface that this namespace does not have.
      const Fact<std::string> netdev = nldev.netdev({device.name, port.number});
      if (!netdev.hidden() || !port.netdev.known()) port.netdev = netdev;
    }
  }
  return devices;
}

std::vector<Fact<std::vector<Gid>>> read_roce_gids(const std::vector<GidQuery>& queries) {
  std::vector<Fact<std::vector<Gid>>> tables(queries.size());
  const size_t whole = count_where(queries, [](const GidQuery& query) { return !query.slots; });
  parallel_for(queries.size(), std::min(kRdmaReaders, whole), [&](size_t i) {
    const PortRef& port = queries[i].port;
    const TargetPath folder = TargetPath::live() / "sys/class/infiniband" / port.device / "ports" / port.port;
    tables[i] = read_gids(folder, false, queries[i].slots);
  });
  return tables;
}

std::vector<PortCounters> read_port_counters(const TargetPath& root, const std::vector<PortRef>& ports) {
  std::vector<PortCounters> all(ports.size());
  parallel_for(ports.size(), kRdmaReaders, [&](size_t i) {
    const TargetPath folder = root / "sys/class/infiniband" / ports[i].device / "ports" / ports[i].port;
    all[i] = {ports[i], read_counter_folder(folder / "counters"),
              read_counter_folder(folder / "hw_counters")};
    // If one counter folder is visible and the other is not, the driver does not have the other.
    if (root.in_tree()) return;
    if (all[i].hardware.known() && !(folder / "counters").exists()) all[i].standard = absent();
    if (all[i].standard.known() && !(folder / "hw_counters").exists()) all[i].hardware = absent();
  });
  std::optional<Nldev> nldev;
  for (PortCounters& counters : all) {
    if (root.in_tree() || !counters.hardware.hidden()) continue;
    if (!nldev) nldev.emplace();
    counters.hardware = first_known(counters.hardware, nldev->counters(counters.port));
  }
  return all;
}

}  // namespace railcheck::collect
