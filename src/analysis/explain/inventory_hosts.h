#pragma once

// A vendor tool's table as a Host, so that the checks judge it. Whatever the table does not show stays
// unseen.

#include <string>
#include <vector>

#include "model/host.h"
#include "parsers/inventory.h"

namespace railcheck::analysis {

// One for each, in order. PCI addresses that the text does not give are invented, in a tree whose distances
// are those of the table.
std::vector<Host> inventory_hosts(const std::vector<parsers::Inventory>& inventories,
                                  const std::string& source);

}  // namespace railcheck::analysis
