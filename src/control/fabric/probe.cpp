#include "control/fabric/probe.h"

#include "base/name_ranges.h"
#include "base/text.h"

namespace railcheck::fabric {

Reading failed_reading(const Error& error, Side side, FlowError otherwise) {
  Reading reading{.error = otherwise, .side = side, .message = error.message};
  if (error.code == fleet::kAgentLost) reading.error = FlowError::lost;
  if (error.code == fleet::kInterrupted) reading.error = FlowError::interrupted;
  return reading;
}

std::vector<const analysis::Topology*> targets_with_gpus(const TestContext& context, std::string_view test,
                                                         Report& report) {
  std::vector<const analysis::Topology*> targets;
  Strings without;
  for (const analysis::Topology* topology : context.targets) {
    if (topology->gpus.empty()) {
      without.push_back(topology->host->target.name);
    } else {
      targets.push_back(topology);
    }
  }
  if (!without.empty()) {
    const std::string why = targets.empty()
                                ? ": no target has a GPU"
                                : fmt::format(" on {}: no GPU is visible", list_of(fold_names(without), 4));
    report.unverified.push_back(fmt::format("{} could not run{}", test, why));
  }
  return targets;
}

}  // namespace railcheck::fabric
