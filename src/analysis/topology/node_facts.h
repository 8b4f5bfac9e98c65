#pragma once

#include <vector>

#include "model/host.h"

namespace railcheck::analysis {

// Where a run holds a pod and its node, the node lends the pod what it cannot see: PFC, trust and ECN, the
// host's traffic class, ACS and counters. A privileged pod on the host's network serves as the node. Nothing
// that the pod saw itself is replaced, and `settled_by` names the lender. Call it once the details are read,
// and survey the hosts afterwards.
void add_node_facts(std::vector<Host>& hosts);

}  // namespace railcheck::analysis
