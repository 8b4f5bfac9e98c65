#pragma once

// What GPU copies and collectives are held against.

#include <optional>
#include <string>

#include "model/policy.h"
#include "model/report.h"
#include "model/traffic.h"

namespace railcheck::analysis {

struct ExpectedRate {
  double gbs = 0;
  std::string basis;
  bool users_own = false;  // from the policy, and so no estimate
};

// How much of a link's rate a healthy system reaches is known from experience only. So a miss warns, and
// fails only where it is as large as the loss of half a link.
Status held_against(double gbs, const ExpectedRate& expected, const Policy& policy);

std::string format_gbs(double gbs);

// Whether a fault says that the test could not run, and nothing about the target.
bool leaves_unverified(const FlowFault& fault);

}  // namespace railcheck::analysis
