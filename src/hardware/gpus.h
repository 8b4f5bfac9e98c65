#pragma once

// What is known of each GPU model, for when only its name or its PCI id was seen.

#include <array>
#include <string_view>

#include "base/text.h"
#include "model/pci.h"

namespace railcheck {

struct GpuGeneration {
  std::string_view name;
  int compute_capability;
  double nvlink_gbs;  // what DeepEP reaches, one direction
  int sms;
};

inline constexpr GpuGeneration kHopper{"Hopper", 90, 430.3, 132};
inline constexpr GpuGeneration kBlackwell{"Blackwell", 100, 860.6, 148};
inline constexpr uint32_t kFirstBlackwellId = 0x2900;

struct GpuModel {
  std::string_view name;  // a part of the name that the driver gives
  int nvlinks = 0;        // when it is linked at all; 0 if not known
  // On a baseboard of eight: its NVLinks or xGMI links added up, one direction, as the driver reports them.
  double links_gbs = 0;
  const GpuGeneration* generation = nullptr;
};

// The first row that matches applies.
inline constexpr auto kGpuModels = std::to_array<GpuModel>({
    {"A100-SXM", 12, 12 * 25.0},
    {"A100", 12},
    {"H100 80GB HBM3", 18, 18 * 26.562, &kHopper},
    {"H100 PCIe", 12, 0, &kHopper},
    {"H100 NVL", 12, 0, &kHopper},
    {"H100", 0, 0, &kHopper},
    {"GH200", 0, 0, &kHopper},
    {"H200 NVL", 18, 0, &kHopper},
    {"H200", 18, 18 * 26.562, &kHopper},
    {"H20", 0, 0, &kHopper},
    {"H800", 0, 0, &kHopper},
    {"B200", 18, 18 * 53.125, &kBlackwell},
    {"B300", 18, 0, &kBlackwell},
    {"RTX 3090", 4},
    {"RTX A6000", 4},
    {"NVIDIA A40", 4},
    {"MI300X", 0, 7 * 64.0},
});

// An unknown name gives an empty record.
inline GpuModel describe_gpu(std::string_view name) {
  const GpuModel* found =
      find_where(kGpuModels, [&](const GpuModel& model) { return contains(name, model.name); });
  return found != nullptr ? *found : GpuModel{};
}

struct GpuPart {
  uint32_t vendor;
  uint32_t device;
  std::string_view name;
};

inline constexpr auto kGpuParts = std::to_array<GpuPart>({{kVendorNvidia, 0x15f8, "P100 PCIe"},
                                                          {kVendorNvidia, 0x1db1, "V100 SXM2"},
                                                          {kVendorNvidia, 0x1db8, "V100 SXM3"},
                                                          {kVendorNvidia, 0x20b0, "A100 SXM4 40GB"},
                                                          {kVendorNvidia, 0x20b2, "A100 SXM4 80GB"},
                                                          {kVendorNvidia, 0x2330, "H100 SXM"},
                                                          {kVendorNvidia, 0x2331, "H100 PCIe"},
                                                          {kVendorNvidia, 0x2335, "H200 SXM"},
                                                          {kVendorNvidia, 0x2901, "B200"},
                                                          {kVendorAmd, 0x7408, "Instinct MI250X"},
                                                          {kVendorAmd, 0x740f, "Instinct MI210"},
                                                          {kVendorAmd, 0x74a1, "Instinct MI300X"}});

}  // namespace railcheck
