#pragma once

// Who meets whom, and when. Nothing here touches a target.

#include <vector>

#include "analysis/grading/layout.h"

namespace railcheck::analysis {

using Paths = std::vector<Path>;
using Round = Paths;
using PortMask = std::vector<bool>;  // by port: whether it may take part

inline constexpr int kAllPartners = 0;

// Each port meets `partners` others of its rail, both ways round: on other nodes, and of the other role where
// there are prefill and decode targets. Ports whose rail is on no other node meet each other.
Paths plan_matrix(const Layout& layout, const PortMask& usable, int partners);

// What makes up for the `planned` paths that are not `done`: the same path where both ends are still usable,
// and else a new partner. A port that found its neighbours `unrouted` sends to itself.
Paths plan_replacements(const Layout& layout, const PortMask& usable, const Paths& planned, const Paths& done,
                        const Paths& unrouted);

// Between different rails. A target marked in `must_cross` tries every pair of NICs with a partner, and its
// own NICs with each other; without any, each pair of rails is tried once.
Paths plan_cross_rail(const Layout& layout, const PortMask& usable, const std::vector<bool>& must_cross);

// Nodes in pairs, each sending on all its rails and then receiving on all.
Paths plan_all_rails(const Layout& layout, const PortMask& usable);
// One path for each rail that the two nodes share.
Paths paths_between(const Layout& layout, const PortMask& usable, size_t from_node, size_t to_node);

// What has only one role in a round.
//   port       a physical port
//   node       a whole node, so that a flow has it to itself
//   node_pair  a port; and a node only sends to one other, or only receives from it
enum class Exclusive { port, node, node_pair };

// Packs paths into rounds. Where they touch more than `most_targets`, runs of rounds keep to cohorts of that
// many, which overlap where a path joins them.
std::vector<Round> schedule(const Layout& layout, const Paths& paths, size_t most_targets,
                            Exclusive exclusive);

}  // namespace railcheck::analysis
