#pragma once

// What `railcheck deepep` prints.

#include <string>
#include <vector>

#include "analysis/workload/sm_sizing.h"

namespace railcheck::render {

struct TargetSizing {
  std::string name;
  analysis::SmSizing sizing;
};

// From flags alone there is one sizing, without a name.
std::string sizing_as_text(const std::vector<TargetSizing>& targets);
std::string sizing_as_json(const std::vector<TargetSizing>& targets);

}  // namespace railcheck::render
