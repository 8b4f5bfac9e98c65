#pragma once

// What the GPU drivers publish as files. `workload_root` is where the workload's /dev is.

#include "model/gpu.h"
#include "model/pci.h"
#include "model/system_info.h"
#include "target/collect/path.h"

namespace railcheck::collect {

Fact<std::vector<NvidiaDriverGpu>> read_nvidia_gpus(const TargetPath& root, const TargetPath& workload_root,
                                                    const Drivers& drivers);
Fact<std::vector<KfdGpu>> read_kfd_gpus(const TargetPath& root, const TargetPath& workload_root,
                                        const Drivers& drivers, const std::vector<PciDevice>& pci);

}  // namespace railcheck::collect
