#include "analysis/grading/expected_rate.h"

#include "base/units.h"

namespace railcheck::analysis {

Status held_against(double gbs, const ExpectedRate& expected, const Policy& policy) {
  constexpr double kFailingShare = 0.7;
  if (gbs >= expected.gbs * policy.pass_ratio) return Status::pass;
  return expected.users_own || gbs < expected.gbs * kFailingShare ? Status::fail : Status::warn;
}

std::string format_gbs(double gbs) { return format_number(gbs) + " GB/s"; }

bool leaves_unverified(const FlowFault& fault) {
  return fault.error == FlowError::unavailable || fault.error == FlowError::lost ||
         fault.error == FlowError::interrupted;
}

}  // namespace railcheck::analysis
