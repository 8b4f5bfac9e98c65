#include "analysis/workload/memory_path.h"

#include "analysis/topology/data_direct.h"
#include "analysis/topology/gpudirect.h"
#include "base/text.h"
#include "base/units.h"

namespace railcheck::analysis {
namespace {

const GpuPlan* gpu_served_by(const LibraryPlan& plan, const Nic& nic) {
  return find_where(plan.gpus, [&](const GpuPlan& gpu) { return has(gpu.nics, &nic); });
}

const LibraryPlan& library_on(const Prediction& prediction, const Nic& nic) {
  for (const Use use : {Use::crosses, Use::in_use}) {
    for (const LibraryPlan* plan : prediction.libraries()) {
      if (plan->use == use && gpu_served_by(*plan, nic) != nullptr) return *plan;
    }
  }
  return prediction.nccl;
}

// For a NIC that no library takes. GPUs that have the same best rails take one each.
const Gpu* gpu_beside(const Topology& topology, const Nic& nic) {
  const auto index = static_cast<size_t>(&nic - topology.nics.data());
  std::vector<const Gpu*> near;
  for (const Gpu& gpu : topology.gpus) {
    if (has(gpu.nics, index)) near.push_back(&gpu);
  }
  if (near.empty()) return nullptr;
  const std::vector<size_t>& rails = near.front()->nics;
  const auto place = static_cast<size_t>(std::find(rails.begin(), rails.end(), index) - rails.begin());
  return near[place * near.size() / rails.size()];
}

std::string why_no_data_direct(const LibraryPlan& plan, const Topology& topology, const Nic& nic) {
  if (!has_data_direct(topology, nic)) {
    const VerbsDevice* verbs = topology.host->verbs_device(nic.device->name);
    const std::string reason = verbs != nullptr ? verbs->data_direct.gap().reason : "";
    return reason.empty() ? "the NIC has no Data Direct function" : reason;
  }
  if (plan.kind != LibraryKind::nccl) return "";
  for (const char* name : {"NCCL_IB_DATA_DIRECT", "NCCL_DMABUF_ENABLE"}) {
    const Setting* setting = plan.settings.given(name);
    if (setting != nullptr && setting->integer() == 0) return setting->text() + " turns it off";
  }
  return version_at_least(plan.version, "2.27") ? ""
                                                : fmt::format("NCCL {} is older than 2.27", plan.version);
}

}  // namespace

MemoryPath memory_path(const Prediction& prediction, const Nic& nic) {
  const Topology& topology = *prediction.topology;
  const LibraryPlan& plan = library_on(prediction, nic);
  const GpuPlan* served = gpu_served_by(plan, nic);
  MemoryPath path{.gpu = served != nullptr ? served->gpu : gpu_beside(topology, nic),
                  .no_data_direct = why_no_data_direct(plan, topology, nic)};
  if (served != nullptr && served->gpudirect == false) {
    path.through_host = fmt::format("{} would not use GPUDirect: {}", plan.name, served->gpudirect_reason);
    path.lacks_driver = !nic.software && peer_memory(*topology.host, *path.gpu).empty() &&
                        dmabuf_support(*topology.host, *path.gpu, {&nic}).works == false;
  }
  return path;
}

Finding missing_data_direct(const Strings& nics, const std::string& reason) {
  return {.status = Status::warn,
          .summary = fmt::format("Data Direct is not used on {}: {}", list_of(nics, 4), reason),
          .expected = "Data Direct",
          .basis = "GB300's rails are faster than the CPU's PCIe links",
          .consequence = fmt::format("Traffic to GPU memory passes through the CPU, at {} at most.",
                                     format_gbps(grace_pcie_gbps())),
          .fix =
              "use NCCL 2.27 or later with its defaults, a libmlx5 and a driver that have Data Direct, and "
              "enable it in the NIC's firmware; `rdma_topo topo` then lists a DMA function for each NIC"};
}

}  // namespace railcheck::analysis
