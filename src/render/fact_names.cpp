#include "render/fact_names.h"

#include <array>

#include "base/containers.h"
#include "base/text.h"

namespace railcheck::render {
namespace {

struct Key {
  std::string_view key;
  std::string_view words;
  bool names_follow = false;  // the rest of the path is the system's own spelling
};

// Any other key reads well once its underscores are spaces.
constexpr auto kKeys = std::to_array<Key>({
    {"box", "machine"},
    {"settled_by", "source of the node's facts"},
    {"drivers", ""},
    {"modules", "kernel module", true},
    {"nvidia_version", "NVIDIA driver"},
    {"nvidia_parameters", "NVIDIA parameter", true},
    {"pci", "PCI"},
    {"physfn", "physical function"},
    {"sriov_numvfs", "number of VFs"},
    {"sriov_totalvfs", "limit of VFs"},
    {"speed_gts", "speed in GT/s"},
    {"max_speed_gts", "highest speed in GT/s"},
    {"rdma", "RDMA"},
    {"ports", "port"},
    {"gids", "GID"},
    {"pkeys", "partition key"},
    {"rate_gbps", "rate in Gb/s"},
    {"netdev", "interface"},
    {"verbs", "libibverbs"},
    {"devices", "device"},
    {"network", ""},
    {"interfaces", "interface"},
    {"speed_mbps", "speed in Mb/s"},
    {"members", "member"},
    {"dcb", ""},
    {"pfc_mask", "PFC priorities, as a bit mask"},
    {"dscp_map", "DSCP"},
    {"routes", "route"},
    {"rules", "routing rule"},
    {"ipv4_conf", "sysctl net.ipv4.conf", true},
    {"cabling", ""},
    {"wires", "cable"},
    {"nvml", "NVML"},
    {"gpus", "GPU"},
    {"nvidia_gpus", "NVIDIA GPU"},
    {"kfd_gpus", "AMD GPU"},
    {"nvlinks", "NVLink"},
    {"variables", "variable", true},
    {"libraries", "library", true},
    {"details", ""},
    {"standard", "counter", true},
    {"hardware", "counter", true},
    {"values", "counter", true},
});

constexpr auto kInitials = std::to_array<std::string_view>(
    {"ACS", "AER", "BAR1", "CPU", "CPUs", "CUDA",   "DSCP", "ECC",  "ECN", "FEC", "GUID", "IOMMU",
     "LID", "MAC", "MIG",  "MTU", "NUMA", "NVIDIA", "OS",   "PCIe", "SM",  "SMs", "ToS",  "UUID"});

std::string words_of(std::string_view key) {
  const auto spelling = [](std::string_view word) {
    const auto* initials = find_where(kInitials, [&](std::string_view each) { return lower(each) == word; });
    return std::string(initials != nullptr ? *initials : word);
  };
  return join(transformed(split(key, '_'), spelling), " ");
}

}  // namespace

std::string fact_name(std::string_view path) {
  std::string name;
  while (!path.empty()) {
    // An element's key, such as an address, may hold dots of its own.
    const bool is_member = path.front() >= 'a' && path.front() <= 'z';
    size_t end = path.find('.');
    while (!is_member && end < path.size() - 1 && is_digit(path[end + 1])) end = path.find('.', end + 1);
    const std::string_view part = path.substr(0, end);
    path.remove_prefix(std::min(part.size() + 1, path.size()));
    const Key* key = find_where(kKeys, [&](const Key& each) { return each.key == part; });
    const std::string words = key != nullptr ? std::string(key->words) : words_of(part);
    name += name.empty() || words.empty() ? words : " " + words;
    if (key != nullptr && key->names_follow && !path.empty())
      return fmt::format("{}{}{}", name, part == "ipv4_conf" ? "." : " ", path);
  }
  return name;
}

}  // namespace railcheck::render
