#pragma once

#include <vector>

#include "model/host.h"

namespace railcheck::analysis {

// Where a run holds both a pod and its node, copies to the pod the facts that it cannot see: PFC, trust and
// ECN, the host's traffic class, ACS and counters. A privileged pod on the host's network can serve as the
// node. Nothing that the pod saw itself is replaced, and `settled_by` names the source. Call it after the
// details are read, and before the topology is worked out.
void add_node_facts(std::vector<Host>& hosts);

}  // namespace railcheck::analysis
