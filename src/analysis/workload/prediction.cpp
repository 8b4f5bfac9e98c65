#include "analysis/workload/prediction.h"

#include "analysis/workload/gid_choice.h"
#include "analysis/workload/libraries.h"
#include "analysis/workload/library_use.h"
#include "analysis/workload/lossless.h"
#include "analysis/workload/selection.h"
#include "base/text.h"

namespace railcheck::analysis {
namespace {

LibraryPlan start_plan(LibraryKind kind, std::string name, const Host& host, Settings settings) {
  LibraryPlan plan{.kind = kind, .name = std::move(name), .settings = std::move(settings)};
  plan.library = host.library(lower(plan.name));
  if (plan.library != nullptr) plan.version = plan.library->version;
  if (host.workload.variables.hidden()) plan.settings.doubt = "the workload's environment was not seen";
  return plan;
}

std::string why_rails_cross(const Prediction& prediction) {
  const Settings& settings = prediction.nccl.settings;
  // DeepEP's normal kernels use RDMA only between GPUs of the same index.
  if (prediction.deepep.use == Use::crosses && deepep_kernels(prediction) != DeepEpKernels::normal)
    return "DeepEP sends to GPUs at other positions";
  if (prediction.ucx.use == Use::crosses) return "NIXL pairs GPUs at different positions";
  const bool pxn = settings.integer("NCCL_PXN_DISABLE").value_or(prediction.nccl.name == "RCCL" ? 1 : 0) == 0;
  if (prediction.nccl.use != Use::crosses || pxn || settings.integer("NCCL_CROSS_NIC") == 0) return "";
  return prediction.nccl.name + " runs without PXN";
}

TrafficSettings traffic_of(const LibraryPlan& plan, const PortPlan& port) {
  Strings basis;
  for (const std::optional<Setting>& setting : {plan.gid_setting, plan.tos_setting, plan.sl_setting}) {
    if (setting) add_unique(basis, setting->text());
  }
  return {port.gid_index, port.marking.tos, port.marking.service_level,
          basis.empty() ? plan.name + "'s defaults" : join(basis, ", "), port.pkey_index};
}

}  // namespace

const PortPlan* LibraryPlan::port(const Nic& nic) const {
  return find_where(ports, [&](const PortPlan& candidate) { return candidate.nic == &nic; });
}

std::vector<const PortPlan*> LibraryPlan::busy_ports() const {
  const auto is_rail = [](const PortPlan& candidate) { return candidate.nic->role == NicRole::rail; };
  const bool has_rails = any_of(ports, is_rail);
  return pointers_where(ports, [&](const PortPlan& candidate) {
    const auto takes = [&](const GpuPlan& gpu) { return has(gpu.nics, candidate.nic); };
    return gpus.empty() ? is_rail(candidate) || !has_rails : any_of(gpus, takes);
  });
}

std::vector<const Nic*> Prediction::nics() const {
  std::vector<const Nic*> used;
  for (const LibraryPlan* plan : libraries()) {
    if (!plan->may_cross()) continue;
    for (const PortPlan* port : plan->busy_ports()) add_unique(used, port->nic);
  }
  std::sort(used.begin(), used.end());  // they are elements of one vector, which is in PCI order
  return used.empty() ? filtered(topology->rails(), &Nic::active) : used;
}

TrafficSettings Prediction::traffic(const Nic& nic) const {
  for (const Use use : {Use::crosses, Use::in_use}) {
    for (const LibraryPlan* plan : libraries()) {
      if (plan->use == use && plan->port(nic) != nullptr) return traffic_of(*plan, *plan->port(nic));
    }
  }
  TrafficSettings settings{.basis = "the default class"};
  if (nic.gid != nullptr) settings.gid_index = nic.gid->index;
  if (nic.transport == Transport::infiniband) {
    if (const Gid* routable = routable_infiniband_gid(*nic.port, nccl.settings))
      settings.gid_index = routable->index;
    settings.pkey_index = nccl.settings.integer("NCCL_IB_PKEY").value_or(ucx_pkey(*nic.port, {}).value_or(0));
  }
  if (const std::optional<WantedClass> wanted = wanted_class(*this, nic)) {
    settings.tos = wanted->tos.value_or(0);
    settings.sl = wanted->service_level.value_or(0);
    settings.basis = wanted->basis;
  }
  return settings;
}

std::vector<Setting> Prediction::all_settings() const {
  std::vector<Setting> all = nccl.settings.all();
  append(all, filtered(ucx.settings.all(), [](const Setting& setting) { return !setting.file.empty(); }));
  return all;
}

std::optional<std::string> Prediction::side_channel() const {
  if (!ucx.may_cross() || !ucx.endpoint.setting) return std::nullopt;
  return *ucx.endpoint.address;
}

DeviceList parsed_device_list(const LibraryPlan& plan) {
  if (!plan.device_list) return {};
  const auto& [name, value, file, line] = *plan.device_list;
  if (name == "NCCL_IB_HCA") return parse_nccl_devices(value);
  if (name == "NVSHMEM_HCA_LIST") return parse_nvshmem_devices(value);
  if (name == "NVSHMEM_HCA_PE_MAPPING") return parse_nvshmem_mapping(value);
  return parse_ucx_devices(value, !version_at_least(plan.version, "1.21"));
}

Prediction predict(const Topology& topology, const Policy& policy) {
  if (topology.host == nullptr) return {.topology = &topology};
  return predict(topology, policy, topology.host->workload.variables.or_empty());
}

Prediction predict(const Topology& topology, const Policy& policy, const Variables& environment) {
  const Host& host = *topology.host;
  const Settings nccl = nccl_settings(environment, topology);
  Prediction prediction{
      .topology = &topology,
      .policy = &policy,
      .nccl = start_plan(LibraryKind::nccl, runs_rccl(topology) ? "RCCL" : "NCCL", host, nccl),
      .nvshmem = start_plan(LibraryKind::nvshmem, "NVSHMEM", host, environment_settings(environment)),
      .ucx = start_plan(LibraryKind::ucx, "UCX", host, ucx_settings(environment, host)),
      .deepep = start_plan(LibraryKind::deepep, "DeepEP", host, nccl)};
  find_uses(prediction, policy);

  const bool low_latency = deepep_kernels(prediction) == DeepEpKernels::low_latency;
  plan_nccl(prediction.nccl, topology);
  plan_nvshmem(prediction.nvshmem, topology, prediction.deepep.may_cross() && !low_latency);
  plan_ucx(prediction.ucx, topology);
  plan_gin(prediction.deepep, prediction.nccl);
  prediction.crosses_rails = why_rails_cross(prediction);
  prediction.errors = find_setting_errors(prediction);
  return prediction;
}

}  // namespace railcheck::analysis
