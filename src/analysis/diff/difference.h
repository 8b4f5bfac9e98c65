#pragma once

#include <vector>

#include "model/difference.h"
#include "model/host.h"
#include "model/report.h"

namespace railcheck::analysis {

// Targets pair by name, then by node; a lone target pairs with a lone target. Facts that change by themselves
// (uptime, traffic counters, an idle GPU's link speed) are left out. So are the names and serial numbers of
// two machines.
Difference compare_snapshots(const std::vector<Host>& before, const std::vector<Host>& after);

// What got worse between two snapshots: what a target has less of, and what the checks newly find or miss.
std::vector<Change> regressions(const std::vector<Host>& before, const std::vector<Host>& after);

// Findings whose status changed, suspects that came or went, and ports whose figures moved by over 10%.
Difference compare_reports(const Report& before, const Report& after);

// For each target of `before`, its partner's index in `after`, if it has one.
std::vector<std::optional<size_t>> pair_targets(const std::vector<Target>& before,
                                                const std::vector<Target>& after);

}  // namespace railcheck::analysis
