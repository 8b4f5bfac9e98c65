#pragma once

#include <vector>

#include "analysis/topology/topology.h"

namespace railcheck::analysis {

// The first of the policy's rules that matches; null if none does.
const NicRule* rule_for(const Nic& nic, const Policy& policy);

// Uses only the facts of this one target.
void assign_roles(Topology& topology, const Policy& policy);

// Makes a spare port without a link a rail, if most machines of the same model have a working rail there.
void learn_roles_from_peers(std::vector<Topology>& fleet, const Policy& policy);

}  // namespace railcheck::analysis
