#pragma once

// Causes, in an operator's words.

#include <string>
#include <vector>

#include "analysis/blame/retest_planner.h"

namespace railcheck::analysis {

struct Wording {
  std::string test;  // "rdma", "tcp"
  bool tcp = false;
  std::string why_rails_cross;  // set for paths between rails
};

// Adds a finding for each cause, and a suspect for each that a retest confirmed. The others leave the report
// unverified. Paths that failed and then passed are reported too.
void report_causes(RetestPlanner& planner, const Wording& wording, Report& report);

// "9.86 Mb/s", "2.1 us".
std::string figure_text(const Series& series, double figure);
// "node3 rxe0", "rail 2", "the boundary of leaf-4".
std::string part_name(const Layout& layout, const Part& part);

}  // namespace railcheck::analysis
