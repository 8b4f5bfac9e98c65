#include "target/collect/machine.h"

#include "base/text.h"
#include "target/collect/pci.h"

namespace railcheck::collect {
namespace {

// A driver's folder is known to be absent when its module is.
Fact<Strings> list_driver_folder(const TargetPath& folder, const Drivers& drivers, const char* module) {
  const bool not_loaded = drivers.modules.known() && !drivers.modules->contains(module);
  return (not_loaded ? folder.optional() : folder).list();
}

NvidiaDriverGpu read_nvidia_gpu(const TargetPath& information, const std::string& address,
                                const TargetPath& workload_root) {
  const Fact<std::string> text = information.source().text();
  const auto field = [&](const char* key) -> Fact<std::string> {
    if (!text.known()) return text.gap();
    // The driver prints question marks until it has initialised the GPU.
    const std::string_view value = field_of(*text, key).value_or("?");
    if (contains(value, "?") || value == "Unknown") return unseen(fmt::format("the driver gives no {}", key));
    return std::string(value);
  };
  NvidiaDriverGpu gpu{.pci = address, .model = field("Model"), .uuid = field("GPU UUID")};
  const Fact<std::string> minor = field("Device Minor");
  if (const auto number = parse_uint(minor.or_empty())) {
    gpu.minor = static_cast<int>(*number);
    gpu.can_open = (workload_root / fmt::format("/dev/nvidia{}", *number)).can_open();
  } else {
    gpu.minor = minor.known() ? information.malformed() : minor.gap();
    gpu.can_open = gpu.minor.gap();
  }
  return gpu;
}

// Lines of "name decimal". What is not there reads as 0.
class KfdProperties {
 public:
  explicit KfdProperties(std::string_view text) {
    for (const std::string_view line : split_lines(text)) {
      const size_t space = line.find(' ');
      values_.emplace(line.substr(0, space), parse_uint(line.substr(space + 1)).value_or(0));
    }
  }

  uint64_t operator[](std::string_view name) const {
    const uint64_t* value = lookup(values_, name);
    return value == nullptr ? 0 : *value;
  }
  int integer(std::string_view name) const { return static_cast<int>((*this)[name]); }
  std::string id(std::string_view name) const {
    return (*this)[name] == 0 ? "" : std::to_string((*this)[name]);
  }

