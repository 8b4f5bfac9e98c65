#pragma once

// Who sends to whom in the incast test.

#include "analysis/blame/plan.h"

namespace railcheck::analysis {

// Two senders are the fewest that can congest a port.
inline constexpr size_t kFewestIncastNodes = 3;

// Ports of one rail on different nodes, of one leaf where possible.
using IncastGroup = std::vector<size_t>;

// At most eight ports each, and no more than `most_targets`. A NIC that targets share is in one group only.
std::vector<IncastGroup> incast_groups(const Layout& layout, const PortMask& usable, size_t most_targets);

// Each port sends to the next of its group.
Paths incast_rings(const std::vector<IncastGroup>& groups);

// Each of the `receivers` takes its turn, from up to four others of its group. All groups run at once, as far
// as `most_targets` allows. The paths to one receiver are adjacent.
std::vector<Round> incast_rounds(const Layout& layout, const std::vector<IncastGroup>& groups,
                                 const PortMask& receivers, size_t most_targets);

}  // namespace railcheck::analysis
