#include "unit/analysis/checks/judge.h"

#include <gtest/gtest.h>

#include "base/text.h"

namespace railcheck::test {

analysis::checks::Findings Verdicts::of(std::string_view check) const {
  EXPECT_NE(analysis::checks::find_check(check), nullptr) << "no check is called " << check;
  analysis::checks::Findings found;
  for (const Finding& finding : findings_) {
    if (finding.check == check) found.push_back(finding);
  }
  return found;
}

std::string Verdicts::status(std::string_view check) const {
  std::optional<Status> worst;
  for (const Finding& finding : of(check)) {
    if (!worst || severity_rank(finding.status) < severity_rank(*worst)) worst = finding.status;
  }
  return std::string(worst ? name_of(*worst) : "none");
}

Finding Verdicts::one(std::string_view check, Status status) const {
  analysis::checks::Findings matches;
  std::string seen;
  for (const Finding& finding : of(check)) {
    seen += fmt::format("\n  {} {}: {}", name_of(finding.status), finding.target, finding.summary);
    if (finding.status == status) matches.push_back(finding);
  }
  EXPECT_EQ(matches.size(), 1U) << check << " should give one " << name_of(status) << ", and gave:" << seen;
  return matches.empty() ? Finding{} : matches.front();
}

Strings Verdicts::alarms() const {
  Strings alarms;
  for (const Finding& finding : findings_) {
    if (finding.status != Status::fail && finding.status != Status::warn) continue;
    alarms.emplace_back(
        trim(fmt::format("{} {} {}", name_of(finding.status), finding.check, finding.subject)));
  }
  return alarms;
}

Verdicts judge(const std::vector<Host>& hosts, const Policy& policy) {
  return Verdicts(analysis::checks::run_checks(analysis::survey(hosts, policy), policy));
}

Verdicts judge(const Host& host, const Policy& policy) { return judge(std::vector<Host>{host}, policy); }

}  // namespace railcheck::test
