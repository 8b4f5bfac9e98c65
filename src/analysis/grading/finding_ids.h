#pragma once

#include <string_view>
#include <vector>

namespace railcheck::analysis {

// A finding that comes from traffic or counters rather than from a check.
struct FindingId {
  std::string_view id;
  std::string_view title;
  std::string_view why;
};

// Every id that `test` and `counters` can give.
const std::vector<FindingId>& measured_finding_ids();

}  // namespace railcheck::analysis
