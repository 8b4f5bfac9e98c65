#include <map>

#include "analysis/grading/gpu_copies.h"
#include "base/parallel.h"
#include "base/text.h"
#include "base/units.h"
#include "control/fabric/builtin_tests.h"
#include "control/fabric/engine_call.h"
#include "protocol/gpu.h"

namespace railcheck::fabric {
namespace {

using analysis::CopyReading;

// Long enough on NVLink that starting a copy costs 2% of it.
constexpr uint64_t kUsualCopyBytes = 128 * kMiB;

// Each GPU with the host, and then every ordered pair, since in a mesh each pair has links of its own.
std::vector<CopyReading> planned_copies(const analysis::Topology& topology) {
  std::vector<CopyReading> copies;
  for (const analysis::Gpu& gpu : topology.gpus) {
    copies.push_back({.to = &gpu});
    copies.push_back({.from = &gpu});
  }
  for (const analysis::Gpu& from : topology.gpus) {
    for (const analysis::Gpu& to : topology.gpus) {
      if (&from != &to && from.vendor == to.vendor) copies.push_back({&from, &to});
    }
  }
  return copies;
}

void run_copy(fleet::Agent& agent, const fleet::Worker& worker, uint64_t bytes, CopyReading& reading) {
  GpuCopy copy{.numa_node = (reading.from != nullptr ? reading.from : reading.to)->numa_node, .bytes = bytes};
  if (reading.from != nullptr) copy.from = gpu_ref(*reading.from);
  if (reading.to != nullptr) copy.to = gpu_ref(*reading.to);
  const auto reply = agent.call(worker, protocol::RunGpuCopy{copy}, kEngineOpenSeconds);
  reading.fault = fault_in(reply);
  if (!reading.fault) reading.result = reply->value;
}

std::vector<CopyReading> run_copies(const TestContext& context, const analysis::Topology& topology) {
  const auto agent = context.fleet.connect(topology.host->target);
  if (!agent) {
    return {{.to = &topology.gpus.front(),
             .fault = FlowFault{.error = FlowError::lost, .message = agent.error().message}}};
  }
  const fleet::Worker worker{"gpu"};
  const std::vector<uint64_t>& chosen = context.options.sizes;
  std::vector<CopyReading> readings;
  std::vector<const analysis::Gpu*> unusable;  // trying these again would only repeat the error, or the hang
  for (const uint64_t bytes : chosen.empty() ? std::vector{kUsualCopyBytes} : chosen) {
    for (CopyReading& copy : planned_copies(topology)) {
      if (has(unusable, copy.from) || has(unusable, copy.to)) continue;
      run_copy(**agent, worker, bytes, copy);
      if (copy.fault && (copy.from == nullptr || copy.to == nullptr)) {
        unusable.push_back(copy.from != nullptr ? copy.from : copy.to);
      }
      // An error of CUDA's sticks to its process, and would be taken for the next GPU's too.
      if (copy.fault) (*agent)->stop(worker);
      readings.push_back(copy);
    }
  }
  (*agent)->stop(worker);
  return readings;
}

}  // namespace

void run_gpu_test(const TestContext& context, Report& report) {
  const std::vector<const analysis::Topology*> targets = targets_with_gpus(context, "the gpu test", report);
  if (targets.empty()) return;
  // Targets on one machine share its memory and PCIe links, so they take turns.
  std::map<std::string, size_t> machine_numbers;
  std::vector<std::vector<size_t>> machines;
  size_t gpus = 0;
  size_t copies = 0;
  for (size_t i = 0; i < targets.size(); ++i) {
    const analysis::Topology& topology = *targets[i];
    const auto [entry, added] = machine_numbers.emplace(topology.host->machine_id(), machines.size());
    if (added) machines.emplace_back();
    machines[entry->second].push_back(i);
    gpus += topology.gpus.size();
    copies += planned_copies(topology).size();
  }
  report.notes.push_back(fmt::format("gpu: {} on {}{}", count_of(copies, "path"), count_of(gpus, "GPU"),
                                     context.options.dry_run ? " would be timed" : ""));
  if (context.options.dry_run) return;

  context.progress(fmt::format("gpu: timing copies on {}", count_of(gpus, "GPU")));
  std::vector<std::vector<CopyReading>> readings(targets.size());
  parallel_for(machines.size(), context.fleet.capacity(), [&](size_t machine) {
    for (const size_t i : machines[machine]) readings[i] = run_copies(context, *targets[i]);
  });
  for (size_t i = 0; i < readings.size(); ++i) {
    analysis::judge_gpu_copies(*targets[i], readings[i], context.policy, report);
  }
}

}  // namespace railcheck::fabric