 private:
  NameMap<uint64_t> values_;
};

std::vector<KfdLink> read_kfd_links(const TargetPath& node) {
  std::vector<KfdLink> links;
  for (const TargetPath& folder : {node / "io_links", node / "p2p_links"}) {
    const Fact<Strings> names = folder.list();
    for (const std::string& name : names.or_empty()) {
      const Fact<std::string> text = (folder / name / "properties").text();
      if (!text.known()) continue;
      const KfdProperties link(*text);
      links.push_back(
          {link.integer("type"), link.integer("node_to"), link.integer("weight"), link["max_bandwidth"]});
    }
  }
  return links;
}

// The driver puts a partition's number where the PCI function would be.
void locate_kfd_gpu(const KfdProperties& properties, const std::vector<PciDevice>& pci, KfdGpu& gpu) {
  const uint64_t location = properties["location_id"];
  const auto address = [&](uint64_t function) {
    return fmt::format("{:04x}:{:02x}:{:02x}.{}", properties["domain"], (location >> 8U) & 0xffU,
                       (location >> 3U) & 0x1fU, function);
  };
  const auto device_at = [&](const std::string& wanted) {
    return find_where(pci, [&](const PciDevice& device) { return device.address == wanted; });
  };
  const uint64_t low_bits = location & 7U;
  const bool is_function = device_at(address(low_bits)) != nullptr;
  gpu.pci = address(is_function ? low_bits : 0);
  gpu.partition = is_function ? 0 : static_cast<int>(low_bits);
  if (const PciDevice* device = device_at(gpu.pci)) gpu.numa_node = device->numa_node;
}

Fact<int> count_kfd_processes(const TargetPath& processes, const Fact<std::string>& gpu_id) {
  if (!gpu_id.known()) return gpu_id.gap();
  const auto has_memory = [&](const std::string& pid) {
    return (processes / pid / ("vram_" + *gpu_id)).count().value_or(0) > 0;
  };
  return transform(processes.source().list(),
                   [&](const Strings& pids) { return static_cast<int>(count_where(pids, has_memory)); });
}

KfdGpu read_kfd_gpu(const TargetPath& node, const KfdProperties& properties,
                    const TargetPath& workload_root) {
  KfdGpu gpu;
  gpu.device_id = static_cast<uint32_t>(properties["device_id"]);
  gpu.gfx_target_version = static_cast<uint32_t>(properties["gfx_target_version"]);
  gpu.compute_units =
      static_cast<int>(properties["simd_count"] / std::max<uint64_t>(properties["simd_per_cu"], 1));
  gpu.unique_id = properties.id("unique_id");
  gpu.hive_id = properties.id("hive_id");
  gpu.can_open = (workload_root / "/dev/kfd").can_open();
  if (gpu.can_open.is(true) && properties["drm_render_minor"] > 0) {
    gpu.can_open =
        (workload_root / fmt::format("/dev/dri/renderD{}", properties["drm_render_minor"])).can_open();
  }
  gpu.compute_processes = count_kfd_processes(node / "/sys/class/kfd/kfd/proc", (node / "gpu_id").text());
  gpu.links = read_kfd_links(node);
  return gpu;
}

}  // namespace

Fact<std::vector<NvidiaDriverGpu>> read_nvidia_gpus(const TargetPath& root, const TargetPath& workload_root,
                                                    const Drivers& drivers) {
  const TargetPath folder = root / "proc/driver/nvidia/gpus";
  return transform(list_driver_folder(folder, drivers, "nvidia"), [&](const Strings& names) {
    std::vector<NvidiaDriverGpu> gpus;
    for (const std::string& name : names) {
      const std::string address = normal_pci_address(name);
      if (!address.empty())
        gpus.push_back(read_nvidia_gpu(folder / name / "information", address, workload_root));
    }
    sort_by(gpus, &NvidiaDriverGpu::pci);
    return gpus;
  });
}

Fact<std::vector<KfdGpu>> read_kfd_gpus(const TargetPath& root, const TargetPath& workload_root,
                                        const Drivers& drivers, const std::vector<PciDevice>& pci) {
  const TargetPath in_devices = root / "sys/devices/virtual/kfd/kfd/topology/nodes";
  const TargetPath folder = in_devices.is_folder() ? in_devices : root / "sys/class/kfd/kfd/topology/nodes";
  const Fact<Strings> names = list_driver_folder(folder, drivers, "amdgpu");
  if (!names.known()) return names.gap();
  std::vector<KfdGpu> gpus;
  std::vector<int> cpu_nodes;
  for (const std::string& name : *names) {
    const std::optional<uint64_t> number = parse_uint(name);
    // A pod is refused the files of the GPUs that it was not given.
    const Fact<std::string> text = (folder / name / "properties").text();
    if (!number || !text.known()) continue;
    const KfdProperties properties(*text);
    if (properties["cpu_cores_count"] > 0) cpu_nodes.push_back(static_cast<int>(*number));
    if (properties["simd_count"] == 0) continue;
    KfdGpu& gpu = gpus.emplace_back(read_kfd_gpu(folder / name, properties, workload_root));
    gpu.node = static_cast<int>(*number);
    locate_kfd_gpu(properties, pci, gpu);
  }
  // The CPU nodes come first, numbered as the NUMA nodes are, and a GPU's own is its first link to one.
  for (KfdGpu& gpu : gpus) {
    const KfdLink* link = find_where(gpu.links, [&](const KfdLink& l) { return has(cpu_nodes, l.to_node); });
    if (!gpu.numa_node.known() && link != nullptr) gpu.numa_node = link->to_node;
  }
  return gpus;
}

}  // namespace railcheck::collect
