#pragma once

// What `railcheck deepep` prints.

#include <string>
#include <vector>

#include "analysis/workload/sm_sizing.h"
#include "model/finding.h"

namespace railcheck::render {

struct TargetSizing {
  std::string name;
  analysis::SmSizing sizing;
  std::vector<Finding> faults;  // what holds its bandwidth down; the sizing is for after their repair
};

// From flags alone there is one sizing, without a name.
std::string sizing_as_text(const std::vector<TargetSizing>& targets);
std::string sizing_as_json(const std::vector<TargetSizing>& targets);

}  // namespace railcheck::render
