#include "analysis/workload/advice_builder.h"

#include "base/text.h"

namespace railcheck::analysis {

AdviceBuilder::AdviceBuilder(const Topology& topology, Policy policy)
    : topology_(topology),
      policy_(std::move(policy)),
      environment_(topology.host->workload.variables.or_empty()),
      prediction_(predict(topology_, policy_, environment_)) {}

void AdviceBuilder::set(std::string name, std::string value, std::string reason) {
  environment_[name] = value;
  record({std::move(name), std::move(value), std::move(reason)});
}

void AdviceBuilder::drop(std::string name, std::string reason) {
  if (is_in_a_file(name)) {
    std::string value(neutral_value(name));
    set(std::move(name), std::move(value), std::move(reason));
  } else if (environment_.erase(name) > 0) {
    record({std::move(name), std::nullopt, std::move(reason)});
  }
}

void AdviceBuilder::keep(std::string_view name) {
  const std::string* value = lookup(environment_, name);
  const auto is_it = [&](const AdvisedVariable& variable) { return variable.name == name; };
  if (value == nullptr || find_where(advice_.variables, is_it) != nullptr) return;
  advice_.variables.push_back({std::string(name), *value, "set already, and nothing seen speaks against it"});
}

void AdviceBuilder::note(const std::string& text) { add_unique(advice_.notes, text); }

void AdviceBuilder::record(AdvisedVariable variable) {
  std::erase_if(advice_.variables,
                [&](const AdvisedVariable& earlier) { return earlier.name == variable.name; });
  advice_.variables.push_back(std::move(variable));
  prediction_ = predict(topology_, policy_, environment_);
}

bool AdviceBuilder::is_in_a_file(std::string_view name) const {
  const auto sets_it = [&](const ConfigLine& line) {
    return !trim(line.text).starts_with('#') && contains(line.text, name);
  };
  const auto holds_it = [&](const ConfigFile& file) {
    return find_where(file.lines.or_empty(), sets_it) != nullptr;
  };
  return find_where(topology_.host->workload.config_files, holds_it) != nullptr;
}

// NCCL reads an empty number or list as its default; the other libraries need theirs spelled out.
std::string_view neutral_value(std::string_view name) {
  if (name == "NCCL_IB_DISABLE") return "0";
  if (name == "NCCL_IB_RETRY_CNT") return "7";
  if (name == "NCCL_NET") return "IB";
  if (name == "NCCL_IB_GID_INDEX" || name == "NVSHMEM_IB_GID_INDEX") return "-1";
  if (name == "UCX_TLS" || name == "UCX_NET_DEVICES") return "all";
  if (name == "UCX_IB_GPU_DIRECT_RDMA") return "try";
  if (name == "UCX_IB_GID_INDEX" || name == "UCX_IB_TRAFFIC_CLASS" || name == "UCX_IB_SL") return "auto";
  if (name == "NVSHMEM_REMOTE_TRANSPORT") return "ibrc";
  if (name == "NVSHMEM_IB_ROCE_VERSION_NUM") return "2";
  const bool is_zero = name == "NVSHMEM_IB_TRAFFIC_CLASS" || name == "NVSHMEM_IB_SL" ||
                       name == "EP_DISABLE_GIN" || name == "NVSHMEM_IB_DISABLE_DMABUF" ||
                       name == "NVSHMEM_ENABLE_NIC_PE_MAPPING";
  return is_zero ? "0" : "";
}

}  // namespace railcheck::analysis
