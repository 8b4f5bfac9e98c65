#pragma once

// GPU models that come eight to a baseboard, for when only a name is known.

#include <array>
#include <string_view>

#include "base/text.h"

namespace railcheck {

struct GpuModel {
  std::string_view name;  // a part of the name that the driver gives
  double links_gbs;       // its NVLinks or xGMI links added up, one direction, as the driver reports them
};

inline constexpr auto kGpuModels = std::to_array<GpuModel>({
    {"A100-SXM", 12 * 25.0},
    {"H100 80GB HBM3", 18 * 26.562},
    {"H200", 18 * 26.562},
    {"B200", 18 * 53.125},
    {"MI300X", 7 * 64.0},
});

// Null also for the "NVL" cards, which are bridged in twos or fours.
inline const GpuModel* gpu_model(std::string_view name) {
  if (contains(name, "NVL")) return nullptr;
  return find_where(kGpuModels, [&](const GpuModel& model) { return contains(name, model.name); });
}

}  // namespace railcheck
