#pragma once

#include "analysis/topology/topology.h"
#include "render/inventory/tables.h"

namespace railcheck::render {

// What each library will choose for each GPU, and where its settings came from.
Tables workload_tables(const analysis::Topology& topology, const Policy& policy);

}  // namespace railcheck::render
