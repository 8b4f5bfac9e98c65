#include "control/inspect/conclude.h"

#include <gtest/gtest.h>

namespace railcheck::control {
namespace {

std::string compared(std::optional<std::string> shows, const protocol::ShellOutput& output) {
  return compare_output({.reproduce = "true", .reproduce_shows = std::move(shows)}, output);
}

TEST(Verify, AgreesOnlyOnWholeWords) {
  EXPECT_EQ(compared("16", {0, "16\n", ""}), "agrees");
  EXPECT_EQ(compared("dev rail1", {0, "dev rail10\ndev rail1 uid 0\n", ""}), "agrees");
  EXPECT_EQ(compared("1", {0, "16\n", ""}), "disagrees: it printed '16', not '1'");
  EXPECT_EQ(compared("ACTIVE", {0, "INACTIVE", ""}), "disagrees: it printed 'INACTIVE', not 'ACTIVE'");
}

TEST(Verify, EmptyTextStandsForNoOutput) {
  EXPECT_EQ(compared("", {1, "\n", ""}), "agrees");
  EXPECT_EQ(compared("", {0, "from 10.0.0.1", ""}), "disagrees: it printed 'from 10.0.0.1', not nothing");
}

TEST(Verify, AMissingToolNeitherAgreesNorDisagrees) {
  EXPECT_EQ(compared("0", {1, "0\n", ""}), "agrees") << "grep -c found nothing";
  EXPECT_EQ(compared("0", {1, "0\n", "sh: nvidia-smi: not found\n"}),
            "could not run: 'sh: nvidia-smi: not found'");
  EXPECT_EQ(compared("0", {0, "0\n", "sh: ip: not found\n"}), "could not run: 'sh: ip: not found'");
  EXPECT_EQ(compared("", {127, "", ""}), "could not run: exit code 127");
  EXPECT_EQ(compared("8", {std::nullopt, "8", ""}), "could not run: it did not end in time");
  EXPECT_EQ(compare_output({}, fail("the stream was lost")), "could not run: the stream was lost");
}

TEST(Verify, ClaimsNothingWithoutAPrediction) {
  EXPECT_EQ(compared(std::nullopt, {0, "a\nb\x1b\n", ""}), "ran: it printed 'a / b\\x1b'");
}

}  // namespace
}  // namespace railcheck::control
