#include "analysis/topology/devices.h"

#include <fmt/core.h>

#include "analysis/topology/pcie.h"
#include "base/text.h"
#include "hardware/gpus.h"
#include "hardware/nic_drivers.h"

namespace railcheck::analysis {
namespace {

constexpr uint32_t kConnectX7Id = 0x1021;
constexpr double kThinLinkGbps = 60;  // Gen4 x4

uint32_t subclass_of(const PciDevice& device) { return device.class_code.value_or(0) >> 8U; }

const PciDevice* function_of(const Host& host, const RdmaDevice& device) {
  return device.pci.known() ? host.pci_device(*device.pci) : nullptr;
}

// An SMI sub-device sits on its parent's function and has a port for each plane.
bool is_plane_manager(const Host& host, const RdmaDevice& device) {
  if (device.name.starts_with("smi")) return true;
  const auto is_parent = [&](const RdmaDevice& other) {
    return other.pci.is(*device.pci) && other.ports.size() < device.ports.size();
  };
  return device.ports.size() > 1 && device.pci.known() && any_of(*host.rdma, is_parent);
}

// No data port is built with a PCIe link this thin. A link that trained down still shows what it could do,
// and one that a hypervisor invents is a single lane.
bool is_built_thin(const PciDevice& function) {
  const PcieLink& link = function.link;
  return link.max_speed_gts.known() && link.max_width.value_or(0) > 1 &&
         pcie_payload_gbps(*link.max_speed_gts, *link.max_width) < kThinLinkGbps;
}

// VPD needs root, so this goes by how an HGX baseboard is built: a ConnectX-7 on InfiniBand with a thin PCIe
// link, or with several 100G ports away from the GPUs. Without Blackwell GPUs in sight it takes more
// evidence.
bool is_built_as_switch_manager(const Host& host, const RdmaDevice& device, const PciDevice& function) {
  if (!function.vendor.is(kVendorMellanox) || !function.device.is(kConnectX7Id)) return false;
  if (device.ports.empty() || !device.ports[0].link_layer.is(LinkLayer::infiniband)) return false;
  bool blackwell = false;
  bool near_gpu = false;
  for (const PciDevice* gpu : pci_gpus(host)) {
    near_gpu = near_gpu || shared_bridges(*gpu, function) > 0;
    blackwell = blackwell || (gpu->vendor.is(kVendorNvidia) && gpu->device.value_or(0) >= kFirstBlackwellId);
  }
  const bool at_100g = device.ports[0].rate_gbps.is(100);
  if (is_built_thin(function)) return blackwell || at_100g;
  const int functions = functions_on_card(host, function);
  return at_100g && !near_gpu && !function.bridges.empty() && functions >= (blackwell ? 2 : 4);
}

// Never a BMC's display.
bool is_gpu(const PciDevice& device) {
  const uint32_t subclass = subclass_of(device);
  if (device.vendor.is(kVendorNvidia)) return subclass == 0x0300 || subclass == 0x0302;
  if (!device.vendor.is(kVendorAmd)) return false;
  // Outside this range an AMD VGA device is a server's console or part of a CPU.
  const bool discrete = device.device.value_or(0) >= 0x6600 && device.device.value_or(0) <= 0x75ff;
  return subclass == 0x0380 || subclass == 0x1200 || (subclass == 0x0300 && discrete);
}

}  // namespace

std::string model_name(const PciDevice& device) {
  if (!device.vendor.known() || !device.device.known()) return "";
  for (const GpuPart& gpu : kGpuParts) {
    if (gpu.vendor == *device.vendor && gpu.device == *device.device) return std::string(gpu.name);
  }
  const std::string_view nic = nic_model_name(*device.vendor, *device.device);
  return nic.empty() ? fmt::format("{:04x}:{:04x}", *device.vendor, *device.device) : std::string(nic);
}

std::string model_name(const Host& host, const RdmaDevice& device) {
  if (const PciDevice* function = function_of(host, device);
      function != nullptr && function->device.known()) {
    return model_name(physical_function(host, *function));
  }
  const std::string& type = device.hca_type.or_empty();
  const std::optional<uint64_t> id = type.starts_with("MT") ? parse_uint(type.substr(2)) : std::nullopt;
  if (!id) return type;
  PciDevice part;
  part.vendor = kVendorMellanox;
  part.device = static_cast<uint32_t>(*id);
  return model_name(part);
}

bool is_nvswitch(const PciDevice& device) {
  return device.vendor.is(kVendorNvidia) && subclass_of(device) == 0x0680;
}

// A guest sees no physfn.
bool is_virtual_function(const PciDevice& device) {
  return device.physfn.known() || model_name(device).ends_with(" VF");
}

std::vector<const PciDevice*> pci_gpus(const Host& host) {
  return pointers_where(host.pci.or_empty(),
                        [&](const PciDevice& device) { return is_gpu(device) && !device.physfn.known(); });
}

int functions_on_card(const Host& host, const PciDevice& device) {
  const PciDevice& function = physical_function(host, device);
  if (is_virtual_function(function)) return 0;
  const std::string card = card_of(function) + ".";
  return static_cast<int>(count_where(*host.pci, [&](const PciDevice& other) {
    return !other.physfn.known() && other.address.starts_with(card) &&
           other.device.value_or(0) == function.device.value_or(0);
  }));
}

std::string management_reason(const Host& host, const RdmaDevice& device) {
  if (is_plane_manager(host, device))
    return "an SMI sub-device, which manages the planes of its parent's port";
  const PciDevice* function = function_of(host, device);
  if (function == nullptr) return "";
  const auto marks_card = [&](const PciDevice& other) {
    return other.switch_management.is(true) && card_of(other) == card_of(*function);
  };
  if (any_of(*host.pci, marks_card)) return "its card's VPD marks it for NVSwitch management";
  if (is_built_as_switch_manager(host, device, *function)) {
    return "built like the NVSwitch management card of an HGX baseboard";
  }
  return "";
}

}  // namespace railcheck::analysis
