#pragma once

// Finds the fewest parts whose failure would explain the bad paths without condemning the good ones.

#include <vector>

#include "analysis/blame/parts.h"

namespace railcheck::analysis {

struct Cause {
  Part part;
  Symptom symptom = Symptom::none;
  std::vector<size_t> observations;  // the bad ones that it explains
  std::vector<Part> alternatives;    // each would explain them as well
  bool erratic = false;              // a NIC that is blamed for most of its paths, though some are good
};

// Worst symptom first. Every bad observation belongs to exactly one cause.
std::vector<Cause> find_causes(const Layout& layout, const std::vector<Observation>& observations);

}  // namespace railcheck::analysis
