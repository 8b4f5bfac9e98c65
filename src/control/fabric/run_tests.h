#pragma once

#include <string_view>
#include <vector>

#include "control/fabric/participants.h"

namespace railcheck::fabric {

// `names` as -t takes them; "all" stands for every test.
Result<std::vector<const TestEntry*>> find_tests(const Strings& names);

void run_tests(const TestContext& context, const std::vector<const TestEntry*>& tests, Report& report);

// Plans, measures, retests and blames. Under --dry-run it only notes the plan. Returns the rounds that it
// ran.
size_t run_pairwise(const TestContext& context, std::string_view name, const PairwiseTest& test,
                    const Participants& participants, Report& report);

// Congests the switch port of each NIC in turn. Returns the rounds that it ran.
size_t run_incast(const TestContext& context, const PairwiseTest& test, const Participants& participants,
                  Report& report);

}  // namespace railcheck::fabric
