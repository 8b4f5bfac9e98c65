#pragma once

#include <vector>

#include "analysis/topology/topology.h"

namespace railcheck::analysis {

// Gives the NICs of one rail the same Nic::rail across the fleet: by policy, then subnet, then PCI position.
void match_rails(std::vector<Topology>& fleet, const Policy& policy);

}  // namespace railcheck::analysis
