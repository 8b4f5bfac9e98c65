#pragma once

// A GID table lists the addresses of every network namespace that shares the port. A target can use only the
// GIDs of its own namespace.

#include <optional>
#include <vector>

#include "base/ip.h"
#include "model/host.h"

namespace railcheck::analysis {

// unknown  the target's interfaces or their addresses were not seen
RAILCHECK_ENUM(GidOwner, unknown, own, other);

const Gid* gid_at(const RdmaPort& port, int index);  // null for an empty slot

bool is_ipv4(const Gid& gid);
bool is_link_local(const Gid& gid);  // fe80::/10; an IPv4 GID never is
// RoCE v2 and not link-local. A GID whose type was not seen may be.
bool is_routable(const Gid& gid);
// Lower is better: RoCE v2 with IPv4, global IPv6, then link-local, and then the same for v1.
int gid_rank(const Gid& gid);

// For a RoCE GID. Names alone prove nothing, since every pod calls its interface net1.
GidOwner gid_owner(const Host& host, const Gid& gid);
// Null if it is another namespace's, or unseen.
const Interface* gid_interface(const Host& host, const Gid& gid);
// Its address with the prefix length that its interface gives it.
std::optional<Subnet> gid_subnet(const Host& host, const Gid& gid);

// Those that are not another namespace's, best first. Off Ethernet, the table as it is.
std::vector<const Gid*> usable_gids(const Host& host, const RdmaPort& port);

}  // namespace railcheck::analysis
