#pragma once

#include <string_view>
#include <vector>

#include "control/fabric/participants.h"

namespace railcheck::fabric {

// `names` as -t takes them; "all" stands for every test.
Result<std::vector<const TestEntry*>> find_tests(const Strings& names);

// The targets that were reached and may be loaded. One whose GPUs are at work is left out, and leaves the
// report unverified, unless the options force it.
std::vector<const analysis::Topology*> idle_targets(const std::vector<analysis::Topology>& fleet,
                                                    const TestOptions& options, Report& report);

void run_tests(const TestContext& context, const std::vector<const TestEntry*>& tests, Report& report);

// Plans, measures, retests and blames. Under --dry-run it only notes the plan. Returns the rounds that it
// ran.
size_t run_pairwise(const TestContext& context, std::string_view name, const PairwiseTest& test,
                    const Participants& participants, Report& report);

}  // namespace railcheck::fabric
