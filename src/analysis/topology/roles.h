#pragma once

#include <vector>

#include "analysis/topology/topology.h"

namespace railcheck::analysis {

// The first of the policy's rules that matches; null if none does.
const NicRule* rule_for(const Nic& nic, const Policy& policy);

// From what one target shows.
void assign_roles(Topology& topology, const Policy& policy);

// A dead port that its own host took for a spare is a rail if most like machines have a working rail there.
void learn_roles_from_peers(std::vector<Topology>& fleet, const Policy& policy);

}  // namespace railcheck::analysis
