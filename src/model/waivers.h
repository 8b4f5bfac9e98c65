#pragma once

#include <string_view>

#include "model/policy.h"
#include "model/report.h"

namespace railcheck {

// Regrades faults by the policy's severities, then turns the waived ones into `skip`. `today` is 2027-01-31,
// or a timestamp that starts so.
void apply_policy(Report& report, const Policy& policy, std::string_view today);

}  // namespace railcheck
