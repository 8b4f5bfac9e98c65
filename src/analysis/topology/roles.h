#pragma once

#include <vector>

#include "analysis/topology/topology.h"

namespace railcheck::analysis {

// The main table's default routes with the lowest metric. IPv4 goes before IPv6.
std::vector<const Route*> default_routes(const Host& host);

// The first of the policy's rules that matches; null if none does.
const NicRule* rule_for(const Nic& nic, const Policy& policy);

// Uses only the facts of this one target.
void assign_roles(Topology& topology, const Policy& policy);

// Makes a spare port without a link a rail, if most machines of the same model have a working rail there.
void learn_roles_from_peers(std::vector<Topology>& fleet, const Policy& policy);

// Gives the NICs of one rail the same Nic::rail across the fleet: by policy, then subnet, then PCI position.
void match_rails(std::vector<Topology>& fleet, const Policy& policy);

}  // namespace railcheck::analysis
