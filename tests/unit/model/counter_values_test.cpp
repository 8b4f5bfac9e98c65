#include "model/counter_values.h"

#include <gtest/gtest.h>

#include "model/json.h"

namespace railcheck {
namespace {

TEST(CounterValues, OutliveTheTextThatNamedThem) {
  Result<CounterValues> values =
      from_json<CounterValues>(std::string(R"({"tx_discards_of_a_long_name": 2, "rx": 1})"));
  ASSERT_TRUE(values);
  (*values)[std::string("a_name_too_long_to_stand_inside_a_string")] += 3;
  EXPECT_EQ(to_json(*values),
            R"({"a_name_too_long_to_stand_inside_a_string":3,"rx":1,"tx_discards_of_a_long_name":2})");
}

TEST(CounterValues, AreFoundByTheirWholeName) {
  const CounterValues values{{"rx_prio3", 1}, {"rx", 2}, {"rx_prio3", 3}};
  EXPECT_EQ(values, (CounterValues{{"rx", 2}, {"rx_prio3", 1}}));
  EXPECT_EQ(*lookup(values, "rx"), 2U);
  EXPECT_EQ(lookup(values, "rx_prio"), nullptr);
  EXPECT_EQ(lookup(values, "tx"), nullptr);
}

TEST(CounterValues, NameACountThatIsNoNumber) {
  EXPECT_EQ(from_json<CounterValues>(R"({"rx": -1})").error().message,
            ".rx: expected a whole number in range");
}

}  // namespace
}  // namespace railcheck
