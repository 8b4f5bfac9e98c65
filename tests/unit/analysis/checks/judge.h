#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "analysis/checks/check.h"

namespace railcheck::test {

// What every check makes of some hosts.
class Verdicts {
 public:
  explicit Verdicts(analysis::checks::Findings findings) : findings_(std::move(findings)) {}

  const analysis::checks::Findings& all() const { return findings_; }
  // Asking about a check that is not declared fails the test.
  analysis::checks::Findings of(std::string_view check) const;
  // The check's worst status, or "none": "fail", "warn", "unknown", "info", "pass" or "skip".
  std::string status(std::string_view check) const;
  // The check's only finding of that status; anything else fails the test.
  Finding one(std::string_view check, Status status) const;
  // "fail pcie.link-width mlx5_4" for each failure and warning, so a healthy host gives Strings{}.
  Strings alarms() const;

 private:
  analysis::checks::Findings findings_;
};

Verdicts judge(const std::vector<Host>& hosts, const Policy& policy = {});
Verdicts judge(const Host& host, const Policy& policy = {});

}  // namespace railcheck::test
