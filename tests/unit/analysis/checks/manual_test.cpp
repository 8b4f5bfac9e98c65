#include <gtest/gtest.h>

#include <set>

#include "analysis/checks/check.h"
#include "base/file.h"
#include "base/process.h"
#include "base/text.h"

namespace railcheck::checks {
namespace {

constexpr std::string_view kManualIntroduction = R"(# Checks

<!-- Generated from the declarations in src/analysis/checks: RAILCHECK_UPDATE_DOCS=1 build/tests/checks_test -->

What `railcheck check` judges. `railcheck explain ID` describes one check, and a [policy](policy.md) can regrade
or waive it. Ids are stable.

| Status | Meaning |
|---|---|
| `fail` | The workload will break or lose much of its speed, or the policy is not met |
| `warn` | Probably wrong, or resting on a fact that is not verified |
| `unknown` | Could not be seen; the finding says why, and how to see it |
| `info` | Worth knowing, and no fault |
| `skip` | Waived, or of no account here |

Only rails are judged, never front-end, spare or management ports; `railcheck show nics` gives each port's role.
A check that does not apply, such as PFC on InfiniBand, gives no finding. The `fleet` checks need three machines
with the same model of GPU, give each machine one vote, and match rails by position. The `profile` checks run
only under `--profile roce-reference`. Where the last column names another check, a fault that that one
finds on the same device is reported alone, as the cause.
)";

std::string table_cell(std::string_view text) {
  return replace_all(replace_all(replace_all(text, "|", "\\|"), "*", "\\*"), "<", "&lt;");
}

std::string manual_text() {
  Strings areas;
  NameMap<std::string> rows;
  for (const Check& check : all_checks()) {
    const std::string area(check.id.substr(0, check.id.find('.')));
    Strings causes;
    for (const std::string& id : split_list(check.yields_to)) causes.push_back("`" + id + "`");
    add_unique(areas, area);
    rows[area] += fmt::format("| `{}` | {} | {} | {} |\n", check.id, table_cell(check.title),
                              table_cell(check.why), join(causes, ", "));
  }
  std::string text(kManualIntroduction);
  for (const std::string& area : areas) {
    text += fmt::format("\n## {}\n\n| Id | Checks that | Why | Yields to |\n|---|---|---|---|\n{}", area,
                        rows[area]);
  }
  return text;
}

TEST(Manual, ListsTheChecksAsTheyAreDeclared) {
  const std::string path = RAILCHECK_DOCS "/checks.md";
  if (own_variable("RAILCHECK_UPDATE_DOCS")) {
    ASSERT_TRUE(write_file(path, manual_text()));
  }
  EXPECT_TRUE(read_file(path).value_or("") == manual_text())
      << "docs/checks.md is stale. Regenerate it with: RAILCHECK_UPDATE_DOCS=1 build/tests/checks_test";
}

TEST(Declarations, AreWholeAndUnique) {
  std::set<std::string_view> ids;
  for (const Check& check : all_checks()) {
    EXPECT_TRUE(ids.insert(check.id).second) << check.id;
    EXPECT_EQ(check.id.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789.-"), std::string::npos)
        << check.id;
    EXPECT_FALSE(check.title.empty() || check.why.empty()) << check.id;
    EXPECT_NE(check.on_target == nullptr, check.on_fleet == nullptr) << check.id;
  }
}

// In a circle, each fault would be dropped for the sake of the next.
TEST(Declarations, YieldOnlyToChecksThatExistAndNeverInACircle) {
  for (const Check& check : all_checks()) {
    Strings causes = split_list(check.yields_to);
    for (size_t i = 0; i < causes.size(); ++i) {
      const Check* cause = find_check(causes[i]);
      ASSERT_NE(cause, nullptr) << check.id << " yields to " << causes[i];
      ASSERT_NE(cause, &check) << check.id;
      for (const std::string& id : split_list(cause->yields_to)) add_unique(causes, id);
    }
  }
}

}  // namespace
}  // namespace railcheck::checks
