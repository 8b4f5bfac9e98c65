#pragma once

#include <optional>

#include "analysis/blame/retest_planner.h"

namespace railcheck::analysis {

// Acknowledgements travel against the data, so a block in one direction kills the flows of both. This is the
// cause's part in the blocked direction, where the packet counters show that the other direction works.
std::optional<Part> blocked_direction(const RetestPlanner& planner, const Cause& cause);

}  // namespace railcheck::analysis
