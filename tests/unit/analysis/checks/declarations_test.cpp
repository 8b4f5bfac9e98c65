#include <gtest/gtest.h>

#include "analysis/checks/check.h"
#include "base/text.h"

namespace railcheck::analysis::checks {
namespace {

TEST(Declarations, HaveOneFunction) {
  for (const Check& check : all_checks())
    EXPECT_NE(check.on_target == nullptr, check.on_fleet == nullptr) << check.finding.id;
}

// In a circle, each fault would be dropped for the sake of the next.
TEST(Declarations, YieldOnlyToChecksThatExistAndNeverInACircle) {
  for (const Check& check : all_checks()) {
    Strings causes = split_list(check.yields_to);
    for (size_t i = 0; i < causes.size(); ++i) {
      const Check* cause = find_check(causes[i]);
      ASSERT_NE(cause, nullptr) << check.finding.id << " yields to " << causes[i];
      ASSERT_NE(cause, &check) << check.finding.id;
      for (const std::string& id : split_list(cause->yields_to)) add_unique(causes, id);
    }
  }
}

}  // namespace
}  // namespace railcheck::analysis::checks
